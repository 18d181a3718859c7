// sweep and bench: they measure one backend, or two, and report its failures as a run does.
#include <opcert/harness/bench/present.h>
#include <opcert/harness/cli/case_paths.h>
#include <opcert/harness/cli/commands.h>
#include <opcert/harness/cli/config.h>
#include <opcert/harness/cli/out_folder.h>
#include <opcert/harness/cli/signals.h>
#include <opcert/harness/cli/sweep_flags.h>
#include <opcert/harness/cli/terminal.h>
#include <opcert/harness/support/sha256.h>
#include <opcert/harness/support/text.h>
#include <opcert/harness/support/version.h>
#include <opcert/harness/sweep/present.h>
#include <opcert/specs/strfmt.h>

namespace opcert {
namespace {

namespace fs = std::filesystem;
using measure::Presentation;

class Measurement {
 public:
  // `work` says in a few words what is measured.
  Measurement(const Invocation& invocation, const std::string& work)
      : stop_(catch_signals()),
        bar_(invocation.settings.run.seconds),
        ops_are_named_(invocation.arguments.has("ops")) {
    const Settings& settings = invocation.settings;
    RunRecord record{.options = settings.run,
                     .policy = {settings.fail_on},
                     .program = invocation.arguments.program,
                     .out = settings.out,
                     .has_config = !nearest_config().empty(),
                     .command = invocation.arguments.command};
    RunOptions& options = record.options;
    options.work = ReplayWork{};
    options.seed = settings.seed.value_or(0);
    options.stop = &stop_;
    options.on_start = [this](const BackendInfo& info) {
      print("backend " + describe(info) + '\n');
      hashes_[info.file] = sha256_of_file(info.file);
    };
    options.on_progress = [this](const Progress& progress) { bar_.show(progress); };
    records_.push_back(record);
    if (invocation.arguments.has("against")) add_second(invocation.arguments.flags.at("against"));
    if (!settings.known.empty()) load_known(settings.known);
    for (const RunRecord& one : records_) {
      folders_.at(backends.size()).emplace(one.out);
      backends.emplace_back(one.options);
    }

    std::string heading = strfmt("opcert {}: {}, {}", version(), work, describe_work(options));
    if (!invocation.config.empty()) heading += ", with " + printable(invocation.config.string());
    print(heading + '\n');
  }

  // Sorts the failures into findings, and gives the backends as they called themselves.
  std::vector<BackendInfo> finish(const std::vector<std::string>& ops_of_files = {}) {
    std::vector<BackendInfo> infos;
    for (std::size_t side = 0; side < records_.size(); ++side) {
      RunRecord& record = records_[side];
      record.report = backends[side].finish();
      record.report.backend.sha256 = hashes_[record.report.backend.file];
      record.certificate = certify(record.options, record.report);
      RunOptions asked = record.options;
      if (!ops_are_named_) asked.ops = side == 0 ? ops_of_files : std::vector<std::string>();
      record.decision = decide(record.report, asked, record.policy, stop_);
      infos.push_back(record.report.backend);
    }
    backends.clear();
    bar_.clear();
    return infos;
  }

  // The results are shown even if they cannot be saved. Only the first backend decides the status.
  int conclude(const Presentation& presentation) {
    RunRecord& record = records_[0];
    std::string saved;
    std::string problem;
    try {
      if (records_.size() > 1) saved = save_second();
      saved += folders_[0]->write(record, presentation.section, presentation.files);
      saved += strfmt("report: {}\n", printable((record.out / "report.html").string()));
    } catch (const Error& error) {
      problem = error.what();
      record.decision = {exit_not_done, "the results could not be saved"};
    }
    std::vector<std::vector<std::string>> rows = presentation.section.table;
    for (std::vector<std::string>& row : rows) {
      for (std::string& cell : row) cell = printable(cell);
    }
    print('\n' + format_table(rows, presentation.section.align) + '\n');
    for (const std::string& text : presentation.section.paragraphs) print(printable(text) + '\n');
    print(format_summary(record, wants_colour()) + saved);
    if (record.decision.status == exit_not_done) {
      print_error(problem.empty() ? record.decision.reason : problem);
    }
    return record.decision.status;
  }

  std::deque<measure::MeasuredBackend> backends;

 private:
  void add_second(const std::string& backend) {
    if (backend.empty()) throw Error("--against: the value is empty");
    RunRecord second = records_[0];
    second.options.backend = backend;
    second.out /= "against";
    // --import is for whichever of the two are in Python.
    if (is_python(backend) != is_python(records_[0].options.backend)) {
      (is_python(backend) ? records_[0] : second).options.imports.clear();
    }
    // The first backend may have ops of its own.
    second.options.ops.clear();
    records_.push_back(std::move(second));
  }

  void load_known(const fs::path& file) {
    RunRecord& record = records_[0];
    record.policy.known = read_known_file(file);
    for (const KnownEntry& entry : record.policy.known) {
      record.options.known.push_back(entry.failure);
    }
  }

  std::string save_second() {
    RunRecord& second = records_[1];
    const std::string notice = folders_[1]->write(second);
    return notice + strfmt("against {}: {}; report: {}\n", printable(second.report.backend.name),
                           printable(describe(second.decision)),
                           printable((second.out / "report.html").string()));
  }

  const std::atomic<bool>& stop_;
  ProgressBar bar_;
  std::vector<RunRecord> records_;
  std::array<std::optional<OutFolder>, 2>
      folders_;         // the second lies inside the first, and goes first
  bool ops_are_named_;  // those of opcert.toml are for all commands, and need not all be measurable
  std::map<std::string, std::string> hashes_;  // of the backends' files, as they were loaded
};

// A report is replaced whoever wrote it.
void check_not_replaced(const std::vector<fs::path>& inputs, const fs::path& report) {
  for (const fs::path& input : inputs) {
    if (std::error_code ignored; !fs::equivalent(input, report, ignored)) continue;
    throw Error(strfmt("{} would be overwritten by the report: move it, or choose another --out",
                       input.string()));
  }
}

int sweep_into(const Invocation& invocation) {
  sweep::Options options = sweep_options(invocation);
  const fs::path& out = invocation.settings.out;
  check_section_files(out, "sweep", {"sweep.json"});
  options.on_plan = [&out](const std::vector<sweep::Sweep>& plan) {
    check_section_files(out, "sweep", sweep::plot_files(plan));
  };
  const std::string work = options.range ? strfmt("sweeping inputs from {} to {}",
                                                  options.range->first, options.range->second)
                                         : "sweeping every input";
  Measurement measurement(invocation, work);
  const auto sweeps = sweep::run_sweeps(measurement.backends, options);
  return measurement.conclude(sweep::present(measurement.finish(), sweeps));
}

int bench_into(const Invocation& invocation) {
  const Settings& settings = invocation.settings;
  const std::vector<std::string>& words = invocation.arguments.words;
  const std::vector<fs::path> files =
      words.empty() ? std::vector<fs::path>() : find_case_files(words);
  bench::Options options{.seed = settings.seed};
  if (!files.empty()) options.workloads = read_replay(files);
  check_section_files(settings.out, "bench", {"bench.json", "bench.svg", "benchmark.json"});
  check_not_replaced(files, settings.out / "report.json");
  if (invocation.arguments.has("against")) {
    check_not_replaced(files, settings.out / "against/report.json");
  }
  bench::Timer timer;
  Measurement measurement(
      invocation, files.empty() ? "timing the built-in workloads"
                                : "timing the cases of " + counted(std::ssize(files), "file"));
  const bench::Results results = bench::run_bench(measurement.backends, options, timer);
  std::set<std::string> ops;
  for (const Case& test : results.workloads) {
    if (!files.empty()) ops.insert(test.op);
  }
  Presentation presentation = bench::present(
      results.workloads, measurement.finish({ops.begin(), ops.end()}), results.timings);
  presentation.files.push_back({"benchmark.json", timer.report()});
  return measurement.conclude(presentation);
}

}  // namespace

int sweep_command(const Invocation& invocation) {
  return with_failure_reported(invocation, invocation.settings.out,
                               [&] { return sweep_into(invocation); });
}

int bench_command(const Invocation& invocation) {
  return with_failure_reported(invocation, invocation.settings.out,
                               [&] { return bench_into(invocation); });
}

}  // namespace opcert
