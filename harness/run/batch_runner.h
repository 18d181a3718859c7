// Gets every case of a batch its one outcome, however many processes that costs.
#pragma once

#include <opcert/harness/support/clock.h>
#include <opcert/harness/triage/call_history.h>
#include <opcert/harness/workers/worker.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace opcert::detail {

// The outcomes of some cases of a batch.
struct BatchResult {
  std::int64_t cases = 0;
  OpReport tally;  // of all but the failures
  std::vector<ObservedFailure> failures;
  bool fatal = false;       // its one case cost a process
  double seconds_lost = 0;  // by that
  std::vector<std::int64_t> indices;
  std::string marks;               // one per index
  std::vector<std::string> files;  // see workers::Results
  workers::Batch stand_ins;        // likewise
};

class BatchRunner {
 public:
  // Takes outcomes as they are settled, and says whether the rest of the batch is still wanted.
  using Sink = std::function<bool(BatchResult)>;

  BatchRunner(workers::Worker& worker, double timeout) : worker_(worker), timeout_(timeout) {}

  // Throws Error and workers::Cancelled; what was settled by then stands.
  void run(const workers::Batch& batch, const Sink& take);
  // All outcomes at once. The cases have the indices 0, 1, ...
  BatchResult run(int op, std::vector<Case> cases);

 private:
  struct FailedAttempt {
    workers::Death death;
    bool fresh = false;  // the process had run nothing before this batch
    std::shared_ptr<const CallHistory> history;
    std::int64_t size = 0;  // of the batch
    std::string output;
    Clock::time_point began;
  };

  std::variant<BatchResult, FailedAttempt> attempt(const workers::Batch& batch);
  bool single_out(const workers::Batch& suspects, const FailedAttempt& failed, const Sink& sink);
  BatchResult blame(const workers::Batch& culprit, const FailedAttempt& failed,
                    std::int64_t position);

  workers::Worker& worker_;
  double timeout_;
  CallHistory history_;
};

}  // namespace opcert::detail
