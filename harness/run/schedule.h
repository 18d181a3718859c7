// The state that a run's slots share: what each should do next, and all that has come back.
#pragma once

#include <opcert/harness/run/failure_book.h>
#include <opcert/harness/run/op_queue.h>
#include <opcert/harness/support/clock.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

namespace opcert::detail {

// Every member may be called from any thread.
class Schedule {
 public:
  using Task = std::variant<workers::Prepare, BatchTask, ObservedFailure>;

  Schedule(const RunOptions& options, std::vector<OpQueue> queues, int slots,
           Clock::time_point began);

  // Waits for a task. Nothing once the run is over. Each task is ended by the matching call below.
  std::optional<Task> next(int slot);
  void planned(int op, const workers::Prepared& plan);
  void ran(const BatchTask& batch_task, double seconds);
  void triaged(const ObservedFailure& observed, std::optional<Finding> finding, double seconds);

  // Takes the outcomes of part of a task, and says whether the rest is still wanted.
  bool settle(const BatchTask& batch_task, BatchResult settled);
  workers::TriageJob job_for(const ObservedFailure& observed);
  std::vector<int> ops() const;
  std::optional<double> seconds_left() const;

  // For the scout. The batch is empty if there is nothing new to rehearse.
  workers::Rehearse next_to_rehearse();
  void rehearsed(const workers::Rehearsed& reply);
  // It died of a case of this op, which is left to the workers.
  void restart_rehearsals(int op);
  void end_rehearsals();

  // A slot will ask for no more tasks.
  void leave();
  // Ends the run at once.
  void abandon(std::exception_ptr error = nullptr);
  // Whether a slot should drop what it is doing.
  bool is_cancelled(bool running_cases) const;
  // Returns how far the run is, or nothing once all slots have left.
  std::optional<Progress> await_progress(std::chrono::milliseconds moment);

  // Once all slots have left. Rethrows the error that ended the run.
  void write(Report& report);

 private:
  OpQueue& queue_of(int op);
  std::optional<Task> choose(int slot);
  OpQueue* choose_queue(int slot);
  std::optional<ObservedFailure> choose_failure();
  bool has_time_for_cases() const;
  double triage_share() const;
  bool wants_cases() const;
  bool awaits_scout() const;
  bool is_stopped() const { return options_.stop != nullptr && *options_.stop; }
  bool has_its_fault() const;
  bool may_triage(const ObservedFailure& observed);
  void enter(ObservedFailure observed);
  void enter_deferred();
  void give_up_if_all_hangs();
  void end_task(bool large);

  const RunOptions& options_;
  const int slots_;
  const Clock::time_point began_;
  std::atomic<bool> over_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable ended_;
  std::vector<OpQueue> queues_;
  FailureBook failures_;
  std::vector<ObservedFailure> deferred_;
  std::optional<Kind> gravest_;  // of the first failure, not a known one, of the worst severity
  int triages_ = 0;
  std::string why_all_given_up_;
  bool has_scout_ = false;
  int busy_ = 0;
  int left_ = 0;
  bool large_busy_ = false;
  int triaged_ = 0;
  double triage_seconds_ = 0;  // of those
  std::string activity_;
  std::exception_ptr error_;
};

}  // namespace opcert::detail
