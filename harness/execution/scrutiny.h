// The cases that need rounds of their own, and who is to blame for a failure in a batch.
#pragma once

#include <opcert/harness/execution/admission.h>
#include <opcert/harness/execution/rig.h>

namespace opcert::detail {

// Joins what the backend earned with what was known without it.
void settle(Outcome& outcome, Outcome&& backends);

// What a call earns that was made several times.
Outcome of_repeats(std::span<Verdict> verdicts);

class Scrutiny {
 public:
  Scrutiny(Rig& rig, const Admission& admission) : rig_(rig), admission_(admission) {}

  bool wants_stream_rounds(const Case& test) const {
    return test.stream == StreamMode::delayed && !rig_.stream_rounds().empty();
  }

  // The trial, after its earlier calls and with all its checks.
  Outcome run_sequence(Trial& trial, Round round);

  // Throws Error if the verdict on a trial that ran alone is due to wrongly built inputs.
  void rule_out_building(const Trial& trial, const Verdict& verdict);

  // A wrong value of 8 or 16 bits equals the poison at times. One that was written does not change
  // with the poison.
  void rule_out_chance(const Trial& trial, Verdict& verdict);

  // Runs alone each case whose failure may be a neighbour's doing. One that then passes is cleared
  // only if some case of the batch is seen to write beyond its guard bands.
  void assign_blame(Trials trials, std::vector<Verdict>& verdicts);

 private:
  Verdict run_once(const Trial& trial, Round round);
  Verdict run_alone(const Trial& trial, Round round);
  Outcome run_repeats(const Trial& trial, Round round);
  Outcome run_checks(const Trial& trial, Round round);

  Rig& rig_;
  const Admission& admission_;
};

}  // namespace opcert::detail
