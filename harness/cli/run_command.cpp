// run, fuzz and replay: they differ only in where their cases come from.
#include <opcert/harness/cli/backend_files.h>
#include <opcert/harness/cli/case_paths.h>
#include <opcert/harness/cli/commands.h>
#include <opcert/harness/cli/config.h>
#include <opcert/harness/cli/journalling.h>
#include <opcert/harness/cli/out_folder.h>
#include <opcert/harness/cli/signals.h>
#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/device/machine.h>
#include <opcert/harness/policy/toml_file.h>
#include <opcert/harness/report/files/findings_dir.h>
#include <opcert/harness/run/runner.h>
#include <opcert/harness/support/entropy.h>
#include <opcert/harness/support/staged_file.h>
#include <opcert/harness/support/text.h>
#include <opcert/harness/support/version.h>
#include <opcert/specs/strfmt.h>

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
  options.gradients = invocation.arguments.has("grad");
  if (options.gradients && !is_python(options.backend)) {
    throw Error("--grad is for the backends torch:DEVICE and python:FILE");
  }
  if (invocation.arguments.has("case")) {
    options.work = chosen_cases(invocation);
  } else if (invocation.arguments.command == "run" || invocation.arguments.command == "check") {
    options.work = settings.plan;
  } else if (invocation.arguments.command == "fuzz") {
    options.work = settings.fuzz;
    // 32 bits are few enough to type, and to survive a JSON reader that knows only doubles.
    if (!settings.seed) options.seed = fresh_bits();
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
  const std::vector<KnownEntry> drafts = draft_known(record.report, record.options);
  entries.insert(entries.end(), drafts.begin(), drafts.end());
  const int added = extend_known_file(file, entries, /*commit=*/true);
  std::string text =
      strfmt("added {} to {}\n", counted(added, "known failure"), printable(file.string()));
  const auto is_undiagnosed = [](const Finding& finding) { return !finding.diagnosis.finished; };
  if (const auto rest = std::ranges::count_if(record.report.findings, is_undiagnosed); rest > 0) {
    text += strfmt("no entry for {} without a diagnosis, since it would hide other faults\n",
                   counted(rest, "finding"));
  }
  return text;
}

Report run_with_progress(RunOptions options, const std::atomic<bool>& stop,
                         detail::Journal* journal, bool resume, Talk talk) {
  ProgressBar bar(options.seconds);
  BackendInfo hashed;
  options.stop = &stop;
  options.journal = journal;
  options.on_start = [&](const BackendInfo& backend) {
    bar.clear();
    if (talk == Talk::all) print(strfmt("backend {}\n", describe(backend)));
    hash_files_of(hashed = backend, options);
    if (journal != nullptr) open_journal(*journal, options, hashed, resume);
  };
  options.on_progress = [&](const Progress& progress) { bar.show(progress); };
  Report report = run(options);
  report.backend.sha256 = hashed.sha256;
  report.backend.code_digest = hashed.code_digest;
  report.backend.library_hashes = hashed.library_hashes;
  const std::chrono::year_month_day today(
      std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now()));
  report.processor = detail::processor_name();
  report.date = strfmt("{}-{:02}-{:02}", static_cast<int>(today.year()),
                       static_cast<unsigned>(today.month()), static_cast<unsigned>(today.day()));
  return report;
}

RunRecord run_into(const Invocation& invocation, fs::path& out, Talk talk) {
  const Arguments& arguments = invocation.arguments;
  const Settings& settings = invocation.settings;
  // Looking into one finding of a report should not cost that report.
  const auto look_into_it_if = [&](bool is_part) {
    if (is_part && !arguments.has("out")) out = settings.out / "replay";
  };
  std::vector<fs::path> case_files(arguments.words.begin(), arguments.words.end());
  look_into_it_if(arguments.has("case") ? fs::exists(out / "report.json")
                                        : any_inside(case_files, out));
  if (arguments.command == "replay") case_files = find_case_files(arguments.words);
  look_into_it_if(any_inside(case_files, settings.out));
  const fs::path draft = draft_file(invocation);

  RunRecord record{.options = options_for(invocation, case_files),
                   .policy = {settings.fail_on, load_known(settings.known, draft)},
                   .program = arguments.program,
                   .out = out,
                   .has_config = !nearest_config().empty()};
  // One file serves both runs of an answer, each of which has one op.
  std::erase_if(record.policy.known, [&](const KnownEntry& entry) {
    const std::string& backend = record.options.backend;
    return is_answer(backend) &&
           backend.starts_with("answer-beyond:") != (entry.failure.op == "beyond");
  });
  for (const KnownEntry& entry : record.policy.known) record.options.known.push_back(entry.failure);
  const std::atomic<bool>& stop = catch_signals();
  const OutFolder folder(out);
  if (arguments.command != "replay" && !arguments.has("case")) {
    record.options.saved = FindingsDir(out).saved_for(record.options);
  }
  if (!draft.empty()) extend_known_file(draft, {}, /*commit=*/false);

  std::string heading = strfmt("opcert {}: {}", version(), describe_work(record.options));
  if (!invocation.config.empty()) heading += ", with " + printable(invocation.config.string());
  if (talk == Talk::all) print(heading + '\n');

  detail::Journal journal(record.out / journal_name);
  const bool journals = arguments.command == "run" && !arguments.has("case");
  record.report = run_with_progress(record.options, stop, journals ? &journal : nullptr,
                                    arguments.has("resume"), talk);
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
    saved = folder.write(record);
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
  if (talk == Talk::none) return record;
  print(format_summary(record, wants_colour()) + saved);
  if (record.decision.status == exit_not_done) {
    print_error(problem.empty() ? record.decision.reason : problem);
  }
  return record;
}

}  // namespace

RunRecord recorded_run(const Invocation& invocation, Talk talk) {
  fs::path out = invocation.settings.out;
  RunRecord record;
  with_failure_reported(invocation, out, [&] {
    record = run_into(invocation, out, talk);
    return record.decision.status;
  });
  return record;
}

int run_command(const Invocation& invocation) {
  return recorded_run(invocation, Talk::all).decision.status;
}

}  // namespace opcert
