// A worker in a process of its own, which is replaced when it dies, hangs or takes too much memory.
#pragma once

#include <opcert/harness/process/supervisor_handle.h>
#include <opcert/harness/process/watchdog.h>
#include <opcert/harness/workers/worker.h>

#include <memory>

namespace opcert::workers {

class Spares;

class WorkerHandle final : public Worker {
 public:
  // Starts nothing yet. For `slot` and `gpu`, see launch_for. Workers may share a `server` if they
  // have the same options and GPU.
  WorkerHandle(const RunOptions& options, int slot, std::string gpu = "",
               std::shared_ptr<ForkServer> server = nullptr);

  const Loaded& start() override;
  void share(const Share& share) override;
  bool can_restart() const override { return true; }
  void refresh() override;
  bool is_fresh() const override { return !alive_ || !used_; }
  std::variant<Reply, Death> ask(const Request& request, double timeout) override;
  std::variant<Reply, Death> triage(const TriageJob& job, Referee& referee) override;
  std::string output() const override { return output_; }
  double paused_seconds() const override { return paused_seconds_; }
  double load_seconds() const override { return load_seconds_; }

  // Its later lives come from there. They must be of the same options and GPU, and outlive it.
  void restart_from(Spares& spares) { spares_ = &spares; }
  void swap_processes(WorkerHandle& other);
  // Ends its processes.
  void dismiss();

  // It is called again and again once the backend has compiled, if that can compile ahead.
  void when_compiling(std::function<void()> action) { when_compiling_ = std::move(action); }
  // After a death: the op whose case was being rehearsed.
  std::optional<int> rehearsed_op() const;

 private:
  void load();
  void launch();
  void fork_child();
  Control await_word();
  std::variant<Reply, Death> exchange(const Request& request, const Limits& limits);
  std::variant<Reply, Death> ask_within(const Request& request, CallLimits limits);
  int end_child();
  Death bury(std::optional<int> status);
  Death bury_unheard(std::optional<int> status, std::string_view what_it_did);
  void check_cancelled();
  [[noreturn]] void fail_to_load(const std::string& cause);

  int slot_;
  std::string gpu_;
  std::shared_ptr<ForkServer> server_;
  Spares* spares_ = nullptr;
  Share share_;
  std::unique_ptr<Supervisor> supervisor_;
  Channel channel_;
  int child_ = 0;
  bool alive_ = false;
  bool used_ = false;
  std::int64_t loaded_bytes_ = 0;
  double load_seconds_ = 0;
  double paused_seconds_ = 0;
  std::function<void()> when_compiling_;
  Loaded loaded_;
  std::string output_;
};

}  // namespace opcert::workers
