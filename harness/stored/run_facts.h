// What two runs must have in common for their results to go into one report: the shards of a run,
// or a run and the one that resumes it.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <map>
#include <string>

namespace opcert {

// By name: "--seed" is "1". The options are those of `opcert run`.
std::map<std::string, std::string> run_facts(const RunOptions& options, const BackendInfo& backend);

}  // namespace opcert
