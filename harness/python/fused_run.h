// Runs the cases of an op that comes from Python: its example, calls on random data, and its plan.
#pragma once

#include <opcert/harness/python/api.h>
#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

namespace opcert::python {

// `options` are those of a run of the op's plan. The report has the findings of the first stage
// that ends such a run, or else the cases of all stages.
Report run_fused(const opcert_py_fused& fused, const Backend& backend, const RunOptions& options);

}  // namespace opcert::python
