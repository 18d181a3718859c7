// A sweep's error against its input, as an SVG document.
#pragma once

#include <opcert/harness/sweep/sweep.h>

#include <span>

namespace opcert::sweep {

struct Curve {
  std::string backend;
  const Sweep* sweep;
};

// One or two curves of one op. The first is drawn as an area, and the second as a line.
std::string plot(std::span<const Curve> curves);

// "0.5", "1.97", "1.68e+07"
std::string ulp_text(double error);

}  // namespace opcert::sweep
