// Feeds pieces of inputs through a backend, while other threads make the next and judge the last.
#pragma once

#include <opcert/harness/measure/fixture.h>
#include <opcert/harness/measure/jobs.h>

namespace opcert::sweep {

// The backend is called on this thread alone. Throws what a Fixture does.
measure::Scanned scan(measure::Station& station, const Op& op, const measure::Scan& job);

}  // namespace opcert::sweep
