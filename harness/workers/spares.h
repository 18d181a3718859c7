// Processes that have loaded the backend before a worker needs a new one. Opening a GPU takes half
// a second, and shrinking a crash takes a process for each probe that fails.
#pragma once

#include <opcert/harness/workers/worker_handle.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace opcert::workers {

class Spares {
 public:
  // They start when the first is asked for.
  explicit Spares(std::vector<std::unique_ptr<WorkerHandle>> handles)
      : handles_(std::move(handles)) {}

  // From any thread. Gives the worker, whose process has ended, a spare's. False if none is ready
  // or starting.
  bool revive(WorkerHandle& worker);

 private:
  void keep_ready(WorkerHandle& spare, const std::stop_token& stop);

  std::vector<std::unique_ptr<WorkerHandle>> handles_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<WorkerHandle*> ready_;
  std::size_t usable_ = handles_.size();
  std::size_t waiting_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace opcert::workers
