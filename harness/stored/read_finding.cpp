// A finding of report.json. What shows a finding indexes with its numbers, so all are checked here.
#include <opcert/harness/stored/json_values.h>
#include <opcert/specs/files/case_file.h>

#include <limits>

namespace opcert::stored {
namespace {

constexpr std::int64_t most_window_elements = 1 << 12;
constexpr int most_results = 64;

Dims dims(const JsonValue& value) {
  const auto extent = [](const JsonValue& item) {
    return integer<std::int64_t>(item, 0, std::numeric_limits<std::int64_t>::max() / 2);
  };
  return value.blame([&] { return Dims(list(value, extent)); });
}

Array elements(const JsonValue& value, DType dtype, std::int64_t size) {
  const std::string& digits = value.string();
  Array array(dtype, size);
  if (std::ssize(digits) != 2 * array.size_bytes()) value.fail("does not fill the window");
  const char* at = digits.data();
  for (std::uint8_t& byte : array.as<std::uint8_t>()) {
    if (std::from_chars(at, at + 2, byte, 16).ptr != at + 2) value.fail("must be hex digits");
    at += 2;
  }
  return array;
}

void read_window(const JsonValue& window, Mismatch& mismatch) {
  const Dims& origin = mismatch.window_origin = dims(window.at("origin"));
  const Dims& shape = mismatch.window_shape = dims(window.at("shape"));
  const int rank = mismatch.shape.size();
  if (origin.size() != rank || shape.size() != rank) window.fail("must have the result's rank");
  std::int64_t size = 1;
  for (int dim = 0; dim < rank; ++dim) {
    const std::int64_t end = origin[dim] + shape[dim];
    if (mismatch.first[dim] < origin[dim] || mismatch.first[dim] >= end ||
        end > mismatch.shape[dim]) {
      window.fail("must lie inside the result, around the first wrong element");
    }
    if (shape[dim] > most_window_elements / size) window.fail("is too large");
    size *= shape[dim];
  }
  const DType dtype = named(window.at("dtype"), parse_dtype);
  mismatch.window_got = elements(window.at("got"), dtype, size);
  mismatch.window_expected = elements(window.at("expected"), dtype, size);
  const JsonValue wrong = window.at("wrong");
  if (std::ssize(wrong.string()) != size) wrong.fail("does not fill the window");
  for (const char digit : wrong.string()) mismatch.window_wrong.push_back(digit == '0' ? 0 : 1);
}

Mismatch read_mismatch(const JsonValue& value) {
  Mismatch mismatch{.result = integer(value.at("result"), 0, most_results),
                    .shape = dims(value.at("shape")),
                    .first = dims(value.at("first")),
                    .count = count(value.at("count")),
                    .got = text(value.at("got")),
                    .allowed = text(value.at("allowed"))};
  if (mismatch.first.size() != mismatch.shape.size()) {
    value.at("first").fail("must have the result's rank");
  }
  if (const auto window = value.find("window")) read_window(*window, mismatch);
  return mismatch;
}

Case read_case(const JsonValue& value) {
  std::vector<Case> cases;
  try {
    cases = parse_cases(text(value), "its text");
  } catch (const Error& error) {
    value.fail(error.what());
  }
  if (cases.size() != 1) value.fail("must hold one case");
  return std::move(cases.front());
}

}  // namespace

Finding finding(const JsonValue& value) {
  const std::vector<Kind> case_kinds = names(value.at("case_kinds"), parse_kind);
  Finding finding{
      .smallest = read_case(value.at("case")),
      .outcome = Outcome::failure(named(value.at("kind"), parse_kind), text(value.at("message"))),
      .reproduced = flag(value.at("reproduced")),
      .count = count(value.at("count")),
      .scope = scope(value.at("scope")),
      .first_case = text(value.at("first_case")),
      .first_index = count(value.at("first_index")),
      .operand_names = list(value.at("operands"), text),
      .backend_output = text(value.at("backend_output")),
      .file = text(value.at("file")),
      .script = optional_text(value, "script"),
      .case_kinds = {case_kinds.begin(), case_kinds.end()}};
  const Case& test = finding.smallest;
  if (text(value.at("op")) != test.op) value.at("op").fail("must be the op of its case");
  // Not in the braces above: GCC 12 destroys a nested aggregate twice if a later member throws.
  finding.diagnosis.scope = scope(value.at("diagnosis_scope"));
  finding.diagnosis.text = text(value.at("diagnosis"));
  finding.diagnosis.finished = optional_flag(value, "diagnosed", true);
  finding.saved = optional_flag(value, "saved");
  if (const auto dtypes = value.find("fails_in")) finding.diagnosis.fails_in = dtype_set(*dtypes);
  Outcome& outcome = finding.outcome;
  outcome.notes = names(value.at("notes"), parse_note);
  if (const auto operand = value.find("operand")) {
    outcome.operand = integer(*operand, 0, case_limits::operands);
    // It may be an operand of an earlier call.
    if (outcome.operand >= test.operand_count()) outcome.operand = -1;
  }
  if (const auto call = value.find("earlier_call")) {
    outcome.earlier_call = integer(*call, 0, std::numeric_limits<int>::max());
  }
  if (const auto mismatch = value.find("mismatch")) outcome.mismatch = read_mismatch(*mismatch);
  return finding;
}

}  // namespace opcert::stored
