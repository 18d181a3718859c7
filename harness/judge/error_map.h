// Shows where in a result its errors lie, for a fault that no single element proves.
#pragma once

#include <opcert/specs/dims.h>

#include <span>
#include <string>

namespace opcert {

// `scores` are the row-major errors over the typical ones; those that are not finite are left out.
// Gives a line, after a newline, for each dim: their root mean square in up to eight parts of it.
std::string error_map(const Dims& shape, std::span<const double> scores);

}  // namespace opcert
