// Timings as bars of GB/s beside the copy rate, in an SVG document.
#pragma once

#include <opcert/harness/bench/bench.h>

namespace opcert::bench {

// `backends` and `timings` have one entry per backend.
std::string chart(const std::vector<Case>& workloads, const std::vector<BackendInfo>& backends,
                  const std::vector<Timings>& timings);

// "2,948", "27.4", "0.0312"
std::string rate_text(double value);

}  // namespace opcert::bench
