// check: for each answer, a run of the calls that its problem declares, and a run of others.
#include <opcert/harness/cli/check_summary.h>
#include <opcert/harness/cli/commands.h>
#include <opcert/harness/cli/out_folder.h>
#include <opcert/harness/cli/signals.h>
#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/report/files/manifest.h>
#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/support/staged_file.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

namespace fs = std::filesystem;

constexpr double beyond_seconds = 30;
// An answer may compile as it loads, and a declared call takes more memory than its case shows.
constexpr double answer_load_seconds = 900;
constexpr std::int64_t answer_memory = std::int64_t{1} << 50;

class Checker {
 public:
  Checker(const Invocation& invocation, bool is_alone)
      : invocation_(invocation), is_alone_(is_alone) {
    const Arguments& arguments = invocation.arguments;
    if (arguments.has("beyond")) beyond_ = arguments.flags.at("beyond");
    const std::vector<std::string> modes{"show", "fail", "skip"};
    if (std::ranges::count(modes, beyond_) == 0) {
      throw Error("--beyond: " + unknown_name("mode", beyond_, modes));
    }
  }

  CheckedAnswer check(const Answer& answer) const {
    CheckedAnswer checked{answer};
    if (answer.problem.empty()) {
      checked.declared.decision.reason = answer.why_no_problem;
    } else if (!stop_) {
      const bool reduced = invocation_.arguments.has("reduced");
      Invocation declared = invocation_for(answer, reduced ? "answer-reduced:" : "answer:");
      declared.settings.run.first_fault = Severity::pedantic;
      checked.declared = attempt(declared, is_alone_ ? Talk::all : Talk::none);
    }
    checked.decision = checked.declared.decision;
    if (checked.decision.status != exit_passed || beyond_ == "skip") return checked;

    Invocation beyond = invocation_for(answer, "answer-beyond:");
    beyond.settings.out /= "beyond";
    if (!beyond.settings.run.seconds) beyond.settings.run.seconds = beyond_seconds;
    const CheckRun& run = checked.beyond.emplace(attempt(beyond, Talk::none));
    if (is_alone_) print_beyond(run);
    if (beyond_ == "fail" && run.decision.status != exit_passed) checked.decision = run.decision;
    return checked;
  }

 private:
  Invocation invocation_for(const Answer& answer, const std::string& kind) const {
    Invocation own = invocation_;
    RunOptions& options = own.settings.run;
    options.backend = kind + answer.file.string();
    options.imports = {answer.problem.string()};
    if (own.arguments.has("workloads")) options.imports.push_back(own.arguments.flags["workloads"]);
    // What opcert.toml says of the project's own backend does not hold for an answer.
    options.ops.clear();
    options.op_accuracy.clear();
    options.dtypes = known_dtypes;
    options.jobs = kind == "answer-beyond:" ? std::max(options.jobs, 1) : 1;
    options.load_timeout = answer_load_seconds;
    options.backend_memory = answer_memory;
    if (!is_alone_) own.settings.out /= fs::path("answers") / answer.name;
    return own;
  }

  static CheckRun attempt(const Invocation& invocation, Talk talk) {
    try {
      RunRecord record = recorded_run(invocation, talk);
      return {record.decision, std::move(record)};
    } catch (const Error& error) {
      if (talk == Talk::all) print_error(error.what());
      return {{exit_not_done, error.what()}};
    }
  }

  void print_beyond(const CheckRun& run) const {
    print(strfmt("\nBeyond the problem, at other shapes, layouts and values{}:\n",
                 beyond_ == "fail" ? "" : " (these fail only with --beyond fail)"));
    if (!run.record) return print(printable_lines("not done: " + run.decision.reason) + '\n');
    const RunRecord& record = *run.record;
    for (const Finding& finding : record.report.findings) {
      print(
          format_finding(finding, {.colour = wants_colour(),
                                   .tolerated = beyond_ != "fail" || !record.policy.fails(finding),
                                   .replay = replay_command(record, finding)}));
    }
    if (run.decision.status == exit_not_done) print(printable(run.decision.reason) + '\n');
    print(strfmt("{}; report: {}\n", describe(record.report.counts()),
                 printable((record.out / "report.html").string())));
  }

  const Invocation& invocation_;
  const std::atomic<bool>& stop_ = catch_signals();
  bool is_alone_;  // one answer to one problem, whose reports are shown and lie in --out itself
  std::string beyond_ = "show";
};

}  // namespace

int check_command(const Invocation& invocation) {
  const std::vector<std::string>& words = invocation.arguments.words;
  if (words.size() != 2) {
    throw Error("check takes a problem and an answer, or folders of them; see opcert check --help");
  }
  const fs::path& out = invocation.settings.out;
  const fs::path summary = out / "check.json";
  if (is_taken(summary) && content_of(summary).find(check_format_key) == std::string::npos) {
    throw Error(summary.string() + " is not opcert's: move it, or choose another --out");
  }
  const bool is_alone = !fs::is_directory(words[0]) && !fs::is_directory(words[1]);
  const Checker checker(invocation, is_alone);
  const Answers answers = find_answers(words[0], words[1], out);
  std::optional<OutFolder> folder;
  if (!is_alone) folder.emplace(out);

  std::vector<CheckedAnswer> all;
  for (const Answer& answer : answers.list) {
    const CheckedAnswer& checked = all.emplace_back(checker.check(answer));
    if (is_alone) continue;
    const std::string line = describe(checked.decision);
    print(strfmt("[{}/{}] {}: {}\n", all.size(), answers.list.size(), printable(answer.name),
                 line.substr(0, line.find(':'))));
  }

  print('\n' + format_check_table(all) + '\n');
  if (!answers.unanswered.empty()) {
    print(strfmt("no answer for {}\n", counted(std::ssize(answers.unanswered), "problem")));
  }
  Decision decision = decide_all(all);
  if (is_alone && all[0].declared.record) {
    decision.reason = all[0].decision.reason + "; judged " + how_judged(all[0]);
  }
  if (is_alone) folder.emplace(out);
  StagedFile(summary, format_check_json(all, answers.unanswered)).commit();
  const Colour colour = decision.status == exit_passed ? Colour::green : Colour::red;
  print(strfmt("{}\nsummary: {}\n", painted(describe(decision), colour, wants_colour()),
               printable(summary.string())));
  return decision.status;
}

}  // namespace opcert
