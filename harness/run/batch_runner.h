// Gets every case of a batch its one outcome, however many processes that costs.
#pragma once

#include <opcert/harness/run/trail.h>
#include <opcert/harness/workers/worker.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace opcert::running {

// A failure, with what only the parent knows of it.
struct Evidence {
  workers::Failure failure;
  int op = 0;
  std::shared_ptr<const Trail> trail;  // of its process, up to the end of its batch
  std::int64_t from_end = 0;           // how many cases of the trail did not come before it
  std::string output;
  bool large = false;
};

// The outcomes of some cases of a batch.
struct Settled {
  std::int64_t cases = 0;
  OpReport tally;  // of all but the failures
  std::vector<Evidence> failures;
  bool fatal = false;       // its one case cost a process
  double seconds_lost = 0;  // by that
  std::vector<std::int64_t> indices;
  std::string marks;  // one per index
};

class BatchRunner {
 public:
  // Takes outcomes as they are settled, and says whether the rest of the batch is still wanted.
  using Sink = std::function<bool(Settled)>;

  BatchRunner(workers::Worker& worker, double timeout) : worker_(worker), timeout_(timeout) {}

  // Throws Error and workers::Cancelled; what was settled by then stands.
  void run(const workers::Batch& batch, const Sink& sink);

 private:
  struct Fall {
    workers::Death death;
    bool fresh = false;  // the process had run nothing before this batch
    std::shared_ptr<const Trail> trail;
    std::int64_t size = 0;  // of the batch
    std::string output;
    workers::Clock::time_point began;
  };

  std::variant<Settled, Fall> attempt(const workers::Batch& batch);
  bool single_out(const workers::Batch& suspects, const Fall& fall, const Sink& sink);
  Settled blame(workers::Batch culprit, const Fall& fall, std::int64_t position);

  workers::Worker& worker_;
  double timeout_;
  Trail trail_;
};

}  // namespace opcert::running
