// Compiles ahead of the workers, for a backend that compiles a kernel when a call first needs it.
//
// The scout is one more worker, which rehearses cases and judges none. All that it leaves behind is
// in the compiler's cache, so no outcome depends on it. It starts when a worker first compiles.
#pragma once

#include <opcert/harness/run/schedule.h>
#include <opcert/harness/workers/worker_handle.h>

#include <mutex>
#include <thread>

namespace opcert::detail {

class Scout {
 public:
  Scout(Schedule& schedule, std::unique_ptr<workers::WorkerHandle> worker, double timeout);

  // From any thread, any number of times.
  void start();

 private:
  void work(const std::stop_token& stop);

  Schedule& schedule_;
  std::unique_ptr<workers::WorkerHandle> worker_;
  double timeout_;
  int processes_;
  std::once_flag started_;
  std::jthread thread_;
};

}  // namespace opcert::detail
