// The op by dtype matrix of report.html.
#include <opcert/harness/report/html/html.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

struct Look {
  std::string_view style;
  std::string_view sign;

  bool operator==(const Look&) const = default;
};
constexpr Look all_passed{"passed", "✓"};
constexpr Look some_failed{"failed", "✗"};
constexpr Look some_passed{"partial", "◐"};
constexpr Look none_ran{"idle", "–"};

// By Extension.
constexpr std::string_view extension_letters = "ESPHXNL";
static_assert(extension_letters.size() == extension_count);

const Verdict* verdict_on(const Verdicts& verdicts, const std::string& op, DType dtype) {
  const auto of_op = verdicts.find(op);
  if (of_op == verdicts.end()) return nullptr;
  const auto found = of_op->second.find(dtype);
  return found == of_op->second.end() ? nullptr : &found->second;
}

Look look_of(const Counts& counts, const Verdict* verdict) {
  if (counts.failed > 0) return some_failed;
  if (counts.ran() == 0) return none_ran;
  const bool falls_short = verdict != nullptr && verdict->level == Level::none;
  return counts.passed < counts.total() || falls_short ? some_passed : all_passed;
}

std::string counts_text(const Counts& counts) {
  if (counts.failed > 0) return grouped(counts.failed) + " failed";
  if (counts.passed == counts.total()) return grouped(counts.passed);
  return grouped(counts.passed) + " of " + grouped(counts.total());
}

std::string extensions_text(const Verdict& verdict) {
  std::string text;
  for (const Extension extension : verdict.extensions) {
    text += extension_letters[static_cast<std::size_t>(extension)];
  }
  return verdict.level != Level::none && verdict.accuracy == Accuracy::fast ? text + " fast" : text;
}

// The worst finding of the op that covers the dtype, or else its worst.
std::string finding_for(const Report& report, const std::string& op, DType dtype) {
  std::string id;
  for (std::size_t i = 0; i < report.findings.size(); ++i) {
    const Finding& finding = report.findings[i];
    if (finding.smallest.op != op) continue;
    if (finding.scope.dtypes.contains(dtype)) return finding_id(i);
    if (id.empty()) id = finding_id(i);
  }
  return id;
}

void add_cell(pugi::xml_node row, const RunRecord& record, const std::string& op, DType dtype) {
  const auto& dtypes = record.report.ops.at(op).dtypes;
  const Verdict* verdict = verdict_on(record.certificate.verdicts, op, dtype);
  const Counts counts = dtypes.contains(dtype) ? dtypes.at(dtype) : Counts{};
  if (counts.total() == 0 && verdict == nullptr) {
    add_element(row, "td");
    return;
  }
  const Look look = look_of(counts, verdict);
  std::string title = strfmt("{} {}: {}", op, name(dtype), describe(counts));
  if (verdict != nullptr) title += "; " + describe(*verdict);
  if (verdict != nullptr && !verdict->why_not_higher.empty()) {
    title += "; no higher: " + verdict->why_not_higher;
  }
  pugi::xml_node cell =
      add_element(row, "td", "", {{"class", std::string(look.style)}, {"title", title}});
  const std::string finding = counts.failed > 0 ? finding_for(record.report, op, dtype) : "";
  if (!finding.empty()) {
    cell = add_element(cell, "a", "", {{"href", "#" + finding}});
  } else if (look != all_passed) {
    // The keyboard has the op's name for this link.
    cell = add_element(cell, "a", "",
                       {{"href", "#" + coverage_id(record.report, op)}, {"tabindex", "-1"}});
  }
  if (verdict == nullptr) {
    add_text(cell, strfmt("{} {}", look.sign, counts_text(counts)));
    // Calls with a dtype that the op refuses, say.
    if (!record.certificate.verdicts.empty()) add_element(cell, "small", "no verdict");
    return;
  }
  add_text(cell, strfmt("{} {}{}", look.sign, name(verdict->level),
                        verdict->qualifiers.empty() ? "" : "*"));
  add_element(cell, "small", extensions_text(*verdict));
}

void add_key(pugi::xml_node part, bool has_verdicts) {
  const auto add = [](pugi::xml_node key, const Look& look, std::string_view meaning) {
    const pugi::xml_node entry = add_element(key, "span");
    add_element(entry, "b", look.sign, {{"class", std::string(look.style)}});
    add_text(entry, meaning);
  };
  const pugi::xml_node signs = add_element(part, "p", "", {{"class", "key note"}});
  add(signs, all_passed, "all cases passed");
  add(signs, some_failed, "failures: follow the link");
  add(signs, some_passed,
      has_verdicts ? "no level, or cases are known failures, unsupported or not run"
                   : "some cases are known failures, unsupported or not run");
  add(signs, none_ran, "nothing ran");
  if (!has_verdicts) return;
  const pugi::xml_node letters = add_element(part, "p", "", {{"class", "key note"}});
  add_element(letters, "span",
              "Levels: dense < rows < strided; with *, only within the limits above. Extensions:");
  for (int i = 0; i < extension_count; ++i) {
    add(letters, {"idle", extension_letters.substr(i, 1)}, name(static_cast<Extension>(i)));
  }
}

}  // namespace

void add_matrix(Page& page, const RunRecord& record) {
  const Report& report = record.report;
  const Verdicts& verdicts = record.certificate.verdicts;
  DTypeSet seen;
  std::vector<std::string> ops;
  for (const auto& [op, result] : report.ops) {
    ops.push_back(op);
    for (const auto& entry : result.dtypes) seen = seen | DTypeSet{entry.first};
  }
  for (const auto& op : verdicts) {
    for (const auto& entry : op.second) seen = seen | DTypeSet{entry.first};
  }
  std::ranges::stable_partition(
      ops, [&](const std::string& op) { return report.ops.at(op).counts.failed > 0; });

  const pugi::xml_node part = page.add_part("matrix", "Ops and dtypes");
  add_key(part, !verdicts.empty());
  std::vector<std::string> headings{"Op"};
  for (const DType dtype : seen.list()) headings.emplace_back(name(dtype));
  const pugi::xml_node body = add_table(part, headings);
  body.parent().append_attribute("class") = "matrix";
  for (const std::string& op : ops) {
    const pugi::xml_node row = add_element(body, "tr");
    add_element(add_element(row, "th", "", {{"scope", "row"}}), "a", op,
                {{"href", "#" + coverage_id(report, op)}});
    for (const DType dtype : seen.list()) add_cell(row, record, op, dtype);
  }
}

}  // namespace opcert
