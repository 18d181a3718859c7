// Sweeps as a table, as plots and as sweep.json, whose keys docs/sweep.md describes.
#pragma once

#include <opcert/harness/measure/presentation.h>
#include <opcert/harness/sweep/sweep.h>

namespace opcert::sweep {

// Both have one entry per backend.
measure::Presentation present(const std::vector<BackendInfo>& backends,
                              const std::vector<std::vector<Sweep>>& sweeps);

}  // namespace opcert::sweep
