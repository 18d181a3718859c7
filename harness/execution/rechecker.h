// The cases that need rounds of their own, and who is to blame for a failure in a batch.
#pragma once

#include <opcert/harness/execution/device_runner.h>
#include <opcert/harness/execution/preparer.h>

namespace opcert::detail {

// Joins what the backend earned with what was known without it.
void settle(Outcome& outcome, Outcome&& backends);

// What a call earns that was made several times.
Outcome of_repeats(std::span<CallOutcome> call_outcomes);

class Rechecker {
 public:
  Rechecker(DeviceRunner& runner, const Preparer& preparer)
      : runner_(runner), preparer_(preparer) {}

  bool wants_stream_modes(const Case& test) const {
    return test.stream == StreamMode::delayed && !runner_.stream_modes().empty();
  }

  // The prepared case, after its earlier calls and with all its checks.
  Outcome run_sequence(PreparedCase& prepared, CallMode mode);

  // Throws Error if the outcome on a prepared case that ran alone is due to wrongly built inputs.
  void rule_out_building(const PreparedCase& prepared, const CallOutcome& call_outcome);

  // A wrong value of 8 or 16 bits equals the poison at times. One that was written does not change
  // with the poison. And a failure by typical errors alone has to come again on fresh random data.
  void rule_out_chance(const PreparedCase& prepared, CallOutcome& call_outcome);

  // Runs alone each case whose failure may be a neighbour's doing. One that then passes is cleared
  // only if some case of the batch is seen to write beyond its guard bands.
  void assign_blame(PreparedCases prepared_cases, std::vector<CallOutcome>& call_outcomes);

 private:
  void redraw(const PreparedCase& prepared, Outcome& outcome);
  CallOutcome run_once(const PreparedCase& prepared, CallMode mode);
  CallOutcome run_alone(const PreparedCase& prepared, CallMode mode);
  Outcome run_repeats(const PreparedCase& prepared, CallMode mode);
  Outcome run_checks(const PreparedCase& prepared, CallMode mode);

  DeviceRunner& runner_;
  const Preparer& preparer_;
};

}  // namespace opcert::detail
