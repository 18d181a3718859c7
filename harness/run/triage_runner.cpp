#include <opcert/harness/run/triage_runner.h>

#include <opcert/harness/support/clock.h>

#include <algorithm>
#include <map>

namespace opcert::detail {
namespace {

using workers::Death;
using workers::Reply;

// A stage of triage gets its usual time. If that was too little for `probes` of them, as with a
// slow backend or a restart per probe, it goes on, but never past `most`. Compiling does not count
// for those, or a finding would depend on the cache.
struct Allowance {
  double usual;
  std::int64_t probes;
  double most;
  double most_with_compiling = 0;

  bool spent(double all_seconds, double compiling, std::int64_t probed) const {
    const double seconds = all_seconds - compiling;
    return all_seconds > most_with_compiling || seconds > most ||
           (seconds > usual && probed >= probes);
  }
};

class Budget {
 public:
  Budget(const TriageLimits& limits, const workers::Worker& worker) : worker_(worker) {
    constexpr double large_factor = 6;
    constexpr double compiling_factor = 8;
    // To allow a case more time than usual says that the backend, or the machine, is slow.
    const double slowness = std::max(limits.timeout / TriageLimits().timeout, 1.0);
    for (Allowance* stage : {&shrinking_, &diagnosing_}) {
      stage->usual *= slowness;
      stage->most *= slowness;
      if (limits.large) stage->most *= large_factor;
      stage->most_with_compiling = compiling_factor * stage->most;
      if (limits.seconds_left) {
        stage->most_with_compiling =
            std::min(stage->most_with_compiling, 0.4 * *limits.seconds_left);
      }
    }
  }

  workers::Answer answer(Outcome outcome) {
    ++probed_;
    if (!shrunk_ && has_spent(shrinking_)) {
      shrunk_ = true;
      began_ = Clock::now();
      paused_before_ = worker_.paused_seconds();
      probed_ = 0;
    }
    return {std::move(outcome), shrunk_, shrunk_ && has_spent(diagnosing_)};
  }

 private:
  bool has_spent(const Allowance& stage) const {
    return stage.spent(seconds_since(began_), worker_.paused_seconds() - paused_before_, probed_);
  }

  const workers::Worker& worker_;
  double paused_before_ = worker_.paused_seconds();
  Allowance shrinking_{1, 1000, 12};
  Allowance diagnosing_{1, 800, 16};
  Clock::time_point began_ = Clock::now();
  std::int64_t probed_ = 0;
  bool shrunk_ = false;
};

class TriageRun final : public workers::Referee {
 public:
  TriageRun(workers::Worker& worker, workers::TriageJob job, const TriageLimits& limits)
      : worker_(worker), job_(std::move(job)), limits_(limits), budget_(limits, worker) {}

  std::optional<Finding> run() {
    while (true) {
      worker_.refresh();
      const std::size_t replayed = job_.answers.size();
      auto answer = live_one_life();
      const bool probed = job_.answers.size() > replayed;
      if (const auto* death = std::get_if<Death>(&answer)) {
        // Outside the backend, a death may be due to an earlier probe: this one gets another go.
        if (probed && !death->in_backend) continue;
        if (!death->executing) return std::nullopt;
        note(death->outcome);
        continue;
      }
      Reply& reply = std::get<Reply>(answer);
      if (auto* result = std::get_if<workers::Triaged>(&reply)) return finding(std::move(*result));
      if (!std::holds_alternative<workers::WantsFresh>(reply)) return std::nullopt;
    }
  }

  workers::CallLimits begin_probe() override {
    probe_began_ = Clock::now();
    // Memory is sampled, so a case shrunk to just the limit would pass on replay. The first probe
    // is the failing case itself.
    return {probe_timeout(), job_.answers.empty() ? 1 : 2};
  }

  workers::Answer end_probe(Outcome outcome) override {
    slowest_ = std::max(slowest_, seconds_since(probe_began_));
    return note(std::move(outcome));
  }

 private:
  std::variant<Reply, Death> live_one_life() {
    worker_.start();
    return worker_.triage(job_, *this);
  }

  const workers::Answer& note(Outcome outcome) {
    if (outcome.failed() && !worker_.output().empty()) {
      outputs_[std::ssize(job_.answers)] = worker_.output();
    }
    return job_.answers.emplace_back(budget_.answer(std::move(outcome)));
  }

  // Shrinking a hang meets many hangs, and cannot afford the whole timeout for each. A backend that
  // is slow to start tends to be slow in its first call too.
  double probe_timeout() const {
    const bool hang = job_.outcome.kind == Kind::hang;
    if (!hang && slowest_ == 0) return limits_.timeout;
    return std::min(limits_.timeout,
                    std::max({hang ? 0.1 : 2, 4 * slowest_, 3 * worker_.load_seconds()}));
  }

  Finding finding(workers::Triaged result) {
    return {.smallest = std::move(result.triage.smallest),
            .outcome = std::move(result.triage.outcome),
            .diagnosis = std::move(result.triage.diagnosis),
            .reproduced = result.triage.reproduced,
            .operand_names = std::move(result.operand_names),
            .backend_output = std::move(outputs_[result.probe])};
  }

  workers::Worker& worker_;
  workers::TriageJob job_;
  TriageLimits limits_;
  Budget budget_;
  Clock::time_point probe_began_;
  double slowest_ = 0;                           // of the probes that came back
  std::map<std::int64_t, std::string> outputs_;  // of those that failed
};

// Probes had a short timeout, so what they call a hang may only be slow.
bool confirm_hang(workers::Worker& worker, int op, Finding& finding, double timeout) {
  worker.refresh();
  const auto answer = worker.ask(workers::Batch{op, {0}, {finding.smallest}}, timeout);
  const auto* death = std::get_if<Death>(&answer);
  if (death == nullptr || death->outcome.kind != Kind::hang) return false;
  finding.outcome = death->outcome;
  return true;
}

}  // namespace

std::optional<Finding> run_triage(workers::Worker& worker, workers::TriageJob job,
                                  const TriageLimits& limits) {
  // An outside result belongs to its one case, and no smaller case has one.
  if (job.outcome.kind == Kind::reference_mismatch) return std::nullopt;
  const Clock::time_point began = Clock::now();
  const int op = job.op;
  std::optional<Finding> finding = TriageRun(worker, std::move(job), limits).run();
  if (finding && finding->reproduced && finding->outcome.kind == Kind::hang) {
    const bool has_time =
        !limits.seconds_left || *limits.seconds_left - seconds_since(began) > limits.timeout;
    if (has_time && !confirm_hang(worker, op, *finding, limits.timeout)) finding.reset();
  }
  // Probes are in no history, so a later failure could not be traced to them.
  worker.refresh();
  return finding;
}

}  // namespace opcert::detail
