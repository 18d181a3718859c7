#include <opcert/harness/gtest/suite.h>

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/execution/plugin_loading.h>
#include <opcert/harness/memory/device.h>
#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/support/clock.h>
#include <opcert/harness/support/float_mode.h>
#include <opcert/harness/support/text.h>
#include <opcert/harness/triage/grouping.h>
#include <opcert/harness/workers/session.h>
#include <opcert/specs/files/case_file.h>
#include <opcert/specs/strfmt.h>

#include <ctime>
#include <fstream>

namespace opcert {
namespace {

using CaseAt = std::function<std::optional<Case>(std::int64_t)>;

constexpr std::size_t batch_size = 64;
constexpr double shrink_seconds = 5;
constexpr double triage_seconds = 8;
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

bool lacks_gpu(std::string_view why_not) {
  try {
    Device::cuda();
    return false;
  } catch (const Error& error) {
    return why_not.ends_with(error.what());
  }
}

Finding as_it_came(const OpSpec& op, Case test, Outcome outcome, std::string remark) {
  std::vector<std::string> names = operand_names(op, test);
  return {.smallest = std::move(test),
          .outcome = std::move(outcome),
          .diagnosis = {.text = std::move(remark)},
          .operand_names = std::move(names)};
}

void count(const Outcome& outcome, SuiteResult& result) {
  ++(outcome.passed() ? result.passed : outcome.failed() ? result.failed : result.not_run);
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
        if (has_all || executor_->domain(op.spec)) names.push_back(op.spec.name);
      }
    } catch (const Error&) {
      return {};  // the one test that there then is says why
    }
    return names;
  }

  SuiteResult attempt(const std::function<void(SuiteResult&)>& action) {
    SuiteResult result;
    try {
      load();
      action(result);
      if (result.passed + result.failed == 0) {
        throw Error(result.not_run == 0 ? "no case ran: the domain has none"
                                        : "no case ran: " + why_not_run_);
      }
    } catch (const Error& error) {
      if (!executor_ && lacks_gpu(error.what())) return {.skipped = error.what()};
      result.failures.emplace_back(error.what());
    }
    return result;
  }

  std::pair<const OpSpec&, Domain> find(const std::string& name) const {
    if (name == no_op && catalogue_.find(name) == nullptr) {
      throw Error("the backend supports no op");
    }
    const OpSpec& op = catalogue_.at(name).spec;
    const std::optional<Domain> domain = executor_->domain(op);
    if (!domain) throw Error(strfmt("the backend has no {}", name));
    return {op, domain->within(options.dtypes)};
  }

  void run(const std::string& name, std::int64_t size, const CaseAt& at, const std::string& label,
           SuiteResult& result) {
    const auto [op, domain] = find(name);
    detail::Grouping grouping;
    std::vector<Case> batch;
    std::vector<Finding> findings;
    try {
      for (std::int64_t index = 0; index < size;) {
        batch.clear();
        for (; index < size && batch.size() < batch_size; ++index) {
          if (std::optional<Case> test = at(index)) batch.push_back(std::move(*test));
        }
        run_batch(op, batch, grouping, result);
        while (const auto observed = grouping.take([](const auto&) { return true; })) {
          grouping.conclude(*observed, study(op, domain, observed->failure));
        }
      }
    } catch (const DeviceLost& lost) {
      findings = suspects(op, lost);
      ++result.failed;
    }
    for (Finding& finding : std::move(grouping).findings()) findings.push_back(std::move(finding));
    for (std::size_t i = 0; i < findings.size(); ++i) {
      show(findings[i], save(findings[i], strfmt("{}{}-{}.json", label, name, i + 1)), result);
    }
  }

  void replay(const std::filesystem::path& file, SuiteResult& result) {
    for (const Case& test : read_case_file(file)) {
      const OpSpec& op = catalogue_.at(test.op).spec;
      validate_indices(op, test);
      Outcome outcome;
      try {
        outcome = std::move(execute({&test, 1}).front());
      } catch (const DeviceLost& lost) {
        outcome = lost.outcome;
      }
      count(outcome, result);
      if (outcome.failed()) show(as_it_came(op, test, outcome, test.name), "", result);
    }
  }

  const SuiteOptions options;

 private:
  void load() {
    if (executor_) return;
    Catalogue catalogue = Catalogue::builtin();
    Backend backend = start(source_, catalogue);
    catalogue_ = std::move(catalogue);
    executor_.emplace(catalogue_, std::move(backend), ExecutorOptions{options.accuracy});
  }

  std::vector<Outcome> execute(std::span<const Case> cases) {
    if (!lost_cases_.empty()) throw Error("an earlier fault has left the device unusable");
    try {
      std::vector<Outcome> outcomes = executor_->run(cases);
      for (const Outcome& outcome : outcomes) {
        if (!outcome.passed() && !outcome.failed()) why_not_run_ = outcome.message;
      }
      return outcomes;
    } catch (const DeviceLost& lost) {
      const std::int64_t first = std::clamp<std::int64_t>(lost.first, 0, std::ssize(cases) - 1);
      const std::int64_t end = std::clamp(first + lost.count, first + 1, std::ssize(cases));
      lost_cases_.assign(cases.begin() + first, cases.begin() + end);
      throw;
    }
  }

  void run_batch(const OpSpec& op, std::vector<Case>& batch, detail::Grouping& grouping,
                 SuiteResult& result) {
    std::vector<Outcome> outcomes = execute(batch);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      count(outcomes[i], result);
      if (!outcomes[i].failed()) continue;
      if (const int call = outcomes[i].earlier_call; call >= 0) {
        batch[i] = up_to(batch[i], call);
      }
      grouping.add({.failure = {.index = result.passed + result.failed,
                                .test = batch[i],
                                .outcome = std::move(outcomes[i]),
                                .traits = traits_of(op, batch[i]),
                                .operand_names = operand_names(op, batch[i])}});
    }
  }

  Finding study(const OpSpec& op, const Domain& domain, const detail::Failure& failure) {
    // In CPU time, so that a busy machine shrinks as far, unless the kernel mostly waits.
    const auto after = [began = Clock::now(), ticks = std::clock()](double seconds) {
      return [=] {
        return static_cast<double>(std::clock() - ticks) > seconds * CLOCKS_PER_SEC ||
               seconds_since(began) > 10 * seconds;
      };
    };
    const auto probe = [&](const Case& test) -> Outcome {
      try {
        return std::move(execute({&test, 1}).front());
      } catch (const Error& error) {
        // The user never asked for this case, so it must not end the test.
        return {.status = Status::not_run, .message = error.what()};
      }
    };
    Triage found = triage(op, domain, failure.test, failure.outcome, {},
                          {probe, nullptr, after(shrink_seconds), after(triage_seconds)});
    Finding finding = as_it_came(op, std::move(found.smallest), std::move(found.outcome), "");
    finding.diagnosis = std::move(found.diagnosis);
    finding.reproduced = found.reproduced;
    return finding;
  }

  // The last of them, with the others as its earlier calls, so that a replay has the fault.
  std::vector<Finding> suspects(const OpSpec& op, const DeviceLost& lost) const {
    std::vector<Case> calls;
    for (Case test : lost_cases_) {
      for (Case& earlier : std::exchange(test.before, {})) calls.push_back(std::move(earlier));
      calls.push_back(std::move(test));
    }
    Case last = std::move(calls.back());
    calls.pop_back();
    last.before = std::move(calls);
    return {as_it_came(op, std::move(last), lost.outcome,
                       "not shrunk: the device is lost to this process; `opcert replay` can")};
  }

  // The last line of the finding's text.
  std::string save(const Finding& finding, const std::string& file_name) const {
    if (options.findings.empty()) return "";
    std::error_code ignored;  // it shows when the file is written
    std::filesystem::create_directories(options.findings, ignored);
    const std::filesystem::path file = options.findings / file_name;
    std::ofstream stream(file);
    stream << format_cases({&finding.smallest, 1}) << std::flush;
    const std::string shown = shell_quote(std::filesystem::absolute(file, ignored).string());
    return (stream ? "saved as " : "could not be saved as ") + shown;
  }

  void show(const Finding& finding, std::string last_line, SuiteResult& result) const {
    const bool tolerated = severity(finding.outcome.kind) > options.fail_on;
    (tolerated ? result.warnings : result.failures)
        .push_back(
            format_finding(finding, {.tolerated = tolerated, .replay = std::move(last_line)}));
  }

  BackendSource source_;
  Catalogue catalogue_ = Catalogue::builtin();
  std::optional<Executor> executor_;
  std::vector<Case> lost_cases_;  // one of which cost the device
  std::string why_not_run_;
};

Suite::Suite(BackendSource backend, SuiteOptions options)
    : impl_(std::make_shared<Impl>(std::move(backend), std::move(options))) {}

std::vector<std::string> Suite::ops() const {
  std::vector<std::string> names = impl_->ops();
  if (names.empty()) names.emplace_back(no_op);
  return names;
}

SuiteResult Suite::conform(const std::string& op, const std::string& label) const {
  return impl_->attempt([&](SuiteResult& result) {
    const detail::OwnFloatMode mode;
    const auto [spec, domain] = impl_->find(op);
    const Plan plan(spec, domain, impl_->options.profile);
    const CaseAt at = [&](std::int64_t index) { return plan.at(index); };
    impl_->run(op, plan.size(), at, label, result);
  });
}

SuiteResult Suite::fuzz(const std::string& op, std::uint64_t seed, const std::string& label) const {
  return impl_->attempt([&](SuiteResult& result) {
    const detail::OwnFloatMode mode;
    const auto [spec, domain] = impl_->find(op);
    const Fuzzer fuzzer(spec, domain, seed);
    const CaseAt at = [&](std::int64_t index) { return fuzzer.at(index); };
    impl_->run(op, impl_->options.fuzz_cases, at, label, result);
  });
}

SuiteResult Suite::replay(const std::filesystem::path& case_file) const {
  return impl_->attempt([&](SuiteResult& result) {
    const detail::OwnFloatMode mode;
    impl_->replay(case_file, result);
  });
}

}  // namespace opcert
