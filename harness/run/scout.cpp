#include <opcert/harness/run/scout.h>

#include <opcert/harness/process/cores.h>

#include <algorithm>
#include <cstdlib>

namespace opcert::detail {
namespace {

int compiler_count() {
  constexpr long most = 64;
  const char* chosen = std::getenv("OPCERT_COMPILERS");
  const int cores = workers::usable_cores();
  const long count = chosen != nullptr ? std::strtol(chosen, nullptr, 10) : cores > 1 ? cores : 0;
  return static_cast<int>(std::clamp(count, 0L, most));
}

}  // namespace

Scout::Scout(Schedule& schedule, std::unique_ptr<workers::WorkerHandle> worker, double timeout)
    : schedule_(schedule),
      worker_(std::move(worker)),
      timeout_(timeout),
      processes_(compiler_count()) {}

void Scout::start() {
  if (processes_ == 0) return;
  std::call_once(started_, [this] {
    thread_ = std::jthread([this](const std::stop_token& stop) {
      try {
        work(stop);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): workers can compile too
      }
      schedule_.end_rehearsals();
      worker_.reset();
    });
  });
}

void Scout::work(const std::stop_token& stop) {
  worker_->cancel_when([&] { return stop.stop_requested() || schedule_.is_cancelled(false); });
  worker_->start();
  while (!worker_->is_cancelled()) {
    workers::Rehearse request = schedule_.next_to_rehearse();
    request.processes = processes_;
    const auto answer = worker_->ask(request, timeout_);
    if (std::holds_alternative<workers::Death>(answer)) {
      const std::optional<int> op = worker_->rehearsed_op();
      if (!op) return;
      schedule_.restart_rehearsals(*op);
      continue;
    }
    const auto* rehearsed = std::get_if<workers::Rehearsed>(&std::get<workers::Reply>(answer));
    if (rehearsed == nullptr) return;
    schedule_.rehearsed(*rehearsed);
  }
}

}  // namespace opcert::detail
