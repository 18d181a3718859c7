// Triage as a worker does it. Any probe may kill the process, so the parent keeps the answers.
#include <opcert/harness/execution/prepared_case.h>
#include <opcert/harness/workers/session.h>
#include <opcert/specs/error.h>

#include <algorithm>

namespace opcert::workers {
namespace {

class ReplayingProber {
 public:
  ReplayingProber(Session& session, const TriageJob& job, const std::function<Answer(Outcome)>& ask)
      : session_(session), job_(job), ask_(ask) {}

  Prober prober(bool can_restart) {
    Prober made{.run = [this](const Case& test) { return probe(test, false); },
                .shrink_expired = [this] { return last_.shrink_expired; },
                .expired = [this] { return last_.expired; }};
    if (can_restart) made.run_fresh = [this](const Case& test) { return probe(test, true); };
    return made;
  }

  std::int64_t probe_of(const Case& test) const {
    const auto probe = failed_probes_.find(digest(test));
    return probe == failed_probes_.end() ? -1 : probe->second;
  }

 private:
  Outcome probe(const Case& test, bool fresh) {
    const std::int64_t number = probes_++;
    last_ = number < std::ssize(job_.answers) ? job_.answers[number] : run(test, fresh);
    last_.outcome = session_.counted(test, std::move(last_.outcome));
    if (!last_.outcome.failed()) return last_.outcome;
    // A new fault must not be shrunk into one that the project has accepted.
    if (is_known(test, last_.outcome.kind)) return {};
    failed_probes_[digest(test)] = number;
    return last_.outcome;
  }

  Answer run(const Case& test, bool fresh) {
    if (fresh && session_.has_run_a_case()) throw WantsFresh();
    Outcome outcome;
    try {
      outcome = session_.run(test);
    } catch (const Error& error) {
      // The user never asked for this case, so it must not end the run.
      outcome = {.status = Status::not_run, .message = error.what()};
    }
    return ask_(std::move(outcome));
  }

  bool is_known(const Case& test, Kind kind) const {
    if (job_.known.empty()) return false;
    const Traits traits = traits_of(session_.spec(job_.op), test);
    return std::ranges::any_of(job_.known, [&](const KnownFailure& known) {
      return known.matches(test.op, kind, traits);
    });
  }

  Session& session_;
  const TriageJob& job_;
  const std::function<Answer(Outcome)>& ask_;
  std::int64_t probes_ = 0;
  Answer last_;
  std::map<std::size_t, std::int64_t> failed_probes_;  // by digest
};

History history_of(Session& session, const TriageJob& job) {
  if (!job.replayed_history.empty()) {
    return {std::ssize(job.replayed_history),
            [&job](std::int64_t index) { return job.replayed_history.at(index); }};
  }
  History history;
  for (const detail::Span& span : job.history) history.size += span.count;
  history.at = [&session, &job](std::int64_t index) {
    auto span = job.history.begin();
    for (; index >= span->count; ++span) index -= span->count;
    // Where the fuzzer had no case, nothing ran, and one more of the failing call does no harm.
    return session.case_at(span->op, span->begin + index * span->step).value_or(job.failing);
  };
  return history;
}

}  // namespace

Reply triage_in_session(Session& session, const TriageJob& job, bool can_restart,
                        const std::function<Answer(Outcome)>& ask) {
  ReplayingProber prober(session, job, ask);
  const OpSpec& op = session.spec(job.op);
  // No other values are known to be random, so there is nothing to shrink it to.
  if (job.outcome.is_statistical && session.is_listed(job.op)) {
    const Diagnosis diagnosis{.text = "fails on three draws of random data", .finished = false};
    return Triaged{{job.failing, job.outcome, diagnosis},
                   detail::names_in_finding(op, job.failing)};
  }
  const Domain domain = session.domain_around(job.op, job.failing);
  try {
    Prober probes = prober.prober(can_restart);
    if (!session.has_plan(job.op)) probes.shrink_expired = probes.expired = [] { return true; };
    Triaged result{triage(op, domain, job.failing, job.outcome, history_of(session, job), probes)};
    if (!session.has_plan(job.op) && result.triage.outcome.kind != Kind::unstable) {
      result.triage.diagnosis = {.text = "fails on these values"};
    }
    result.operand_names = detail::names_in_finding(op, result.triage.smallest);
    result.probe = prober.probe_of(result.triage.smallest);
    return result;
  } catch (const WantsFresh& wish) {
    return wish;
  }
}

}  // namespace opcert::workers
