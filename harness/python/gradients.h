// For an op of the catalogue, the op NAME.grad: its inputs and grad_output give their gradients.
#pragma once

#include <opcert/harness/python/api.h>
#include <opcert/harness/workers/worker_process.h>

namespace opcert::python {

// For each op that returns floats. `python` must outlive the backend.
void add_gradient_ops(workers::LoadedBackend& backend, const opcert_py_gradients& python);

}  // namespace opcert::python
