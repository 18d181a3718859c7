// report.html. Its size goes with the number of ops and findings, and not with that of cases.
#include <opcert/harness/report/html/html.h>

#include <opcert/harness/report/html/overview.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

constexpr std::size_t most_tallied = 20;

void add_facts(pugi::xml_node parent, const Facts& facts) {
  const pugi::xml_node list = add_element(parent, "dl");
  for (const auto& [term, text] : facts) {
    add_element(list, "dt", term);
    add_element(list, "dd", text);
  }
}

void add_header(pugi::xml_node header, const RunRecord& record) {
  const char* look = record.report.complete ? "result passed" : "result partial";
  if (record.decision.status != exit_passed) look = "result failed";
  add_element(header, "p", "opcert " + record.certificate.release, {{"class", "brand"}});
  if (const std::string text = certified_text(record.certificate.verdicts); !text.empty()) {
    add_element(header, "p", text, {{"class", "result passed"}});
  }
  add_element(header, "h1", describe(record.decision), {{"class", look}});
  add_facts(header, main_facts(record));
}

void add_claims(Page& page, const Verdicts& verdicts) {
  if (verdicts.empty()) return;
  const pugi::xml_node part = page.add_part("certified", "What is certified");
  const pugi::xml_node table = add_table(part, claim_headings, "llll");
  for (const VerdictRow& row : verdict_rows(verdicts)) add_row(table, claim_cells(row), "llll");
  add_facts(part, meanings_of(verdicts));
}

void add_known(Page& page, const RunRecord& record) {
  const std::vector<KnownEntry>& known = record.policy.known;
  if (known.empty()) return;
  const pugi::xml_node table = add_table(page.add_part("known", "Known failures"),
                                         {"Entry", "Op", "Cases", "Reason"}, "llr");
  const std::vector<std::int64_t>& hits = record.report.known_hits;
  for (std::size_t i = 0; i < known.size(); ++i) {
    const KnownFailure& entry = known[i].failure;
    const bool stale =
        std::ranges::count(record.decision.stale, entry.place, &KnownFailure::place) > 0;
    const std::string cases = stale ? "no longer fails" : grouped(i < hits.size() ? hits[i] : 0);
    pugi::xml_node row = add_row(table, {entry.place, entry.op, cases, entry.reason}, "llr");
    if (stale) row.append_attribute("class") = "failed";
  }
}

// The commonest first.
std::vector<std::string> tally_lines(const std::map<std::string, std::int64_t>& tally) {
  std::vector<std::pair<std::string, std::int64_t>> sorted(tally.begin(), tally.end());
  std::ranges::stable_sort(sorted, std::greater{}, [](const auto& entry) { return entry.second; });
  std::vector<std::string> lines;
  for (const auto& [what, count] : sorted) {
    if (lines.size() == most_tallied) {
      lines.emplace_back("more in report.json");
      break;
    }
    lines.push_back(strfmt("{} ({})", what.substr(0, 500), grouped(count)));
  }
  return lines;
}

// "f16, f32: no higher level: 3 failed"
std::vector<std::string> shortfall_lines(const Verdicts& verdicts, const std::string& op) {
  const auto found = verdicts.find(op);
  if (found == verdicts.end()) return {};
  std::map<std::string, std::vector<std::string>> dtypes_of;
  for (const auto& [dtype, verdict] : found->second) {
    if (!verdict.why_not_higher.empty()) {
      dtypes_of[strfmt("{}: {}", verdict.level == Level::none ? "no level" : "no higher level",
                       verdict.why_not_higher)]
          .emplace_back(name(dtype));
    }
    for (const auto& [extension, why] : verdict.withheld) {
      dtypes_of[strfmt("no {}: {}", name(extension), why)].emplace_back(name(dtype));
    }
  }
  std::vector<std::string> lines;
  lines.reserve(dtypes_of.size());
  for (const auto& [why, dtypes] : dtypes_of) lines.push_back(join(dtypes, ", ") + ": " + why);
  return lines;
}

void add_folded(pugi::xml_node cell, const char* title, const std::vector<std::string>& lines) {
  if (lines.empty()) return;
  const pugi::xml_node details = add_element(cell, "details");
  add_element(details, "summary", title);
  const pugi::xml_node list = add_element(details, "ul");
  for (const std::string& line : lines) add_element(list, "li", line);
}

void add_coverage(Page& page, const RunRecord& record) {
  const Report& report = record.report;
  const pugi::xml_node part = page.add_part("coverage", "What was covered");
  add_facts(part, identity_facts(record));
  if (!report.checks_not_made.empty()) {
    add_element(part, "p",
                "These checks could not be made on this backend, so such faults would not show: " +
                    join(report.checks_not_made, ", ") + ".");
  }
  constexpr std::string_view align = "lrrrrrr";
  const pugi::xml_node table = add_table(part,
                                         {"Op", "Passed", "Failed", "Known", "Unsupported",
                                          "Not run", "Feature pairs", "Domain", "Details"},
                                         align);
  for (const auto& [op, result] : report.ops) {
    const Counts& counts = result.counts;
    pugi::xml_node row =
        add_row(table,
                {op, grouped(counts.passed), grouped(counts.failed), grouped(counts.known),
                 grouped(counts.unsupported), grouped(counts.not_run),
                 result.feature_pairs > 0 ? grouped(result.feature_pairs) : "", result.domain},
                align);
    row.append_attribute("id") = coverage_id(report, op).c_str();
    const pugi::xml_node cell = add_element(row, "td", "", {{"class", "more"}});
    if (result.has(NoteKind::fallback)) add_element(cell, "p", "ran through a fallback");
    add_folded(cell, "Not earned", shortfall_lines(record.certificate.verdicts, op));
    add_folded(cell, "Skipped", tally_lines(result.skipped));
    add_folded(cell, "Paths and notes", tally_lines(notes_in_words(result)));
  }
}

}  // namespace

std::string finding_id(std::size_t position) { return strfmt("finding-{}", position + 1); }

std::string coverage_id(const Report& report, const std::string& op) {
  return strfmt("op-{}", std::distance(report.ops.begin(), report.ops.find(op)) + 1);
}

std::string format_html(const RunRecord& record) {
  const BackendInfo& backend = record.report.backend;
  Page page(strfmt("{}, {} - opcert", describe(record.decision), describe(backend)), backend);
  add_header(page.header(), record);
  add_claims(page, record.certificate.verdicts);
  add_matrix(page, record);
  add_findings(page, record);
  add_known(page, record);
  add_coverage(page, record);
  page.add_places();
  return page.text();
}

}  // namespace opcert
