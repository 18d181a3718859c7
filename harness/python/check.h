// opcert.check: one op's plan, run in the caller's process or in a worker.
#pragma once

#include <opcert/harness/python/api.h>

#include <string>

namespace opcert::python {

// The JSON of opcert_py_check. Throws Error if the check cannot be done.
std::string check(const opcert_py_backend* backend, const opcert_py_request& request);

}  // namespace opcert::python
