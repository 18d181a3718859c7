// Which program serves a backend, and in what environment.
#pragma once

#include <opcert/harness/runner.h>

#include <string>
#include <vector>

namespace opcert::workers {

struct Launch {
  std::vector<std::string> command;
  std::vector<std::string> environment;  // "NAME=value"
};

// `slot` counts the run's workers from 0. `gpu`, unless empty, is the only GPU that the worker
// sees.
Launch launch_for(const RunOptions& options, int slot, const std::string& gpu);

}  // namespace opcert::workers
