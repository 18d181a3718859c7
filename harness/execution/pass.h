// One pass over a list of cases: keeps the device busy with them in order, in batches where it can,
// while the crew admits later ones and judges earlier ones.
#pragma once

#include <opcert/harness/execution/scrutiny.h>

namespace opcert::detail {

class Pass {
 public:
  Pass(Rig& rig, Admission& admission, std::span<const Case> cases, Crew* crew);

  std::vector<Outcome> run() &&;

 private:
  struct Batch {
    std::vector<const Trial*> calls;  // a trial is there once for each of its repeats
    std::vector<Verdict> verdicts;    // of the calls before those of the flight
    std::shared_ptr<Flight> flight;
    bool lone = false;  // one call, which is too large for company or lies against guard pages
  };

  void admit(std::int64_t index);
  bool is_plain(const Trial& trial) const;
  bool fits_a_batch(const Trial& trial) const;
  void place(Trial& trial);
  void launch();
  void land(Batch& batch);
  void conclude(bool all);
  void discard(std::int64_t index);

  Rig& rig_;
  Admission& admission_;
  Scrutiny scrutiny_;
  std::span<const Case> cases_;
  Crew* crew_;
  // Whether guard pages and repeats share batches. On the host a round costs too little to gain.
  bool packs_;

  std::vector<Outcome> outcomes_;
  std::vector<std::unique_ptr<Trial>> trials_;  // by index; null before and after their time
  Batch open_;
  std::int64_t open_bytes_ = 0;
  int open_mappings_ = 0;
  std::vector<std::int64_t> spent_;  // trials that are left for the crew to destroy
  std::int64_t spent_bytes_ = 0;

  // These have the crew at work on the members above, so they go first.
  std::deque<Crew::Loop> discarding_;
  std::deque<Batch> launched_;
  Lookahead lookahead_;
};

}  // namespace opcert::detail
