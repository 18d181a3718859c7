#include <opcert/harness/workers/in_process_worker.h>

#include <opcert/harness/support/float_mode.h>

namespace opcert::workers {

InProcessWorker::InProcessWorker(const RunOptions& options, LoadedBackend backend)
    : Worker(options),
      session_(setup_for(options), std::move(backend), page_),
      loaded_(session_.summary()) {}

const Loaded& InProcessWorker::start() {
  if (!lost_) return loaded_;
  throw LoadError(
      "a fault has left the device unusable in this process; `opcert replay` can shrink it");
}

void InProcessWorker::require_leave_to_run() {
  start();
  if (is_cancelled()) throw Cancelled();
}

std::variant<Reply, Death> InProcessWorker::reply_from(const std::function<Reply()>& action) {
  const detail::OwnFloatMode mode;
  try {
    return action();
  } catch (const DeviceLost& lost) {
    lost_ = true;
    return Death{.outcome = lost.outcome,
                 .executing = true,
                 .in_backend = true,
                 .backend_ran = true,
                 .first = page_.first,
                 .count = page_.count};
  } catch (const Error& error) {
    return Refusal{error.what()};
  }
}

std::variant<Reply, Death> InProcessWorker::ask(const Request& request, double /*timeout*/) {
  if (runs_cases(request)) require_leave_to_run();
  return reply_from([&] { return session_.answer(request); });
}

std::variant<Reply, Death> InProcessWorker::triage(const TriageJob& job, Referee& referee) {
  require_leave_to_run();
  referee.begin_probe();
  return reply_from([&] {
    return triage_in_session(session_, job, /*can_restart=*/false, [&](Outcome outcome) {
      Answer answer = referee.end_probe(std::move(outcome));
      require_leave_to_run();
      referee.begin_probe();
      return answer;
    });
  });
}

}  // namespace opcert::workers
