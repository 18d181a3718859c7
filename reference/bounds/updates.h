// Results that atomic operations make of an input and values that are aimed at its elements.
#pragma once

#include <opcert/reference/arrays/numbers.h>
#include <opcert/reference/reference.h>

namespace opcert {

Wholes counting(std::int64_t count);  // from 0

// The values that land in one range of the result, in the order of the index.
struct Updates {
  // Element places[i] of `source`, or else element i, is aimed at element aims[i] of the result.
  Updates(Wholes aims, const Array& source, Wholes places, const Range& range);
  Updates(const Wholes& aims, const Array& source, const Range& range)
      : Updates(aims, source, counting(aims.size()), range) {}

  Wholes targets;  // from the start of the range
  Array values;
};

// `input` is that range before the call. The values are scaled by `alpha`, if the op has that.
Expected expect_sums(const Call& call, const Array& input, const Updates& updates);

// By the attributes `reduce` and `include_self`.
Expected expect_reduced(const Call& call, const Array& input, const Updates& updates);

}  // namespace opcert
