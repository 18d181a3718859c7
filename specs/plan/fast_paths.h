// The parts of a plan for tuned kernels. These leave their general path only at some size, and
// only while most else is plain; so a fault there needs that size and one or two features more.
#pragma once

#include <opcert/specs/plan/requests.h>

namespace opcert {

// The pairs of features by which kernels choose a path, or that a path forgets, with all else
// plain: on long rows, on whole and ragged tiles, and on the shapes of models. In random order,
// but for the sequences of calls, which are few and come last.
CaseRequests fast_path_pairs(const CaseSpace& space, Random& random);

// Many long rows, as split reductions and persistent kernels need; and large transposes. `few`
// gives the cheapest of them, and else come the rest.
CaseRequests broad_shapes(const CaseSpace& space, bool few, Random& random);

// Hard values on tensors so long that many blocks share them; for an op that sums or sorts, in
// every variant.
CaseRequests long_data(const CaseSpace& space, Random& random);

// Lists of `count` tensors, more than one launch takes, in the layouts that have their own paths.
CaseRequests batched_lists(const CaseSpace& space, int count);

}  // namespace opcert
