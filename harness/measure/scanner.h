// Feeds pieces of inputs through a backend, while other threads make the next and judge the last.
#pragma once

#include <opcert/harness/measure/jobs.h>
#include <opcert/harness/measure/resident_case.h>

namespace opcert::sweep {

// The backend is called on this thread alone. Throws what a ResidentCase does.
measure::Scanned scan(measure::MeasureDevice& measure_device, const Op& op,
                      const measure::Scan& job);

}  // namespace opcert::sweep
