// A backend written in Python, behind the table that every backend has.
#pragma once

#include <opcert/harness/python/api.h>
#include <opcert/harness/workers/worker_process.h>

namespace opcert::python {

// Its own ops join `catalogue`. Throws Error if it did not load. `backend` must outlive the result.
workers::LoadedBackend hosted(const opcert_py_backend* backend, Catalogue catalogue);

}  // namespace opcert::python
