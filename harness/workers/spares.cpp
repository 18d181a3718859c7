#include <opcert/harness/workers/spares.h>

#include <algorithm>

namespace opcert::workers {

bool Spares::revive(WorkerHandle& worker) {
  using namespace std::chrono_literals;
  std::unique_lock lock(mutex_);
  while (threads_.size() < handles_.size()) {
    threads_.emplace_back([this, spare = handles_[threads_.size()].get()](
                              const std::stop_token& stop) { keep_ready(*spare, stop); });
  }
  ++waiting_;
  while (ready_.empty() && waiting_ <= usable_ && !worker.is_cancelled()) {
    changed_.wait_for(lock, 10ms);
  }
  --waiting_;
  if (ready_.empty()) return false;
  worker.swap_processes(*ready_.front());
  ready_.pop_front();
  changed_.notify_all();
  return true;
}

void Spares::keep_ready(WorkerHandle& spare, const std::stop_token& stop) {
  spare.cancel_when([&stop] { return stop.stop_requested(); });
  try {
    while (!stop.stop_requested()) {
      spare.start();
      std::unique_lock lock(mutex_);
      ready_.push_back(&spare);
      changed_.notify_all();
      changed_.wait(lock, stop, [&] { return std::ranges::find(ready_, &spare) == ready_.end(); });
    }
  } catch (const std::exception&) {
    // The device may have no room for it. If the backend is at fault, a worker will say so.
    const std::scoped_lock lock(mutex_);
    --usable_;
  }
  spare.dismiss();
}

}  // namespace opcert::workers
