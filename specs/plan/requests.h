// What the sections of a plan make their requests with.
#pragma once

#include <opcert/specs/generate/case_space.h>

#include <algorithm>
#include <vector>

namespace opcert {

using CaseRequests = std::vector<CaseRequest>;

inline const CaseRequest plain_request{.plain_share = 1};

bool has_rank(const CaseSpace& space, int rank);
// The rank nearest to `wanted` that the op can have.
int nearest_rank(const CaseSpace& space, int wanted);

bool offers(const CaseSpace& space, Factor factor, auto level) {
  return std::ranges::count(space.levels(factor), static_cast<int>(level)) > 0;
}

// The dtypes that get tuned paths first, as far as the op has them; else all that it has.
std::vector<int> tuned_dtypes(const CaseSpace& space);

// Pointwise ops mostly share one loop, which all their plans test together.
inline bool has_own_paths(const OpSpec& op) { return op.family != "pointwise"; }

CaseRequest shaped(CaseRequest request, const Dims& shape, int axis);
// `extents` as the last dims of a shape that the op can have, whose last dim is the axis.
CaseRequest padded_to_rank(const CaseSpace& space, const CaseRequest& request, Dims extents);

// Data on which one misplaced or dropped element shows, however long the row.
CaseRequest revealing(const CaseSpace& space, const CaseRequest& request);

}  // namespace opcert
