// Puts every specimen on trial, and rewrites the tables of tests/zoo/README.md.
//
//   zoo_table tests/zoo/README.md     the tables, after the marker in that page
//   zoo_table NAME...                 the findings for some specimens
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

#include "zoo/trial.h"
#include "zoo/trigger.h"

namespace opcert::zoo {
namespace {

constexpr std::string_view marker = "<!-- zoo_table writes all that follows. -->\n";

// Each profile is a prefix of the next, so the first failing case is the same in a longer one.
Report examine(const Specimen& specimen) {
  RunOptions options = options_for(specimen);
  Report report = run(options);
  const bool missed = report.findings.empty() && !specimen.kinds.empty();
  if (!missed || specimen.profile != Profile::quick) return report;
  options.work = PlanWork{Profile::standard};
  return run(options);
}

std::set<std::string> failing_sections(const Specimen& specimen, const Report& report) {
  const std::vector<OpSpec> specs = builtin_specs();
  const PlanResults& results = report.plan_results.at(std::string(specimen.op));
  const Plan plan(*std::ranges::find(specs, specimen.op, &OpSpec::name), results.domain.value(),
                  Profile::full);
  std::set<std::string> sections;
  for (std::int64_t index = 0; index < std::ssize(results.marks); ++index) {
    if (mark::kind_of(results.marks[index])) sections.emplace(plan.section_of(index));
  }
  return sections;
}

struct Tables {
  std::string faults;
  std::string right;
  int count = 0;
  int by_allclose = 0;
  int by_opcert = 0;
  int matching = 0;
  std::vector<std::int64_t> cases;
  std::map<std::string, std::vector<std::string_view>> found_only_by;  // section

  void add(const Specimen& specimen) {
    const Report report = examine(specimen);
    const std::string start =
        strfmt("| `{}` | {} | {} |", specimen.name, specimen.op, specimen.fault);
    if (specimen.kinds.empty()) {
      right += strfmt("{} {} | {} |\n", start, report.counts().passed, report.findings.size());
      return;
    }
    const bool seen = fails_allclose(specimen);
    ++count;
    by_allclose += seen ? 1 : 0;
    faults += strfmt("{} {} | {} |", start, specimen.bug_class, seen ? "yes" : "no");
    if (report.findings.empty()) {
      faults += " **missed** | | |\n";
      return;
    }
    ++by_opcert;
    const std::set<std::string> sections = failing_sections(specimen, report);
    if (sections.size() == 1) found_only_by[*sections.begin()].push_back(specimen.name);
    cases.push_back(std::ranges::min(report.findings, {}, &Finding::first_index).first_index + 1);
    const Finding* found = main_finding(specimen, report);
    const Finding& main = found != nullptr ? *found : report.findings[0];
    const bool matches = difference(specimen, main.diagnosis).empty();
    matching += matches ? 1 : 0;
    faults += strfmt(" {} | {} | `{}`: {}{} |\n", cases.back(), report.findings.size(),
                     name(main.outcome.kind), main.diagnosis.text,
                     matches ? "" : " **(not its trigger)**");
  }

  std::string text() {
    std::ranges::sort(cases);
    std::string sections;
    for (const auto& [section, names] : found_only_by) {
      sections += strfmt("| `{}` | {} | `{}` |\n", section, names.size(), names.front());
    }
    return strfmt(
        "\n## Results\n\nOf {} faults, `allclose` sees {} and opcert {}, half of them within {} "
        "cases. Of the diagnoses, {} match their triggers.\n\n"
        "| Kernel | Op | Fault | Class | `allclose` | opcert, after cases | Findings | The "
        "main one |\n"
        "|---|---|---|---|---|---|---|---|\n{}\n"
        "These kernels are right, and must have no finding:\n\n"
        "| Kernel | Op | What it does | Cases passed | Findings |\n|---|---|---|---|---|\n{}\n"
        "Without one of these sections, the profile that finds a fault would miss it:\n\n"
        "| Section | Faults | Such as |\n|---|---|---|\n{}",
        count, by_allclose, by_opcert, cases.at(cases.size() / 2), matching, faults, right,
        sections);
  }
};

void rewrite_page(const std::string& path) {
  std::ostringstream old;
  old << std::ifstream(path).rdbuf();
  const std::size_t place = old.str().find(marker);
  if (place == std::string::npos) throw Error(path + " lacks the line " + std::string(marker));
  Tables tables;
  for (const Specimen& specimen : specimens()) {
    std::fputs(strfmt("{}\n", specimen.name).c_str(), stderr);
    if (!is_left_out(specimen)) tables.add(specimen);
  }
  const std::string page = old.str().substr(0, place + marker.size()) + tables.text();
  if (!(std::ofstream(path) << page << std::flush)) throw Error("cannot write " + path);
}

void show(const std::string& specimen_name) {
  const Specimen* specimen = find_specimen(specimen_name);
  if (specimen == nullptr) throw Error("there is no specimen " + specimen_name);
  const Report report = examine(*specimen);
  std::string text =
      strfmt("{}: {} of {} cases failed, {:.1f} s {}\n", specimen_name, report.counts().failed,
             report.counts().total(), report.seconds, report.incomplete_reason);
  for (const Finding& finding : report.findings) {
    std::string operands;
    for (int i = 0; i < std::min(4, finding.smallest.operand_count()); ++i) {
      const InputSpec& operand = finding.smallest.operand(i);
      operands += strfmt(" {}[{}]", name(operand.dtype), to_string(operand.shape()));
    }
    const bool is_main = !specimen->kinds.empty() && &finding == main_finding(*specimen, report);
    text += strfmt("{} {} x{} from {}{}: {}\n", is_main ? '*' : ' ', name(finding.outcome.kind),
                   finding.count, finding.first_index, operands, finding.diagnosis.text);
    const std::string wrong = difference(*specimen, finding.diagnosis);
    if (!wrong.empty()) text += strfmt("    against the trigger, it {}\n", wrong);
  }
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace
}  // namespace opcert::zoo

int main(int argc, char** argv) try {
  if (argc < 2) throw opcert::Error("give the path of tests/zoo/README.md, or names of specimens");
  for (const std::string argument : std::span(argv + 1, argc - 1)) {
    argument.ends_with(".md") ? opcert::zoo::rewrite_page(argument) : opcert::zoo::show(argument);
  }
} catch (const opcert::Error& error) {
  std::fprintf(stderr, "zoo_table: %s\n", error.what());
  return 2;
}
