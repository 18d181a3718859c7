// Runs plans, fuzzing and replays on workers, and sorts the failures into findings.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>
#include <opcert/harness/workers/worker_process.h>

namespace opcert {

// This process never loads the backend, so it survives whatever that does. Throws Error if the run
// cannot be done: the backend does not load, or an op, a case or a known failure is unknown or
// malformed.
Report run(const RunOptions& options);

// The same on the caller's thread, with a backend that it has loaded. `timeout` does not apply.
Report run_in_process(RunOptions options, workers::LoadedBackend backend);

// What `opcert list` shows of a backend. Only `backend` and `worker_command` are used.
BackendSummary describe_backend(const RunOptions& options);

}  // namespace opcert
