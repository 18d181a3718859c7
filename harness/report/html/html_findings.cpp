// The findings of report.html, each with a picture of its wrong elements.
#include <opcert/harness/report/html/html.h>
#include <opcert/harness/report/text/faults.h>
#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/report/text/tensor_text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

// Up to this many findings are seen at a glance without a list.
constexpr std::size_t most_without_index = 3;

// "[0:2, 8:20]"
std::string window_text(const Mismatch& mismatch) {
  std::vector<std::string> parts;
  for (int dim = 0; dim < mismatch.window_shape.size(); ++dim) {
    const std::int64_t first = mismatch.window_origin[dim];
    parts.push_back(strfmt("{}:{}", first, first + mismatch.window_shape[dim]));
  }
  return "[" + join(parts, ", ") + "]";
}

// A square per element, and a block of squares per plane of the last two dims.
void add_map(pugi::xml_node picture, const Mismatch& mismatch) {
  constexpr std::int64_t most_columns = 32;
  const Dims& window = mismatch.window_shape;
  const int rank = window.size();
  const std::int64_t columns = rank == 0 ? 1 : std::min(window[rank - 1], most_columns);
  const std::int64_t plane = window.product(std::max(rank - 2, 0), rank);
  const pugi::xml_node figure = add_element(picture, "figure");
  std::string caption =
      strfmt("{} of {} wrong (×)", grouped(mismatch.count), grouped(mismatch.shape.product()));
  if (window != mismatch.shape) caption += "; this is " + window_text(mismatch);
  add_element(figure, "figcaption", caption);
  const pugi::xml_node map = add_element(figure, "div", "",
                                         {{"class", "map"},
                                          {"style", strfmt("--columns:{}", columns)},
                                          {"role", "img"},
                                          {"aria-label", caption}});
  pugi::xml_node block;
  for (std::int64_t i = 0; i < std::ssize(mismatch.window_wrong); ++i) {
    if (i % plane == 0) block = add_element(map, "span");
    const bool wrong = mismatch.window_wrong[i] != 0;
    add_element(block, wrong ? "b" : "i", wrong ? "×" : "");
  }
}

void add_picture(pugi::xml_node article, const Mismatch& mismatch) {
  const Region region = region_of(mismatch);
  if (region.rows.empty()) return;
  const pugi::xml_node picture = add_element(article, "div", "", {{"class", "picture"}});
  add_map(picture, mismatch);
  for (const bool got : {true, false}) {
    const pugi::xml_node table = add_element(picture, "table", "", {{"class", "values"}});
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

void add_finding(pugi::xml_node part, const RunRecord& record, std::size_t position) {
  const Finding& finding = record.report.findings[position];
  const Kind kind = finding.outcome.kind;
  const bool fails = record.policy.fails(finding);
  const pugi::xml_node article = add_element(part, "article", "", {{"id", finding_id(position)}});
  const pugi::xml_node heading = add_element(article, "h4");
  add_element(heading, "b", strfmt("{} {}", fails ? "FAIL" : "WARN", name(kind)),
              {{"class", fails ? "failed" : "partial"}});
  add_text(heading, " " + finding.diagnosis.text);
  std::string note = finding.smallest.op + ", ";
  if (finding.saved) {
    note += "kept from an earlier run as " + finding.first_case;
  } else {
    note += counted(finding.count, "case");
    if (!finding.first_case.empty()) note += ", the first " + finding.first_case;
  }
  note += strfmt("; severity {}{}", name(severity(kind)), fails ? "" : ", milder than --fail-on");
  add_element(article, "p", note, {{"class", "note"}});
  add_element(article, "pre", format_finding_details(finding, {.region = false}));
  if (finding.outcome.mismatch) add_picture(article, *finding.outcome.mismatch);
  add_element(article, "pre", replay_command(record, finding), {{"class", "command"}});
  if (!finding.script.empty()) {
    add_element(article, "p", "As a PyTorch script: " + (record.out / finding.script).string(),
                {{"class", "note"}});
  }
}

// The others are folded away. A browser opens the fold to follow a link from the matrix.
void add_fault(pugi::xml_node part, const RunRecord& record, const Fault& fault) {
  add_finding(part, record, fault.shown);
  for (const std::size_t other : fault.others) {
    const pugi::xml_node details = add_element(part, "details");
    add_element(details, "summary",
                also_line(record.report.findings[other], record.report.findings[fault.shown]));
    add_finding(details, record, other);
  }
}

void add_index(pugi::xml_node part, const RunRecord& record, const std::vector<Fault>& faults) {
  const pugi::xml_node details = add_element(part, "details");
  add_element(details, "summary", "All findings as a list, worst first");
  const pugi::xml_node table = add_table(details, {"Op", "Kind", "Cases", "Diagnosis"}, "llr");
  for (const Fault& fault : faults) {
    const FaultSummary all = summary_of(record, fault);
    const pugi::xml_node row = add_row(table, {all.ops, all.kinds, grouped(all.count)}, "llr");
    const std::string& diagnosis = record.report.findings[fault.shown].diagnosis.text;
    add_element(add_element(row, "td"), "a", diagnosis.empty() ? "no diagnosis" : diagnosis,
                {{"href", "#" + finding_id(fault.shown)}});
  }
}

}  // namespace

void add_findings(Page& page, const RunRecord& record) {
  const std::vector<Finding>& findings = record.report.findings;
  if (findings.empty()) return;
  const pugi::xml_node part =
      page.add_part("findings", strfmt("Findings ({})", grouped(std::ssize(findings))));
  const std::vector<Fault> faults = faults_of(record);
  if (faults.size() > most_without_index) add_index(part, record, faults);
  // An op's findings stand together, so that a cell of the matrix leads to them all.
  std::map<std::string, pugi::xml_node> groups;
  for (const Fault& fault : faults) {
    const std::string ops = summary_of(record, fault).ops;
    pugi::xml_node& group = groups[ops];
    if (group.empty()) {
      group = add_element(part, "section");
      add_element(group, "h3", ops);
    }
    add_fault(group, record, fault);
  }
}

}  // namespace opcert
