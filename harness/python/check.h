// opcert.check: one op's plan, run in the caller's process, where a debugger can follow it.
#pragma once

#include <opcert/harness/execution/backend.h>
#include <opcert/harness/python/api.h>

#include <string>

namespace opcert::python {

// The JSON of opcert_py_check. Throws Error if the check cannot be done.
std::string check(Backend backend, const opcert_py_request& request);

}  // namespace opcert::python
