// The cases of an op that comes from Python: its example, its plan, and calls on random data.
#pragma once

#include <opcert/harness/python/api.h>
#include <opcert/harness/workers/worker_process.h>

#include <string_view>

namespace opcert::python {

// The attribute of a call on random data. It has a hash of the values, so a call that is made from
// it with other values is not held to typical errors. No kernel sees it.
inline constexpr std::string_view random_data = "random_data";

// `op` must outlive the backend. Throws Error if its name is taken.
void add_op(workers::LoadedBackend& backend, const opcert_py_op& op);

}  // namespace opcert::python
