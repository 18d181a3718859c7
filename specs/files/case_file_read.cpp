// From the text of a case file to Cases.
#include <opcert/specs/files/case_file.h>

#include <opcert/specs/files/case_file_numbers.h>
#include <opcert/specs/files/case_file_tensors.h>
#include <opcert/specs/files/read_file.h>
#include <opcert/specs/names.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <functional>

namespace opcert {
namespace {

constexpr std::int64_t this_format = 1;

Attr read_attr(std::string_view key, JsonValue value) {
  if (value.is(JsonType::null)) return {};
  if (value.is(JsonType::list)) {
    Integers items;
    for (const JsonValue item : value) items.push_back(read_integer(item));
    return items;
  }
  if (value.is(JsonType::object)) {
    value.allow_only({"text"});
    return value.at("text").string();
  }
  if (value.is(JsonType::string) && key == "dtype") {
    return std::string(name(value.blame([&] { return parse_dtype(value.string()); })));
  }
  if (value.is(JsonType::string) && !names_float(value.string())) return value.string();
  const Scalar scalar = read_scalar(value);
  if (const auto* flag = std::get_if<bool>(&scalar)) return *flag;
  if (const auto* whole = std::get_if<std::int64_t>(&scalar)) return *whole;
  return to_double(scalar);
}

Attrs read_attrs(JsonValue object) {
  constexpr std::size_t most_attrs = 256;
  const auto members = object.members();
  if (members.size() > most_attrs)
    object.fail(strfmt("a call is limited to {} attributes", most_attrs));
  Attrs attrs;
  for (const auto& [key, value] : members) attrs.set(key, read_attr(key, value));
  return attrs;
}

// A list's items, or a single value as the only one.
template <class Visit>
void for_one_or_each(JsonValue value, const Visit& visit) {
  if (!value.is(JsonType::list)) return visit(value);
  for (const JsonValue item : value) visit(item);
}

void check_memory(const Case& test) {
  constexpr double gib = 0x1p30;
  const auto limit = [](double bytes, std::int64_t most, std::string_view what) {
    if (bytes <= static_cast<double>(most)) return;
    throw Error(strfmt("{} {:.0f} GiB, above the limit of {} GiB for a case", what, bytes / gib,
                       most >> 30));
  };
  double elements = 0;
  double spans = 0;
  for (int i = 0; i < test.operand_count(); ++i) {
    const InputSpec& spec = test.operand(i);
    if (spec.is_tensor())
      elements += static_cast<double>(spec.layout.numel()) * size_of(spec.dtype);
  }
  for (const StorageSpec& storage : storages(test).list) {
    spans += static_cast<double>(storage.size) * size_of(storage.dtype);
  }
  limit(elements, case_limits::element_bytes, "the tensors take");
  limit(spans, case_limits::storage_bytes, "the storages span");
}

// Values that are given one by one must agree wherever they share an address.
void check_agreement(const Case& test) {
  const auto is_given = [](const InputSpec& spec) {
    return spec.is_tensor() && spec.data.kind == DataKind::custom;
  };
  const auto may_disagree = [&](const InputSpec& spec) {
    return is_given(spec) &&
           (spec.storage != InputSpec::own_storage || spec.layout.overlaps_itself());
  };
  if (std::ranges::none_of(test.inputs, may_disagree)) return;
  Case given{.inputs = test.inputs};
  std::ranges::replace_if(given.inputs, std::not_fn(is_given), InputSpec::absent());
  materialise(given);
}

class CaseReader {
 public:
  Case read(JsonValue value, bool is_earlier_call) {
    value.allow_only({"name", "op", "call", "attrs", "inputs", "out", "expect", "stream", "repeats",
                      "threads", "seed", "before"});
    Case test;
    if (const auto name = value.find("name")) test.name = name->string();
    read_call(value, test);
    if (const auto expect = value.find("expect")) test.expect = read_claim(*expect);
    if (const auto stream = value.find("stream")) {
      test.stream = stream->blame(
          [&] { return parse_name<StreamMode>("stream mode", stream_names, stream->string()); });
    }
    if (const auto repeats = value.find("repeats")) test.repeats = read_small_integer(*repeats);
    if (const auto threads = value.find("threads")) test.threads = read_small_integer(*threads);
    if (const auto seed = value.find("seed")) test.seed = read_seed(*seed);
    value.blame([&] {
      validate(test);
      check_memory(test);
      check_agreement(test);
    });

    if (const auto before = value.find("before")) {
      if (is_earlier_call) before->fail("an earlier call cannot have earlier calls of its own");
      for (const JsonValue call : *before) test.before.push_back(read(call, true));
    }
    return test;
  }

 private:
  static void read_call(JsonValue value, Case& test) {
    test.op = value.at("op").string();
    if (const auto attrs = value.find("attrs")) test.attrs = read_attrs(*attrs);
    const auto add = [](std::vector<InputSpec>& list, JsonValue operand, InputSpec spec) {
      if (std::ssize(list) == case_limits::operands) {
        operand.fail(strfmt("a case is limited to {} operands", case_limits::operands));
      }
      list.push_back(std::move(spec));
    };
    for (const JsonValue argument : value.at("inputs")) {
      for_one_or_each(argument,
                      [&](JsonValue input) { add(test.inputs, input, read_input(input)); });
    }
    if (const auto outs = value.find("out")) {
      for_one_or_each(*outs, [&](JsonValue out) { add(test.outs, out, read_tensor(out)); });
    }

    test.call = test.outs.empty() ? CallForm::fresh : CallForm::out;
    if (const auto call = value.find("call")) {
      test.call = call->blame([&] { return parse_call_form(call->string()); });
      if (test.call != CallForm::out && !test.outs.empty()) {
        call->fail(strfmt(R"(is "{}", but the case has an "out")", name(test.call)));
      }
    }
  }

  Claim read_claim(JsonValue value) {
    if (value.is(JsonType::string) && value.string() == "error") return {.error = true};
    if (!value.is(JsonType::list) && !value.is(JsonType::object)) {
      value.fail(strfmt(R"(must be a list of results or "error", not {})", value.describe()));
    }
    Claim claim;
    for_one_or_each(value, [&](JsonValue result) {
      claim.results.push_back(read_claimed(result, claim_budget_));
    });
    return claim;
  }

  std::int64_t claim_budget_ = case_limits::generated_claims;
};

// Comes before any other check: a newer format may have keys that this one lacks.
void check_format(JsonValue root) {
  if (!root.is(JsonType::object) || root.find("op")) {
    root.fail(R"(a case file must be {"format": 1, "cases": [...]})");
  }
  const std::optional<JsonValue> format = root.find("format");
  const std::int64_t number = format ? read_integer(*format) : this_format;
  if (number > this_format) {
    format->fail(
        strfmt("format {} is newer than this opcert, which reads format {}", number, this_format));
  }
  if (number < this_format) format->fail(strfmt("there is no format {}", number));
  root.allow_only({"format", "cases"});
  root.at("format");
}

}  // namespace

std::vector<Case> parse_cases(std::string_view json, std::string_view file_name) {
  const JsonTree tree(json, file_name, case_limits::nesting);
  check_format(tree.root());
  CaseReader reader;
  std::vector<Case> cases;
  for (const JsonValue value : tree.root().at("cases")) cases.push_back(reader.read(value, false));
  return cases;
}

std::vector<Case> read_case_file(const std::filesystem::path& path) {
  return parse_cases(read_file(path, case_limits::file_bytes), path.string());
}

}  // namespace opcert
