// Timings as a table, as a bar chart and as bench.json, which docs/reference/formats.md describes.
#pragma once

#include <opcert/harness/bench/bench.h>
#include <opcert/harness/report/files/presentation.h>

namespace opcert::bench {

// `backends` and `timings` have one entry per backend.
measure::Presentation present(const std::vector<Case>& workloads,
                              const std::vector<BackendInfo>& backends,
                              const std::vector<Timings>& timings);

}  // namespace opcert::bench
