// A backend written in Python, behind the table that every backend has.
#pragma once

#include <opcert/harness/execution/backend.h>
#include <opcert/harness/python/api.h>

namespace opcert::python {

// Throws Error if it did not load. `backend` must outlive the result.
Backend hosted(const opcert_py_backend* backend);

}  // namespace opcert::python
