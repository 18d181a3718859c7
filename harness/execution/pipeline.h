// One pass over a list of cases: keeps the device busy with them in order, in batches where it can,
// while the pool prepares later ones and judges earlier ones.
#pragma once

#include <opcert/harness/execution/rechecker.h>

namespace opcert::detail {

class Pipeline {
 public:
  Pipeline(DeviceRunner& runner, Preparer& preparer, std::span<const Case> cases, ThreadPool* pool);

  std::vector<Outcome> run() &&;

 private:
  struct Batch {
    std::vector<const PreparedCase*>
        calls;  // a prepared case is there once for each of its repeats
    std::vector<CallOutcome> call_outcomes;  // of the calls before those of the pending batch
    std::shared_ptr<PendingBatch> pending;
    bool lone = false;  // one call, which is too large for company or lies against guard pages
  };

  void prepare(std::int64_t index);
  bool is_plain(const PreparedCase& prepared) const;
  bool fits_a_batch(const PreparedCase& prepared) const;
  void place(PreparedCase& prepared);
  void launch();
  void land(Batch& batch);
  void conclude(bool all);
  void discard(std::int64_t index);

  DeviceRunner& runner_;
  Preparer& preparer_;
  Rechecker rechecker_;
  std::span<const Case> cases_;
  ThreadPool* pool_;
  // Whether guard pages and repeats share batches. On the host a round costs too little to gain.
  bool packs_;

  std::vector<Outcome> outcomes_;
  std::vector<std::unique_ptr<PreparedCase>>
      prepared_cases_;  // by index; null before and after their time
  Batch open_;
  std::int64_t open_bytes_ = 0;
  int open_mappings_ = 0;
  std::vector<std::int64_t> spent_;  // prepared cases that are left for the pool to destroy
  std::int64_t spent_bytes_ = 0;

  // These have the pool at work on the members above, so they go first.
  std::deque<ThreadPool::Loop> discarding_;
  std::deque<Batch> launched_;
  Lookahead lookahead_;
};

}  // namespace opcert::detail
