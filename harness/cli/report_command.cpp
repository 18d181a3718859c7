// opcert report: show, verify, merge and diff, which all work on stored reports.
#include <opcert/harness/cli/commands.h>
#include <opcert/harness/cli/config.h>
#include <opcert/harness/cli/out_folder.h>
#include <opcert/harness/cli/signals.h>
#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/report/text/verdict_text.h>
#include <opcert/harness/stored/diff.h>
#include <opcert/harness/stored/merge.h>
#include <opcert/harness/stored/replan.h>
#include <opcert/harness/stored/rerun.h>
#include <opcert/harness/support/entropy.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <charconv>
#include <limits>

namespace opcert {
namespace {

namespace fs = std::filesystem;
using Reports = std::vector<StoredReport>;

constexpr std::int64_t default_sample = 2000;
constexpr std::size_t most_problems_shown = 40;

std::string lines(std::string_view label, const std::vector<std::string>& items) {
  std::string text;
  for (std::size_t i = 0; i < std::min(items.size(), most_problems_shown); ++i) {
    text += strfmt("{}: {}\n", label, printable(items[i]));
  }
  if (items.size() <= most_problems_shown) return text;
  return text + strfmt("and {} more\n", items.size() - most_problems_shown);
}

std::string heading(const RunRecord& record) {
  return format_identity(record.certificate, record.report.backend) +
         strfmt("run     {}\n", describe_work(record.options));
}

// Writes the record's files to --out, which must not cost one of the reports that it is made from.
std::string save(RunRecord& record, const Invocation& invocation, const Reports& sources) {
  record.out = invocation.settings.out;
  record.has_config = !nearest_config().empty();
  for (const StoredReport& source : sources) {
    if (std::error_code ignored; fs::equivalent(source.file, record.out / "report.json", ignored)) {
      throw Error(strfmt("that would overwrite {}; choose another --out", source.file.string()));
    }
  }
  catch_signals();
  for (Finding& finding : record.report.findings) finding.file = finding.script = "";
  const std::string notice = OutFolder(record.out).write(record);
  return notice + strfmt("report: {}\n", printable((record.out / "report.html").string()));
}

int show(const Invocation& invocation, Reports& reports) {
  RunRecord& record = reports.front().record;
  const std::string saved =
      invocation.arguments.has("out") ? save(record, invocation, reports) : "";
  if (invocation.arguments.has("verdicts")) {
    print(heading(record) + format_verdicts(record.certificate) +
          lines("not checked", record.report.checks_not_made) + saved);
  } else {
    print(heading(record) + format_summary(record, wants_colour()) + saved);
  }
  return exit_passed;
}

int merge(const Invocation& invocation, Reports& reports) {
  RunRecord record = merge_reports(reports);
  const std::string saved = save(record, invocation, reports);
  print(heading(record) + format_summary(record, wants_colour()) + saved);
  if (record.decision.status == exit_not_done) print_error(record.decision.reason);
  return record.decision.status;
}

int diff(const Invocation& /*invocation*/, Reports& reports) {
  const bool colour = wants_colour();
  std::string text;
  std::int64_t regressions = 0;
  for (const int side : {0, 1}) {
    const Report& report = reports[side].record.report;
    text += strfmt("  {:9}  {}{}\n", side == 0 ? "first" : "second",
                   printable(describe(report.backend)),
                   report.date.empty() ? "" : ", " + printable(report.date));
  }
  for (const Change& change : diff_reports(reports[0].record, reports[1].record)) {
    regressions += change.regression ? 1 : 0;
    const std::string label = strfmt("{} {:9}", change.regression ? '!' : ' ', change.label);
    text += strfmt("{}  {}\n", painted(label, Colour::red, colour && change.regression),
                   printable(change.text));
  }
  print(text + (regressions > 0 ? painted("WORSE: ", Colour::red, colour) +
                                      counted(regressions, "regression") + '\n'
                                : painted("OK: ", Colour::green, colour) + "no regression\n"));
  return regressions > 0 ? exit_failed : exit_passed;
}

Sample sample_of(const Invocation& invocation) {
  Sample sample{default_sample, invocation.settings.seed.value_or(fresh_bits())};
  if (!invocation.arguments.has("sample")) return sample;
  const std::string& text = invocation.arguments.flags.at("sample");
  if (text == "all") return {.seed = sample.seed};
  std::int64_t size = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, size).ptr != end || size < 1) {
    throw Error(strfmt(R"(--sample: expected a number of cases or "all", got "{}")", text));
  }
  return {size, sample.seed};
}

Rerun rerun_with_progress(const Invocation& invocation, const RunRecord& record,
                          const Sample& sample) {
  RunOptions options = invocation.settings.run;
  ProgressBar bar(std::nullopt);
  options.stop = &catch_signals();
  options.on_progress = [&](const Progress& progress) { bar.show(progress); };
  Rerun result = rerun(record, options, sample);
  bar.clear();
  for (const Finding& finding : result.findings) {
    print(format_finding(finding, {.colour = wants_colour()}) + '\n');
  }
  print(lines("note", result.notes) + lines("problem", result.problems));
  print(strfmt("rerun: {} of the report's {} passed again{}\n", grouped(result.confirmed),
               counted(result.claimed, "passed case"),
               sample.size ? strfmt(", in a sample drawn with --seed {}", sample.seed) : ""));
  return result;
}

int verify_report(const Invocation& invocation, Reports& reports) {
  const Arguments& arguments = invocation.arguments;
  for (const auto& flag : arguments.flags) {
    if (!arguments.has("backend")) throw Error(strfmt("--{} needs --backend", flag.first));
  }
  const Sample sample = sample_of(invocation);
  const RunRecord& record = reports.front().record;
  const Verification checked = verify(reports.front());
  print(heading(record) + lines("note", checked.notes) + lines("problem", checked.problems));

  std::int64_t problems = std::ssize(checked.problems);
  if (problems == 0 && !checked.needs.empty())
    throw Error("cannot verify it all: " + checked.needs);
  if (problems == 0 && arguments.has("backend")) {
    require_same_suite(record);
    const Rerun again = rerun_with_progress(invocation, record, sample);
    problems = std::ssize(again.problems);
    // A sample is still one without its few large cases.
    const bool excused = sample.size && again.confirmed > 0;
    const std::int64_t unchecked = again.untried + (excused ? 0 : again.too_large);
    if (problems == 0 && unchecked > 0) {
      throw Error(strfmt("{} could not be run again here", counted(unchecked, "case")));
    }
  }
  if (problems > 0) {
    print(painted("REJECTED: ", Colour::red, wants_colour()) + counted(problems, "problem") + '\n');
    return exit_failed;
  }
  print(format_verdicts(record.certificate) + lines("not checked", record.report.checks_not_made));
  print(strfmt("{}the {} follow from a result for every case: {}\n",
               painted("VERIFIED: ", Colour::green, wants_colour()),
               record.certificate.verdicts.empty() ? "counts" : "verdicts",
               describe(record.report.counts())));
  if (!arguments.has("backend")) {
    print("No case was run. Only a rerun, with --backend, shows that the results are true.\n");
  }
  return exit_passed;
}

struct Action {
  std::string_view name;
  int (*perform)(const Invocation&, Reports&);
  std::size_t reports;  // 0 for one or more
  std::vector<std::string_view> flags;
};

}  // namespace

int report_command(const Invocation& invocation) {
  const std::array<Action, 4> actions{{
      {"diff", diff, 2, {}},
      {"merge", merge, 0, {"out"}},
      {"show", show, 1, {"out", "verdicts"}},
      {"verify", verify_report, 1, {"backend", "import", "jobs", "sample", "seed", "timeout"}},
  }};
  const std::vector<std::string>& words = invocation.arguments.words;
  std::vector<std::string> names;
  names.reserve(actions.size());
  for (const Action& action : actions) names.emplace_back(action.name);
  if (words.empty()) throw Error("opcert report needs one of " + join(names, ", "));
  const auto* action = std::ranges::find(actions, words.front(), &Action::name);
  if (action == actions.end()) throw Error(unknown_name("action", words.front(), names));

  for (const auto& flag : invocation.arguments.flags) {
    if (std::ranges::count(action->flags, flag.first) > 0) continue;
    throw Error(strfmt("--{} is no flag of opcert report {}", flag.first, action->name));
  }
  if (action->reports == 0 ? words.size() < 2 : words.size() != action->reports + 1) {
    throw Error(strfmt("opcert report {} takes {}", action->name,
                       action->reports == 0 ? "the reports of a run's shards"
                                            : counted(std::int64_t(action->reports), "report")));
  }
  Reports reports;
  for (const std::string& word : std::span(words).subspan(1)) {
    reports.push_back(read_report(word));
    reports.back().record.program = invocation.arguments.program;
    // A thousand shards need not all be held twice.
    if (action->reports == 0) reports.back().text = std::string();
  }
  return action->perform(invocation, reports);
}

}  // namespace opcert
