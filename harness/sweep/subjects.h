// Which of a catalogue's ops can be swept, and with which attributes.
#pragma once

#include <opcert/harness/executor.h>
#include <opcert/harness/measure/jobs.h>

namespace opcert::sweep {

// Whether or not the backend has them. An attribute that is not given keeps its default, except
// that each choice of a text attribute is a subject of its own.
measure::Subjects find_subjects(const Executor& executor, const measure::FindSubjects& job);

}  // namespace opcert::sweep
