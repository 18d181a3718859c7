#include <opcert/harness/report/text/finding_text.h>

#include <opcert/harness/report/text/tensor_text.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

constexpr std::size_t line_width = 100;
constexpr std::size_t most_output_lines = 20;
constexpr int most_inputs_shown = 8;
constexpr std::size_t most_calls_shown = 4;

struct OperandLine {
  std::string name;
  std::string type;
  std::string values;
  std::string expected;
};

std::string name_of_operand(const Finding& finding, int operand) {
  if (operand < std::ssize(finding.operand_names)) return printable(finding.operand_names[operand]);
  const std::int64_t inputs = std::ssize(finding.smallest.inputs);
  return operand < inputs ? strfmt("inputs[{}]", operand) : strfmt("outs[{}]", operand - inputs);
}

// Making inputs that overlap agree may take all their values, which is too much for large ones.
std::vector<Values> values_to_show(const Case& test) {
  const auto is_large = [](const InputSpec& input) { return input.layout.numel() > 1 << 22; };
  if (std::ranges::none_of(test.inputs, is_large)) return materialise(test);
  std::vector<Values> values;
  values.reserve(test.inputs.size());
  for (const InputSpec& input : test.inputs) values.emplace_back(input);
  return values;
}

bool fits_in_line(const Mismatch& mismatch) {
  return mismatch.window_shape == mismatch.shape && !mismatch.window_got.empty() &&
         mismatch.window_got.size() <= most_elements_in_line / 2;
}

std::string name_of_result(const Finding& finding, int result) {
  const int at = finding.smallest.operand_count() + result;
  if (at < std::ssize(finding.operand_names)) return printable(finding.operand_names[at]);
  return result == 0 ? "result" : strfmt("result[{}]", result);
}

void add_result(const Finding& finding, const Mismatch& mismatch, std::vector<OperandLine>& lines) {
  if (mismatch.window_got.empty()) return;
  const std::int64_t outs = std::ssize(finding.smallest.outs);
  if (mismatch.result >= outs) {
    lines.push_back({.name = name_of_result(finding, mismatch.result),
                     .type = format_type(mismatch.window_got.dtype(), mismatch.shape)});
  }
  if (!fits_in_line(mismatch)) return;
  OperandLine& line = lines[std::ssize(lines) - std::max<std::int64_t>(outs - mismatch.result, 1)];
  line.values = format_values(Values(mismatch.shape, mismatch.window_got));
  line.expected = format_values(Values(mismatch.shape, mismatch.window_expected));
}

std::vector<OperandLine> operand_lines(const Finding& finding) {
  const Case& test = finding.smallest;
  const std::vector<Values> values = values_to_show(test);
  const int inputs = static_cast<int>(test.inputs.size());
  std::vector<OperandLine> lines;
  for (int i = 0; i < test.operand_count(); ++i) {
    if (i >= most_inputs_shown && i < inputs - 1 && i != finding.outcome.operand) {
      if (lines.back().name != "...") lines.push_back({.name = "..."});
      continue;
    }
    const InputSpec& operand = test.operand(i);
    OperandLine line{.name = name_of_operand(finding, i), .type = "None"};
    if (operand.is_tensor()) {
      line.type = format_view(operand.dtype, operand.layout);
      if (i < inputs) line.values = format_values(values[i]);
    } else if (operand.kind == InputSpec::Kind::scalar) {
      line.type = "number";
      line.values = to_string(operand.scalar);
    }
    lines.push_back(line);
  }
  if (finding.outcome.mismatch) add_result(finding, *finding.outcome.mismatch, lines);
  return lines;
}

std::string operands_text(const Finding& finding) {
  const std::vector<OperandLine> lines = operand_lines(finding);
  std::size_t name_width = 0;
  std::size_t type_width = 0;
  for (const OperandLine& line : lines) {
    name_width = std::max(name_width, line.name.size());
    type_width = std::max(type_width, line.type.size());
  }
  std::string text;
  for (const OperandLine& line : lines) {
    const std::string start =
        strfmt("  {:{}}  {:{}}   ", line.name, name_width, line.type, type_width);
    std::string row = start + line.values;
    if (!line.expected.empty()) {
      const std::string beside = "     expected " + line.expected;
      row += row.size() + beside.size() <= line_width
                 ? beside
                 : strfmt("\n{:>{}}{}", "expected   ", start.size(), line.expected);
    }
    text += row.substr(0, row.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

// "decimals=-1", "in place": what sets the call apart, beside its operands.
std::vector<std::string> call_words(const Case& test) {
  std::vector<std::string> words;
  for (const auto& [key, value] : test.attrs) words.push_back(key + "=" + to_string(value));
  if (test.call == CallForm::inplace) words.emplace_back("in place");
  return words;
}

std::string brief_call(const Case& test) {
  std::vector<std::string> words;
  for (int i = 0; i < std::min(test.operand_count(), most_inputs_shown); ++i) {
    const InputSpec& operand = test.operand(i);
    const std::string_view role = i < std::ssize(test.inputs) ? "" : "out=";
    if (operand.is_tensor()) {
      words.push_back(std::string(role) + format_view(operand.dtype, operand.layout));
    } else {
      words.push_back(operand.kind == InputSpec::Kind::scalar ? to_string(operand.scalar) : "None");
    }
  }
  if (test.operand_count() > most_inputs_shown) words.emplace_back("...");
  for (const std::string& word : call_words(test)) words.push_back(word);
  return strfmt("{}({})", test.op, join(words, ", "));
}

// Where operands lie, if that is not each in a storage of its own between guard bands.
void add_memory_notes(const Finding& finding, std::vector<std::string>& notes) {
  const Case& test = finding.smallest;
  std::map<int, int> first_in_storage;
  for (int i = 0; i < test.operand_count() && std::ssize(notes) < most_inputs_shown; ++i) {
    const InputSpec& operand = test.operand(i);
    if (!operand.is_tensor()) continue;
    const std::string own_name = name_of_operand(finding, i);
    const int first = first_in_storage.emplace(operand.storage, i).first->second;
    if (operand.storage != InputSpec::own_storage && first != i) {
      const bool same = same_view(operand, test.operand(first));
      notes.push_back(strfmt("{} {} {}", own_name,
                             same ? "is the same view as" : "shares a storage with",
                             name_of_operand(finding, first)));
    } else if (const Placement& place = operand.placement; place.edge != Placement::Edge::none) {
      const bool at_end = place.edge == Placement::Edge::end;
      notes.push_back(strfmt(
          "the storage of {} {} {} {} an unmapped page", own_name, at_end ? "ends" : "starts",
          place.slack == 0 ? "right" : counted(place.slack, "byte"), at_end ? "before" : "after"));
    }
  }
}

std::vector<std::string> circumstances(const Finding& finding) {
  const Case& test = finding.smallest;
  std::vector<std::string> notes;
  if (const auto words = call_words(test); !words.empty()) notes.push_back(join(words, ", "));
  add_memory_notes(finding, notes);
  if (test.stream == StreamMode::delayed) {
    notes.emplace_back("called on a stream of its own, on which the inputs are written late");
  }
  if (may_need_its_threads(finding))
    notes.push_back("called on " + counted(test.threads, "thread"));
  if (test.repeats > 1) notes.push_back("called " + counted(test.repeats, "time"));
  const std::size_t hidden = test.before.size() - std::min(test.before.size(), most_calls_shown);
  if (hidden > 0) notes.push_back("after " + counted(std::int64_t(hidden), "earlier call"));
  for (std::size_t i = hidden; i < test.before.size(); ++i) {
    notes.push_back("after " + brief_call(test.before[i]));
  }
  return notes;
}

std::string prefixed_lines(std::string_view text, std::string_view prefix) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.ends_with('\r')) line.remove_suffix(1);
    const std::string_view shown = line.substr(0, 10 * line_width);
    lines.push_back(strfmt("{}{}{}\n", prefix, printable_lines(shown), shown == line ? "" : "..."));
  }
  // The start says what happened in a sanitizer's report, and the end in a traceback.
  if (lines.size() > most_output_lines + 1) {
    const std::int64_t hidden = std::int64_t(lines.size() - most_output_lines);
    const auto gap = lines.begin() + most_output_lines / 2;
    *gap = strfmt("{}({} more)\n", prefix, counted(hidden, "line"));
    lines.erase(gap + 1, gap + hidden);
  }
  return join(lines, "");
}

std::string mismatch_text(const Mismatch& mismatch, const FindingStyle& style) {
  std::string text = strfmt("  first at [{}]: got {}, allowed {}\n", to_string(mismatch.first),
                            printable(mismatch.got), printable(mismatch.allowed));
  if (style.region && !fits_in_line(mismatch)) {
    text += format_region(region_of(mismatch), style.colour);
  }
  return text;
}

}  // namespace

std::string format_finding_details(const Finding& finding, const FindingStyle& style) {
  const Outcome& outcome = finding.outcome;
  std::string text = operands_text(finding);
  for (const std::string& note : circumstances(finding)) text += "  " + printable(note) + '\n';
  text += prefixed_lines(outcome.message, "  ");
  if (outcome.mismatch) text += mismatch_text(*outcome.mismatch, style);
  if (!finding.reproduced) text += "  it did not fail again when run alone, so a replay may pass\n";
  if (!finding.backend_output.empty()) {
    text += "  the backend printed:\n" + prefixed_lines(finding.backend_output, "  | ");
  }
  return text;
}

std::string format_heading(const Finding& finding) {
  std::string text = strfmt("{}  {}", printable(finding.smallest.op), name(finding.outcome.kind));
  if (finding.count > 0) text += strfmt("  ({})", counted(finding.count, "case"));
  if (finding.saved) text += strfmt("  (an earlier run's {})", printable(finding.first_case));
  return text;
}

std::string format_finding(const Finding& finding, const FindingStyle& style) {
  std::string text = style.tolerated ? painted("WARN", Colour::yellow, style.colour)
                                     : painted("FAIL", Colour::red, style.colour);
  text += ' ' + format_heading(finding);
  if (!finding.diagnosis.text.empty()) text += "   " + printable(finding.diagnosis.text);
  text += '\n' + format_finding_details(finding, style);
  if (!style.replay.empty()) text += "  " + printable(style.replay) + '\n';
  return text;
}

}  // namespace opcert
