#include <opcert/harness/run/failure_book.h>

#include <opcert/harness/run/triage_runner.h>

namespace opcert::detail {

bool FailureBook::count_if_known(const ObservedFailure& observed) {
  const Failure& failure = observed.failure;
  bool known = false;
  for (std::size_t i = 0; i < options_.known.size(); ++i) {
    const KnownFailure& entry = options_.known[i];
    if (!entry.matches(failure.test.op, failure.outcome.kind, failure.traits)) continue;
    if (is_inherited(entry, options_) && !observed.shared_with.contains(entry.backend)) continue;
    ++known_hits_[i];
    known = true;
  }
  return known;
}

workers::TriageJob FailureBook::job_for(const ObservedFailure& observed) const {
  const Failure& failure = observed.failure;
  workers::TriageJob job{observed.op, failure.test, failure.outcome};
  job.failing.expect.reset();  // it holds for this case alone
  for (const KnownFailure& known : options_.known) {
    // One that matches is another backend's, and has turned out not to explain this failure.
    const bool matches = known.matches(failure.test.op, failure.outcome.kind, failure.traits);
    if (known.op == failure.test.op && !matches) job.known.push_back(known);
  }
  return job;
}

void FailureBook::triage_all(workers::Worker& worker,
                             const std::function<std::optional<double>()>& seconds_left) {
  const auto has_time = [&](const ObservedFailure& /*any*/) {
    return seconds_left().value_or(1) > 0;
  };
  while (const std::optional<ObservedFailure> observed = unknown.take(has_time)) {
    if (options_.on_progress) {
      options_.on_progress({.activity = "shrinking " + observed->failure.test.op});
    }
    const TriageLimits limits{options_.timeout, seconds_left(), observed->large};
    unknown.conclude(*observed, run_triage(worker, job_for(*observed), limits));
  }
}

}  // namespace opcert::detail
