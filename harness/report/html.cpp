// report.html: one file without scripts, which asks the network for nothing.
#include <opcert/harness/report/finding_text.h>
#include <opcert/harness/report/markup.h>
#include <opcert/harness/report/run_record.h>
#include <opcert/harness/report/tensor_text.h>
#include <opcert/specs/strfmt.h>

namespace opcert {
namespace {

constexpr std::string_view page_start = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>opcert report</title>
<style>
:root { color-scheme: light dark; --line: #8884; --faint: #8881; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; padding: .6rem 1rem; border-radius: 6px; }
h2 { font-size: 1.15rem; margin-top: 2rem; }
h3 { font-size: 1rem; margin: 0; }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .15rem 1.5rem; }
dt, caption, small { opacity: .7; }
dd { margin: 0; overflow-wrap: anywhere; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { border: 1px solid var(--line); padding: .2rem .55rem; text-align: left; }
caption { text-align: left; white-space: nowrap; }
.numbers td { text-align: right; }
.scroll, pre { overflow-x: auto; }
.passed { background: #2ea04333; }
.failed { background: #f8514955; }
.known { background: #d2992244; }
.skipped { background: var(--faint); }
td a { color: inherit; font-weight: 600; display: block; }
article { border: 1px solid var(--line); border-radius: 6px; padding: 1rem; margin: 1rem 0; }
article:target { outline: 2px solid #f85149; }
pre { background: var(--faint); padding: .6rem; font-size: 13px; }
pre.command { user-select: all; }
.picture { display: flex; flex-wrap: wrap; gap: 1.5rem; font: 13px monospace; }
</style>
</head>
)";

const char* class_of(const Counts& counts) {
  if (counts.failed > 0) return "failed";
  if (counts.known > 0) return "known";
  return counts.passed > 0 ? "passed" : "skipped";
}

pugi::xml_node add_table(pugi::xml_node parent, const std::vector<std::string>& headings) {
  const pugi::xml_node table =
      add_element(add_element(parent, "div", "", {{"class", "scroll"}}), "table");
  const pugi::xml_node row = add_element(table, "tr");
  for (const std::string& heading : headings) add_element(row, "th", heading);
  return table;
}

void add_row(pugi::xml_node table, const std::vector<std::string>& cells) {
  const pugi::xml_node row = add_element(table, "tr");
  for (const std::string& cell : cells) add_element(row, "td", cell);
}

void add_overview(pugi::xml_node body, const RunRecord& record) {
  const Report& report = record.report;
  const bool passed = record.decision.status == exit_passed;
  add_element(body, "h1", describe(record.decision), {{"class", passed ? "passed" : "failed"}});
  const pugi::xml_node list = add_element(body, "dl");
  const auto add = [&](std::string_view term, const std::string& text) {
    if (text.empty()) return;
    add_element(list, "dt", term);
    add_element(list, "dd", text);
  };
  add("Backend", describe(report.backend));
  add("Run", strfmt("opcert {}, {}", version(), describe_work(record.options)));
  add("Cases", strfmt("{} in {:.1f} s", describe(report.counts()), report.seconds));
  add("Incomplete", report.incomplete_reason);
  add("Not checked", join(report.checks_not_made, ", "));
}

// The worst finding of the op that covers the dtype, or else its worst.
std::string finding_link(const Report& report, const std::string& op, DType dtype) {
  std::string link;
  for (std::size_t i = 0; i < report.findings.size(); ++i) {
    const Finding& finding = report.findings[i];
    if (finding.smallest.op != op) continue;
    const bool covers = finding.scope.dtypes.contains(dtype);
    if (covers || link.empty()) link = strfmt("#finding-{}", i + 1);
    if (covers) break;
  }
  return link;
}

void add_matrix(pugi::xml_node body, const Report& report) {
  DTypeSet seen;
  for (const auto& op : report.ops) {
    for (const auto& entry : op.second.dtypes) seen = seen | DTypeSet{entry.first};
  }
  std::vector<std::string> headings{"op"};
  for (const DType dtype : seen.list()) headings.emplace_back(name(dtype));
  add_element(body, "h2", "Ops and dtypes");
  pugi::xml_node table = add_table(body, headings);
  table.append_attribute("class") = "numbers";
  for (const auto& [op, result] : report.ops) {
    const pugi::xml_node row = add_element(table, "tr");
    add_element(row, "th", op);
    for (const DType dtype : seen.list()) {
      const auto found = result.dtypes.find(dtype);
      if (found == result.dtypes.end()) {
        add_element(row, "td");
        continue;
      }
      const Counts& counts = found->second;
      pugi::xml_node cell =
          add_element(row, "td", "", {{"class", class_of(counts)}, {"title", describe(counts)}});
      std::string text = grouped(counts.passed);
      if (counts.passed < counts.total()) text += " / " + grouped(counts.total());
      if (counts.failed > 0) {
        add_element(cell, "a", text, {{"href", finding_link(report, op, dtype)}});
      } else {
        cell.text() = text.c_str();
      }
    }
  }
  add_element(
      add_element(body, "p"), "small",
      "Cases passed, out of all. Red cells have failures and lead to a finding; yellow ones "
      "have known failures; in grey ones nothing ran.");
}

void add_picture(pugi::xml_node article, const Mismatch& mismatch) {
  const Region region = region_of(mismatch);
  if (region.rows.empty()) return;
  const pugi::xml_node picture = add_element(article, "div", "", {{"class", "picture scroll"}});
  for (const bool got : {true, false}) {
    const pugi::xml_node table = add_element(picture, "table", "", {{"class", "numbers"}});
    add_element(table, "caption", got ? "got, at " + region.slice : "expected");
    for (const auto& cells : region.rows) {
      const pugi::xml_node row = add_element(table, "tr");
      for (const Region::Cell& cell : cells) {
        pugi::xml_node node = add_element(row, "td", got ? cell.got : cell.expected);
        if (cell.wrong) node.append_attribute("class") = got ? "failed" : "passed";
      }
    }
  }
}

void add_findings(pugi::xml_node body, const RunRecord& record) {
  const std::vector<Finding>& findings = record.report.findings;
  if (!findings.empty()) add_element(body, "h2", "Findings");
  for (std::size_t i = 0; i < findings.size(); ++i) {
    const Finding& finding = findings[i];
    const Kind kind = finding.outcome.kind;
    const pugi::xml_node article =
        add_element(body, "article", "", {{"id", strfmt("finding-{}", i + 1)}});
    add_element(article, "h3",
                strfmt("{} {}: {}", finding.smallest.op, name(kind), finding.diagnosis.text));
    add_element(article, "small",
                strfmt("{}, the first {}; severity {}{}", counted(finding.count, "case"),
                       finding.first_case, name(severity(kind)),
                       record.policy.fails(finding) ? "" : ", milder than --fail-on"));
    add_element(article, "pre", format_finding_details(finding, {.region = false}));
    if (finding.outcome.mismatch) add_picture(article, *finding.outcome.mismatch);
    add_element(article, "pre", replay_command(record, finding), {{"class", "command"}});
  }
}

void add_known(pugi::xml_node body, const RunRecord& record) {
  const std::vector<KnownEntry>& known = record.policy.known;
  if (known.empty()) return;
  add_element(body, "h2", "Known failures");
  const pugi::xml_node table = add_table(body, {"entry", "op", "cases", "reason"});
  const std::vector<std::int64_t>& hits = record.report.known_hits;
  for (std::size_t i = 0; i < known.size(); ++i) {
    const KnownFailure& entry = known[i].failure;
    const bool stale =
        std::ranges::count(record.decision.stale, entry.place, &KnownFailure::place) > 0;
    const std::string cases = grouped(i < hits.size() ? hits[i] : 0);
    add_row(table, {entry.place, entry.op, stale ? "no longer fails" : cases, entry.reason});
  }
}

std::string tally_text(const std::map<std::string, std::int64_t>& tally) {
  constexpr std::size_t most_shown = 20;
  std::vector<std::string> parts;
  for (const auto& [what, count] : tally) {
    if (parts.size() == most_shown) return join(parts, "; ") + "; more in report.json";
    parts.push_back(strfmt("{} ({})", what, grouped(count)));
  }
  return join(parts, "; ");
}

void add_coverage(pugi::xml_node body, const Report& report) {
  add_element(body, "h2", "What was covered");
  const pugi::xml_node table =
      add_table(body, {"op", "cases", "domain", "feature pairs", "paths and notes", "skipped"});
  for (const auto& [op, result] : report.ops) {
    add_row(table, {op, describe(result.counts), result.domain,
                    result.feature_pairs > 0 ? grouped(result.feature_pairs) : "",
                    tally_text(result.notes), tally_text(result.skipped)});
  }
}

}  // namespace

std::string format_html(const RunRecord& record) {
  pugi::xml_document document;
  const pugi::xml_node body = add_element(document.root(), "body");
  add_overview(body, record);
  add_matrix(body, record.report);
  add_findings(body, record);
  add_known(body, record);
  add_coverage(body, record.report);
  // HTML does not take <td/> for an empty element.
  constexpr unsigned flags =
      pugi::format_indent | pugi::format_no_declaration | pugi::format_no_empty_element_tags;
  return std::string(page_start) + markup_text(document, flags) + "</html>\n";
}

}  // namespace opcert
