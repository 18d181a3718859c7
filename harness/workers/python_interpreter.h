// How a worker is started for a backend that lives in Python.
#pragma once

#include <opcert/harness/records/options.h>

#include <string>
#include <vector>

namespace opcert::python {

// Throws Error if there is no interpreter, or if opcert's Python package is not beside this
// program.
std::vector<std::string> worker_command(const RunOptions& options);

}  // namespace opcert::python
