// A worker in the caller's process and on its thread, where a debugger works. Nothing stops a
// backend that hangs or crashes there, and a lost device stays lost.
#pragma once

#include <opcert/harness/workers/session.h>
#include <opcert/harness/workers/worker.h>

namespace opcert::workers {

class InProcessWorker final : public Worker {
 public:
  InProcessWorker(const RunOptions& options, LoadedBackend backend);

  const Loaded& start() override;
  void share(const Share& /*share*/) override {}
  bool can_restart() const override { return false; }
  void refresh() override {}
  bool is_fresh() const override { return !session_.has_run_a_case(); }
  std::variant<Reply, Death> ask(const Request& request, double timeout) override;
  std::variant<Reply, Death> triage(const TriageJob& job, Referee& referee) override;
  std::string output() const override { return ""; }

 private:
  void require_leave_to_run();
  std::variant<Reply, Death> reply_from(const std::function<Reply()>& action);

  StatusPage page_{};
  Session session_;
  Loaded loaded_;
  bool lost_ = false;
};

}  // namespace opcert::workers
