// Sweeps as a table, as plots and as sweep.json, which docs/reference/formats.md describes.
#pragma once

#include <opcert/harness/report/files/presentation.h>
#include <opcert/harness/sweep/sweep.h>

namespace opcert::sweep {

// Where `present` would put the plots of these.
std::vector<std::string> plot_files(const std::vector<Sweep>& sweeps);

// Both have one entry per backend.
measure::Presentation present(const std::vector<BackendInfo>& backends,
                              const std::vector<std::vector<Sweep>>& sweeps);

}  // namespace opcert::sweep
