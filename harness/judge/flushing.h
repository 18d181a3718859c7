// What a backend that flushes subnormals is let off.
#pragma once

#include <opcert/harness/judge/compare.h>
#include <opcert/reference/reference.h>

namespace opcert {

// If the backend has declared that it flushes: an element that is tiny, or that depends on a tiny
// input, gets its match under `fast`, whose bounds allow for flushing. All others keep theirs.
void excuse_flushing(const Reference& reference, const Call& call, const Range& range,
                     const Array& got, const Expected& expected, std::vector<Match>& matches);

}  // namespace opcert
