// Finds where the results in a report of `opcert run` contradict the rest of it, or its plans. The
// report may be a shard's, or of a run that was cut short.
#pragma once

#include <opcert/harness/stored/replan.h>

#include <string>
#include <vector>

namespace opcert {

using Problems = std::vector<std::string>;

// All that needs no plan.
Problems check_against_itself(const RunRecord& record);

// The record has results of that op.
Problems check_against_plan(const RunRecord& record, const Replanned& made);

}  // namespace opcert
