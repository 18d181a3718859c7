// The cases of one op in a run: which are still to be handed out, and what came of the others.
#pragma once

#include <opcert/harness/run/batch_runner.h>
#include <opcert/harness/run/journal.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace opcert::detail {

struct BatchTask {
  workers::Batch batch;
  bool large = false;     // of gigabytes: the machine holds one at a time
  bool isolated = false;  // in a process of its own
};

class OpQueue {
 public:
  struct Entry {
    std::int64_t index = 0;
    bool large = false;
    bool isolated = false;
  };
  enum class Stage : std::uint8_t { unplanned, planning, ready };

  OpQueue(int id, const OpSummary& summary);

  // One of these makes it ready.
  void set_entries(std::vector<Entry> entries);
  void set_count(std::optional<std::int64_t> count);  // indices from 0; without a count, endless

  // Takes over an earlier run's results for its plan. Cases that failed stay to be run. Throws
  // Error if they are of another plan.
  void restore(std::span<const JournalEntry> earlier);

  std::optional<std::int64_t> size() const { return size_; }
  std::int64_t handed_out() const { return next_ - held(); }
  bool has_next() const;  // even if it has to wait for the scout
  bool can_take() const;
  bool has_tried_each_feature() const;  // or handed it out
  bool next_is_large() const { return held() == 0 && !entries_.empty() && entries_[next_].large; }
  BatchTask take();
  void finish(const BatchTask& batch_task, double seconds);
  // Whether no case before this index can still fail; unless `with_held`, of those handed out.
  bool is_settled_before(std::int64_t index, bool with_held) const;

  // Cases are held from when the scout takes them until a worker does.
  void begin_rehearsals();
  std::int64_t rehearsed() const { return next_ - std::ssize(to_rehearse_); }
  bool can_rehearse(std::int64_t most_waiting) const;
  workers::Batch take_to_rehearse();
  void set_ready(std::int64_t index);
  // The scout has lost what it had.
  void rehearse_anew();
  // The workers take all that is left, and compile for themselves.
  void end_rehearsals();

  // Counts all but the failures.
  void record(const BatchResult& settled);
  // Notes a case that cost a process. After a few, the op is given up.
  void charge(Kind kind, double seconds);
  void give_up(const std::string& why) {
    if (why_given_up_.empty()) why_given_up_ = why;
  }
  bool has_hung() const { return hangs_ > 0; }
  const std::string& why_given_up() const { return why_given_up_; }
  // Counts what was never settled as not run, and returns how many that is.
  std::int64_t close(const std::string& why);

  int op;
  std::string name;
  Stage stage = Stage::unplanned;
  int planner = -1;  // the slot that has its plan at hand
  bool with_large = false;
  bool on_device = false;
  bool in_process = false;
  std::int64_t single_features = 0;  // of its plan
  std::vector<Case> replayed;        // by index; also the cases of an op that lists them
  bool defers = false;               // its statistical failures wait for the other findings
  std::vector<std::string> chosen;   // of a plan: these cases alone, if there are any
  bool in_order = true;  // else a case that is ready may go before one that waits for the scout
  OpReport report;
  PlanResults results;  // without marks unless the cases are a plan's

 private:
  std::int64_t held() const {
    return std::ssize(to_rehearse_) + std::ssize(with_scout_) + std::ssize(ready_);
  }
  std::int64_t first_unready() const;
  bool has_ready() const;
  bool next_is_plain() const;
  void add_to(workers::Batch& batch, std::int64_t index) const;

  std::map<std::int64_t, Kind> failed_before_;
  std::vector<Entry> entries_;
  std::optional<std::int64_t> size_ = 0;
  std::int64_t next_ = 0;
  std::int64_t settled_ = 0;
  std::int64_t batch_size_ = 8;
  std::map<std::int64_t, std::vector<std::int64_t>> in_flight_;  // each batch, by its first index
  // The indices of the cases that are held.
  std::set<std::int64_t> to_rehearse_;
  std::set<std::int64_t> with_scout_;
  std::set<std::int64_t> ready_;
  std::set<std::int64_t> overdue_;  // to be rehearsed, though a worker has them already
  bool rehearses_ = false;

  int hangs_ = 0;
  int crashes_ = 0;
  double seconds_lost_ = 0;
  std::string why_given_up_;
};

// Its position in the backend's catalogue. Throws Error, with the nearest name.
int find_op(const BackendSummary& backend, const std::string& name);

// The ops that a run is about. Replayed cases are in their queues; plans are yet to be made. Throws
// Error for an unknown op.
std::vector<OpQueue> select_ops(const RunOptions& options, const BackendSummary& backend);

// Fills a queue with this run's share of a plan.
void set_plan(OpQueue& queue, const PlanWork& work, const workers::Prepared& plan);

// "a.json: cases[3]"
std::string place_of(const ReplayWork& work, std::size_t index);

}  // namespace opcert::detail
