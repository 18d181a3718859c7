// run, fuzz and replay: they differ only in where their cases come from.
#include <opcert/harness/cli/case_paths.h>
#include <opcert/harness/cli/commands.h>
#include <opcert/harness/cli/journalling.h>
#include <opcert/harness/cli/signals.h>
#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/policy/toml_file.h>
#include <opcert/harness/report/files/out_dir.h>
#include <opcert/harness/run/runner.h>
#include <opcert/harness/support/sha256.h>
#include <opcert/harness/support/staged_file.h>
#include <opcert/harness/support/text.h>
#include <opcert/harness/support/version.h>
#include <opcert/specs/strfmt.h>

#include <random>

namespace opcert {
namespace {

namespace fs = std::filesystem;

constexpr double default_fuzz_seconds = 60;
// If the report of a longer run cannot be written, its journal stays for --resume.
constexpr double long_run_seconds = 60;

PlanWork chosen_cases(const Invocation& invocation) {
  for (const char* flag : {"ops", "dtypes", "shard", "resume"}) {
    if (invocation.arguments.has(flag)) throw Error(strfmt("--case cannot go with --{}", flag));
  }
  // An address means the same case in every profile that has it.
  return {.profile = Profile::full, .addresses = invocation.settings.plan.addresses};
}

RunOptions options_for(const Invocation& invocation, std::span<const fs::path> case_files) {
  const Settings& settings = invocation.settings;
  RunOptions options = settings.run;
  options.seed = settings.seed.value_or(suite_seed);
  if (invocation.arguments.has("case")) {
    options.work = chosen_cases(invocation);
  } else if (invocation.arguments.command == "run") {
    options.work = settings.plan;
  } else if (invocation.arguments.command == "fuzz") {
    options.work = settings.fuzz;
    // 32 bits are few enough to type, and to survive a JSON reader that knows only doubles.
    if (!settings.seed) options.seed = std::random_device{}();
    if (!settings.fuzz.cases && !options.seconds) options.seconds = default_fuzz_seconds;
  } else {
    options.work = read_replay(case_files);
  }
  return options;
}

// The file of --write-known; empty without that flag.
fs::path draft_file(const Invocation& invocation) {
  if (!invocation.arguments.has("write-known")) return {};
  const std::string& given = invocation.arguments.flags.at("write-known");
  if (!given.empty()) return given;
  return invocation.settings.known.empty() ? "known.toml" : invocation.settings.known;
}

std::string text_if_present(const fs::path& file) {
  return fs::exists(file) ? read_toml_text(file) : "";
}

std::vector<KnownEntry> load_known(const fs::path& file, const fs::path& draft) {
  if (file.empty()) return {};
  return parse_known(file == draft ? text_if_present(file) : read_toml_text(file), file.string());
}

// Adds the entries, and returns how many were new. Without `commit`, only sees that it could.
int extend_known_file(const fs::path& file, std::span<const KnownEntry> entries, bool commit) {
  // The ranks of a cluster run add to one file.
  const FolderLock lock(file.parent_path());
  const ExtendedKnown extended = extend_known(text_if_present(file), file.string(), entries);
  StagedFile staged(fs::is_symlink(file) ? fs::weakly_canonical(file) : file, extended.toml);
  if (commit) staged.commit();
  return extended.added;
}

// With the entries that the run was given, so that the file alone makes the same run pass.
std::string write_known(const RunRecord& record, const fs::path& file) {
  std::vector<KnownEntry> entries = record.policy.known;
  for (const KnownEntry& entry : draft_known(record.report, record.options)) {
    entries.push_back(entry);
  }
  const int added = extend_known_file(file, entries, /*commit=*/true);
  return strfmt("added {} to {}\n", counted(added, "known failure"), printable(file.string()));
}

Report run_with_progress(RunOptions options, const std::atomic<bool>& stop,
                         detail::Journal* journal, bool resume) {
  ProgressBar bar(options.seconds);
  std::string sha256;
  options.stop = &stop;
  options.journal = journal;
  options.on_start = [&](BackendInfo backend) {
    bar.clear();
    print(strfmt("backend {}\n", describe(backend)));
    // Now, since the file may be built anew before the run ends.
    sha256 = backend.sha256 = sha256_of_file(backend.file);
    if (journal != nullptr) open_journal(*journal, options, backend, resume);
  };
  options.on_progress = [&](const Progress& progress) { bar.show(progress); };
  Report report = run(options);
  report.backend.sha256 = sha256;
  return report;
}

}  // namespace

int run_command(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const Settings& settings = invocation.settings;
  std::vector<fs::path> case_files;
  if (arguments.command == "replay") case_files = find_case_files(arguments.words);
  const fs::path draft = draft_file(invocation);

  RunRecord record{.options = options_for(invocation, case_files),
                   .policy = {settings.fail_on, load_known(settings.known, draft)},
                   .program = arguments.program,
                   .out = settings.out,
                   .has_config = fs::exists(default_config)};
  for (const KnownEntry& entry : record.policy.known) record.options.known.push_back(entry.failure);
  // Looking into one finding of a report should not cost that report.
  const bool looks_into = arguments.has("case") ? fs::exists(record.out / "report.json")
                                                : any_inside(case_files, record.out);
  if (!arguments.has("out") && looks_into) record.out /= "replay";
  const bool replays_findings = any_inside(case_files, record.out / "findings");

  const std::atomic<bool>& stop = catch_signals();
  check_out_dir(record.out);
  if (!draft.empty()) extend_known_file(draft, {}, /*commit=*/false);

  std::string heading = strfmt("opcert {}: {}", version(), describe_work(record.options));
  if (!invocation.config.empty()) heading += ", with " + printable(invocation.config.string());
  print(heading + '\n');

  detail::Journal journal(record.out / journal_name);
  const bool journals = arguments.command == "run" && !arguments.has("case");
  record.report = run_with_progress(record.options, stop, journals ? &journal : nullptr,
                                    arguments.has("resume"));
  const bool interrupted = stop;
  if (interrupted && record.report.complete) {
    record.report.complete = false;
    record.report.incomplete_reason = "interrupted";
  }
  record.decision = decide(record.report, record.options, record.policy, interrupted);
  record.certificate = certify(record.options, record.report);

  // The findings are shown even if they cannot be saved.
  std::string saved;
  std::string problem;
  try {
    saved =
        write_out_dir(record, replays_findings ? EarlierFindings::keep : EarlierFindings::remove);
    saved += strfmt("report: {}\n", printable((record.out / "report.html").string()));
    if (!draft.empty()) saved += write_known(record, draft);
  } catch (const Error& error) {
    problem = error.what();
    record.decision.status = exit_not_done;
    record.decision.reason = "the results could not be saved";
  }
  const bool cut_short = !record.report.complete && (interrupted || record.options.seconds);
  const bool worth_saving = !problem.empty() && record.report.seconds > long_run_seconds;
  if (!cut_short && !worth_saving) journal.remove();
  print(format_summary(record, wants_colour()) + saved);
  if (record.decision.status == exit_not_done) {
    print_error(problem.empty() ? record.decision.reason : problem);
  }
  return record.decision.status;
}

}  // namespace opcert
