// Which runs have verdicts.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <string>

namespace opcert {

// Whether the run's cases are ones that verdicts rest on, even if it has only some of them.
inline bool runs_the_suite(const RunOptions& options) {
  const auto* plan = std::get_if<PlanWork>(&options.work);
  return plan != nullptr && plan->profile >= Profile::standard && options.seed == suite_seed &&
         !options.probe_outside;
}

// Empty if it has them.
inline std::string why_no_verdicts(const RunOptions& options) {
  const auto* plan = std::get_if<PlanWork>(&options.work);
  if (plan == nullptr || options.in_process) return "only opcert run gives verdicts";
  if (!plan->addresses.empty()) return "single cases earn no verdict";
  if (plan->profile < Profile::standard) return "verdicts need the standard or the full profile";
  if (options.seed != suite_seed) return "verdicts need the suite's own seed";
  if (options.probe_outside) return "verdicts need a run without --probe-outside";
  return plan->shards > 1 ? "one shard earns no verdict; opcert report merge joins them" : "";
}

}  // namespace opcert
