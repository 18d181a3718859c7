// The cases that a run tries beside its own: the findings of earlier runs, and those that known
// failures were saved with. They are in none of its counts.
#pragma once

#include <opcert/harness/run/failure_book.h>
#include <opcert/harness/run/op_queue.h>
#include <opcert/harness/support/clock.h>

namespace opcert::detail {

// Functions throw workers::LoadError and workers::Cancelled.
class SavedCases {
 public:
  // Only cases of the ops of `queues` are tried.
  SavedCases(const RunOptions& options, std::span<const OpQueue> queues, Clock::time_point began);

  // Before the run's own cases.
  void try_findings(workers::Worker& worker, Report& report);
  // After them. Adds a finding for each fault that they did not meet, and tries the known failures
  // that matched none.
  void conclude(workers::Worker& worker, Report& report);

 private:
  std::optional<double> seconds_left() const;
  // Nothing if it is not of this run's ops and dtypes, or is no call of the op any more.
  std::optional<BatchResult> try_case(workers::Worker& worker, const Case& test) const;
  void try_known(workers::Worker& worker, Report& report) const;

  const RunOptions& options_;
  Clock::time_point began_;
  std::map<std::string, int> ops_;
  std::vector<ObservedFailure> failures_;
};

}  // namespace opcert::detail
