#include <opcert/harness/gtest/suite.h>

#include <opcert/harness/execution/plugin_loading.h>
#include <opcert/harness/policy/decision.h>
#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/run/runner.h>
#include <opcert/harness/support/entropy.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/files/case_file.h>
#include <opcert/specs/files/read_file.h>
#include <opcert/specs/strfmt.h>

#include <fstream>

namespace opcert {
namespace {

constexpr const char* no_op = "backend";

Backend start(const BackendSource& source, Catalogue& catalogue) {
  if (const auto* plugin = std::get_if<Plugin>(&source)) {
    add_custom_ops(catalogue, plugin->custom_ops());
    return Backend(plugin->table());
  }
  if (const auto* table = std::get_if<const opcert_backend*>(&source)) return Backend(*table);
  Backend backend = Backend::load(std::get<std::string>(source));
  add_custom_ops_of(catalogue, std::get<std::string>(source));
  return backend;
}

// The last line of the finding's text. A file of an earlier run with another case stays.
std::string save(const Finding& finding, const std::filesystem::path& folder,
                 const std::string& label) {
  if (folder.empty()) return "";
  std::error_code ignored;  // it shows when the file is written
  std::filesystem::create_directories(folder, ignored);
  const std::string text = format_cases({&finding.smallest, 1});
  std::filesystem::path file;
  for (int number = 1;; ++number) {
    file = folder / strfmt("{}{}-{}.json", label, finding.smallest.op, number);
    if (!std::filesystem::exists(file, ignored)) break;
    const bool same_size = std::filesystem::file_size(file, ignored) == text.size();
    if (same_size && read_file(file, std::ssize(text)) == text) break;
  }
  std::ofstream stream(file);
  stream << text << std::flush;
  const std::string shown = shell_quote(std::filesystem::absolute(file, ignored).string());
  return (stream ? "saved as " : "could not be saved as ") + shown;
}

std::string unsupported_text(const Report& report) {
  std::string text = strfmt("unsupported cases: {}", report.counts().unsupported);
  for (const auto& [name, op] : report.ops) {
    for (const auto& [reason, count] : op.skipped)
      text += strfmt("\n  {}, {}: {}", name, count, reason);
  }
  return text;
}

}  // namespace

class Suite::Impl {
 public:
  Impl(BackendSource source, SuiteOptions given)
      : options(std::move(given)), source_(std::move(source)) {}

  std::vector<std::string> ops() {
    if (!options.ops.empty()) return options.ops;
    // These are known without a GPU, so that tests listed where they are built can run elsewhere.
    if (const auto* plugin = std::get_if<Plugin>(&source_)) return plugin->op_names();
    const auto* name = std::get_if<std::string>(&source_);
    const bool has_all = name != nullptr && *name == "cuda";
    std::vector<std::string> names;
    try {
      if (!has_all) load();
      for (const Op& op : catalogue_.ops()) {
        if (has_all || backend_->domain(op.spec.name)) names.push_back(op.spec.name);
      }
    } catch (const Error&) {
      return {};  // the one test that there then is says why
    }
    return names;
  }

  // `choose` says which cases. With a label, findings are saved under it.
  SuiteResult run(const std::function<void(RunOptions&)>& choose,
                  const std::optional<std::string>& label) {
    SuiteResult result;
    try {
      load();
      if (lost_) throw Error("an earlier fault has left the device unusable");
      RunOptions wanted{
          .dtypes = options.dtypes, .accuracy = options.accuracy, .seconds = options.seconds};
      choose(wanted);
      if (wanted.ops == std::vector<std::string>{no_op} && catalogue_.find(no_op) == nullptr) {
        throw Error("the backend supports no op");
      }
      Policy policy{options.fail_on};
      if (!options.known.empty()) policy.known = read_known_file(options.known);
      for (const KnownEntry& entry : policy.known) wanted.known.push_back(entry.failure);
      const Report report = run_in_process(wanted, {*backend_, catalogue_});
      lost_ = !report.complete && !report.out_of_time;
      describe(report, decide(report, wanted, policy, false), policy, label, result);
    } catch (const NoDevice& error) {
      result.skipped = error.what();
    } catch (const Error& error) {
      result.failures.emplace_back(error.what());
    }
    return result;
  }

  const SuiteOptions options;

 private:
  void load() {
    if (backend_) return;
    Catalogue catalogue = Catalogue::builtin();
    backend_ = start(source_, catalogue);
    catalogue_ = std::move(catalogue);
  }

  void describe(const Report& report, const Decision& decision, const Policy& policy,
                const std::optional<std::string>& label, SuiteResult& result) const {
    const Counts counts = report.counts();
    result = {counts.passed, counts.failed, counts.known, counts.unsupported + counts.not_run};
    for (const Finding& finding : report.findings) {
      const bool fails = policy.fails(finding);
      const std::string last_line =
          label ? save(finding, options.findings, *label) : finding.first_case;
      (fails ? result.failures : result.warnings)
          .push_back(format_finding(finding, {.tolerated = !fails, .replay = last_line}));
    }
    if (options.fail_on_unsupported && counts.unsupported > 0) {
      result.failures.push_back(unsupported_text(report));
    }
    for (const KnownFailure& entry : decision.stale) {
      result.failures.push_back(entry.place + ": this known failure no longer fails; remove it");
    }
    if (decision.status != exit_passed && result.failures.empty()) {
      result.failures.push_back(decision.reason);
    } else if (!report.complete) {
      result.warnings.push_back("incomplete: " + report.incomplete_reason + '\n');
    }
  }

  BackendSource source_;
  Catalogue catalogue_ = Catalogue::builtin();
  std::optional<Backend> backend_;
  bool lost_ = false;
};

Suite::Suite(BackendSource backend, SuiteOptions options)
    : impl_(std::make_shared<Impl>(std::move(backend), std::move(options))) {}

std::vector<std::string> Suite::ops() const {
  std::vector<std::string> names = impl_->ops();
  if (names.empty()) names.emplace_back(no_op);
  return names;
}

SuiteResult Suite::conform(const std::string& op, const std::string& label) const {
  const auto choose = [&](RunOptions& run) {
    run.work = PlanWork{impl_->options.profile};
    run.ops = {op};
  };
  return impl_->run(choose, label);
}

SuiteResult Suite::fuzz(const std::string& op, std::uint64_t seed, const std::string& label) const {
  const auto choose = [&](RunOptions& run) {
    run.work = FuzzWork{impl_->options.fuzz_cases};
    run.ops = {op};
    run.seed = seed;
  };
  return impl_->run(choose, label);
}

SuiteResult Suite::replay(const std::filesystem::path& case_file) const {
  const auto choose = [&](RunOptions& run) {
    run.work = ReplayWork{read_case_file(case_file)};
    run.dtypes = known_dtypes;
  };
  return impl_->run(choose, std::nullopt);
}

int detail::fuzz_seed(int drawn, int given) {
  // The range that GoogleTest's flag takes.
  constexpr unsigned most_seed = 99999;
  if (drawn != 0 || given != 0) return drawn != 0 ? drawn : given;
  return static_cast<int>(1 + fresh_bits() % most_seed);
}

}  // namespace opcert
