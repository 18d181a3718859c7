// Which program serves a backend, and in what environment.
#pragma once

#include <opcert/harness/process/spawn.h>
#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <string>
#include <vector>

namespace opcert::workers {

// `slot` counts the run's workers from 0. `gpu`, unless empty, is the only GPU that the worker
// sees.
Launch launch_for(const RunOptions& options, int slot, const std::string& gpu);

}  // namespace opcert::workers
