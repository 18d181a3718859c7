// Ranges of a tensor whose every axis picks slices of the same axis of an input: broadcasting,
// rolling and their like. Only the slices that the range needs are read.
#pragma once

#include <opcert/reference/reference.h>

#include <cstdint>
#include <vector>

namespace opcert {

// `length` slices of the input, from slice `from` on; or that one slice, `length` times.
struct Pick {
  std::int64_t from = 0;
  std::int64_t length = 0;
  bool repeated = false;
};

// One axis of the result is its picks, end to end.
using AxisPicks = std::vector<Pick>;

// `input` is taken to have shape `input_shape`, with one AxisPicks per dim. `range.result` is
// unused.
Array rearrange(const Values& input, const Dims& input_shape, const std::vector<AxisPicks>& axes,
                const Range& range);

// A range of `input` broadcast to `shape`.
Array broadcast(const Values& input, const Dims& shape, const Range& range);

// An axis in [-rank, rank), counted from the front.
inline int axis_from_front(std::int64_t axis, int rank) {
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace opcert
