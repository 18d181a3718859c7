#include <opcert/harness/python/fused_run.h>

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/python/fused.h>
#include <opcert/harness/run/runner.h>
#include <opcert/harness/support/clock.h>
#include <opcert/specs/random.h>
#include <opcert/specs/traits/traits.h>

#include <algorithm>
#include <numeric>

namespace opcert::python {
namespace {

// A statistical failure has to come on so many draws in a row.
constexpr int draws_to_fail = 3;
// Of a time limit: when random data gives way to the rest of the plan.
constexpr double random_share_of_time = 0.6;

class FusedRun {
 public:
  FusedRun(const opcert_py_fused& fused, const Backend& backend, const RunOptions& options)
      : fused_(fused),
        backend_(backend),
        options_(options),
        name_(options.ops.at(0)),
        op_(name_, fused) {}

  Report run() {
    replay(examples(), true);
    if (has_ended()) return std::move(report_);
    auto [singles, others] = op_.planned(backend_.domain(name_).value_or(Domain{}),
                                         std::get<PlanWork>(options_.work).profile, options_.seed);
    const std::int64_t needed = std::ssize(singles);
    report_.ops[name_].cut_early = replay(std::move(singles)) < needed && report_.out_of_time;
    if (has_ended()) return std::move(report_);
    // The plan's findings are shrunk and diagnosed, so they say more of a fault that both show.
    std::optional<Finding> statistical = try_random_data();
    if (!has_ended()) replay(std::move(others));
    if (statistical) report_.findings.push_back(std::move(*statistical));
    return std::move(report_);
  }

 private:
  Catalogue catalogue(Data data) const {
    Catalogue ops;
    ops.add(op_.op(data));
    return ops;
  }

  bool has_ended() const {
    return std::ranges::any_of(report_.findings, [&](const Finding& finding) {
      const Severity gravity = severity(finding.outcome.kind);
      return gravity <= options_.first_fault && gravity != Severity::pedantic;
    });
  }

  std::vector<Case> examples() const {
    std::vector<Case> cases;
    std::optional<Case> test;
    for (int index = 0; op_.sample(Data::any, index, 0, test); ++index) {
      if (test) cases.push_back(std::move(*test));
    }
    return cases;
  }

  // Gives how many cases it got to.
  std::int64_t replay(std::vector<Case> cases, bool whatever_the_time = false) {
    if (cases.empty()) return 0;
    RunOptions options = options_;
    options.work = ReplayWork{std::move(cases)};
    if (options.seconds) options.seconds = std::max(*options.seconds - seconds_since(began_), 1e-3);
    if (whatever_the_time) options.seconds.reset();
    Report part = run_in_process(std::move(options), {backend_, catalogue(Data::any)});
    std::ranges::move(part.findings, std::back_inserter(report_.findings));
    report_.ops[name_].add(part.ops[name_]);
    if (!part.complete && (report_.complete || report_.out_of_time)) {
      report_.complete = false;
      report_.out_of_time = part.out_of_time;
      report_.incomplete_reason = part.incomplete_reason;
    }
    return part.counts().total() - part.counts().not_run;
  }

  static Outcome run_one(Executor& executor, const Case& test) {
    try {
      return executor.run(test);
    } catch (const DeviceLost& lost) {
      return lost.outcome;
    }
  }

  std::optional<Finding> try_random_data() {
    const Catalogue ops = catalogue(Data::random);
    const OpSpec& spec = ops.at(name_).spec;
    Executor executor(ops, backend_, {.accuracy = options_.accuracy});
    Counts& counts = report_.ops[name_].counts;
    std::optional<Finding> found;
    std::optional<Case> test;
    for (int index = 0; op_.sample(Data::random, index, 0, test); ++index) {
      if (!test) continue;
      Outcome outcome = run_one(executor, *test);
      for (int attempt = 1; attempt < draws_to_fail && outcome.is_statistical; ++attempt) {
        op_.sample(Data::random, index, attempt, test);
        if (!test) break;
        const Kind before = outcome.kind;
        outcome = run_one(executor, *test);
        if (outcome.is_statistical) outcome.kind = std::max(outcome.kind, before);
      }
      if (!test) continue;
      counts.passed += outcome.passed() ? 1 : 0;
      counts.unsupported += outcome.status == Status::unsupported ? 1 : 0;
      if (outcome.failed() && is_known(spec, *test, outcome.kind)) {
        ++counts.known;
      } else if (outcome.failed() && (!found || outcome.kind < found->outcome.kind)) {
        found = finding_of(spec, *test, std::move(outcome));
        if (severity(found->outcome.kind) != Severity::pedantic) break;
      }
      if (options_.seconds && seconds_since(began_) > random_share_of_time * *options_.seconds)
        break;
    }
    // Any other failure does not rest on the data being random, and can be shrunk.
    if (found && !found->outcome.is_statistical) replay({found->smallest}, true);
    return found;
  }

  bool is_known(const OpSpec& spec, const Case& test, Kind kind) const {
    return std::ranges::any_of(options_.known, [&](const KnownFailure& known) {
      return known.matches(name_, kind, traits_of(spec, test));
    });
  }

  static Finding finding_of(const OpSpec& spec, const Case& test, Outcome outcome) {
    const std::string text = outcome.is_statistical ? "fails on three draws of random data" : "";
    const Kind kind = outcome.kind;
    return {.smallest = test,
            .outcome = std::move(outcome),
            .diagnosis = {.text = text, .finished = false},
            .first_case = test.name,
            .operand_names = operand_names(spec, test),
            .case_kinds = {kind}};
  }

  const opcert_py_fused& fused_;
  const Backend& backend_;
  const RunOptions& options_;
  const std::string& name_;
  FusedOp op_;
  const Clock::time_point began_ = Clock::now();
  Report report_;
};

}  // namespace

Report run_fused(const opcert_py_fused& fused, const Backend& backend, const RunOptions& options) {
  return FusedRun(fused, backend, options).run();
}

}  // namespace opcert::python
