// A run's failures: which are known, and the findings that the others make.
#pragma once

#include <opcert/harness/triage/grouping.h>
#include <opcert/harness/workers/worker.h>

namespace opcert::detail {

class FailureBook {
 public:
  explicit FailureBook(const RunOptions& options)
      : options_(options), known_hits_(options.known.size()) {}

  // Counts it for each known failure that it matches, and says whether there is one.
  bool count_if_known(const ObservedFailure& observed);
  const std::vector<std::int64_t>& known_hits() const { return known_hits_; }

  // Without the cases that ran before it.
  workers::TriageJob job_for(const ObservedFailure& observed) const;
  // Triages all that wait, one after another, while there is time. Throws as run_triage does.
  void triage_all(workers::Worker& worker,
                  const std::function<std::optional<double>()>& seconds_left);

  Grouping unknown;

 private:
  const RunOptions& options_;
  std::vector<std::int64_t> known_hits_;
};

}  // namespace opcert::detail
