// The findings of one op, out of those of all shards.
#pragma once

#include <opcert/harness/stored/replan.h>

#include <span>

namespace opcert {

// Sorts the failures of the merged results as one run does, and takes from the shards what each
// triage gives. `shards` is by number, with null for a missing one.
std::vector<Finding> regroup(const Replanned& made, const PlanResults& results,
                             std::span<const Report* const> shards);

// Where the plan is not at hand: joins the findings that have one kind and diagnosis.
std::vector<Finding> join_findings(const std::string& op, std::span<const Report* const> shards);

}  // namespace opcert
