// Which of a catalogue's ops can be swept, and with which attributes.
#pragma once

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/measure/jobs.h>

namespace opcert::sweep {

// Whether or not the backend has them. An attribute that is not given keeps its default, except
// that each choice of a text attribute is a op of its own.
measure::SweptOps find_swept_ops(const Executor& executor, const measure::FindSweptOps& job);

}  // namespace opcert::sweep
