// Which kernel a shift or a join takes, and its geometry: pure functions of the layouts.
#pragma once

#include <opcert/kernels/core/tiling.h>

#include <cstdint>
#include <optional>
#include <span>

namespace opcert::kernels {

// Element i of a dim moves to i + dims[dim]. Or, if `flat` is not 0, element i of the flattened
// tensor moves to i + flat. Each amount is at least 0 and below the extent.
struct Shifts {
  Dims dims;
  std::int64_t flat = 0;
};

// A shift as loops in the tensor's own order, dim 0 innermost, merged where that changes nothing.
struct ShiftPlan {
  // The views have at least one element.
  static ShiftPlan of(const View& out, const View& x, const Shifts& shifts);

  Loop loop;
  Shifts shifts;  // of the loop's dims
  Path path;
};

inline constexpr int max_interleaved = 32;

// A join whose result has short rows, each of them gathered from several inputs.
struct Interleave {
  struct Column {
    const char* data;
    int stride;  // from row to row
  };

  // Nothing if the parts, side by side along `axis`, are not of that kind.
  static std::optional<Interleave> of(const View& out, std::span<const View> parts, int axis);

  char* out;
  int count;  // of the result's elements
  Divider width;
  Fixed<Column, max_interleaved> columns;
};

}  // namespace opcert::kernels
