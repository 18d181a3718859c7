// The parent's side of triage: the answers so far, the clocks, and a new process after each
// death.
#pragma once

#include <opcert/harness/records/report.h>
#include <opcert/harness/workers/worker.h>

#include <optional>

namespace opcert::detail {

struct TriageLimits {
  double timeout = 10;                 // the run's, for one case
  std::optional<double> seconds_left;  // of the whole run
  bool large = false;                  // the case is one of gigabytes
};

// The members of a Finding that triage decides: its case, outcome, diagnosis, names and output.
// Nothing if triage cannot be done. Throws workers::LoadError and workers::Cancelled.
std::optional<Finding> run_triage(workers::Worker& worker, workers::TriageJob job,
                                  const TriageLimits& limits);

}  // namespace opcert::detail
