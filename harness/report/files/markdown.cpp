// Whatever a backend or a file supplied stands in code spans and fences, where no dialect of
// Markdown makes links, mentions or HTML of it.
#include <opcert/harness/report/files/markdown.h>

#include <opcert/harness/report/html/overview.h>
#include <opcert/harness/report/text/faults.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

// With these limits the file stays below the 65,536 characters of a comment on GitHub.
constexpr std::size_t most_in_span = 2000;
constexpr std::size_t most_in_part = 12'000;
constexpr std::size_t most_findings_in_full = 10;

// More backticks than stand together anywhere in the text.
std::string fence_for(std::string_view text, std::size_t least) {
  std::string fence(least, '`');
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence;
}

std::string code(std::string_view text) {
  std::string shown = printable(text.substr(0, most_in_span));
  if (text.size() > most_in_span) shown += "...";
  const std::string fence = fence_for(shown, 1);
  const std::string_view pad = fence.size() > 1 || shown.empty() ? " " : "";
  return strfmt("{0}{1}{2}{1}{0}", fence, pad, shown);
}

// In a table a bar ends the cell even inside a span, and dialects differ on escaping it.
std::string code_cell(std::string_view text) {
  std::string spelled;
  for (const char c : text) spelled += c == '|' ? "\\x7c" : std::string(1, c);
  return code(spelled);
}

std::string part(std::string_view heading, std::string_view start,
                 const std::vector<std::string>& entries) {
  if (entries.empty()) return "";
  std::string text = strfmt("\n### {}\n\n{}", heading, start);
  std::size_t shown = 0;
  while (shown < entries.size() && text.size() + entries[shown].size() <= most_in_part) {
    text += entries[shown++];
  }
  if (shown == entries.size()) return text;
  return text + strfmt("\n{} more are in `report.html`.\n", entries.size() - shown);
}

std::string verdicts_part(const Verdicts& verdicts) {
  std::vector<std::string> rows;
  for (const VerdictRow& row : verdict_rows(verdicts)) {
    const std::vector<std::string> cells = claim_cells(row);
    rows.push_back(strfmt("| {} | {} | {} | {} |\n", code_cell(cells[0]), cells[1],
                          code_cell(cells[2]), cells[3]));
  }
  std::string meanings;
  for (const auto& [word, meaning] : meanings_of(verdicts)) {
    meanings += strfmt("{}- **{}:** {}\n", meanings.empty() ? "\n" : "", word, meaning);
  }
  const std::string head = "| " + join(claim_headings, " | ") + " |\n|---|---|---|---|\n";
  return part("What is certified", head, rows) + meanings;
}

std::string findings_parts(const RunRecord& record) {
  std::vector<std::string> rows;
  std::vector<std::string> blocks;
  for (const Fault& fault : faults_of(record)) {
    const Finding& finding = record.report.findings[fault.shown];
    const FaultSummary all = summary_of(record, fault);
    rows.push_back(strfmt("| {} | {} | `{}` | {} | {} |\n",
                          record.policy.fails(finding) ? "FAIL" : "WARN", code_cell(all.ops),
                          all.kinds, grouped(all.count), code_cell(finding.diagnosis.text)));
    if (blocks.size() == most_findings_in_full) continue;
    const std::string text = format_fault(record, fault, false);
    blocks.push_back(strfmt("{0}text\n{1}{0}\n", fence_for(text, 3), text));
  }
  return part("Findings", "| | Op | Kind | Cases | Diagnosis |\n|---|---|---|--:|---|\n", rows) +
         part(rows.size() > blocks.size() ? "The worst in full" : "In full", "", blocks);
}

}  // namespace

std::string format_markdown(const RunRecord& record) {
  std::string text(markdown_start);
  text += strfmt("## opcert: {}\n\n", code(describe(record.decision)));
  for (const auto& [term, fact] : main_facts(record)) {
    text += strfmt("- **{}:** {}\n", term, code(fact));
  }
  std::vector<std::string> stale;
  stale.reserve(record.decision.stale.size());
  for (const KnownFailure& entry : record.decision.stale) {
    stale.push_back(
        strfmt("- {}, {}: {}\n", code(entry.place), code(entry.op), code(entry.reason)));
  }
  return text + verdicts_part(record.certificate.verdicts) + findings_parts(record) +
         part("Known failures that no longer fail", "", stale);
}

}  // namespace opcert
