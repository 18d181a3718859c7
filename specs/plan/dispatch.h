// The parts of a plan for the shapes by which libraries choose among their kernels. Sweeps around
// powers of two do not reach them.
#pragma once

#include <opcert/specs/plan/requests.h>

namespace opcert {

// Every pattern of dims of extent 1, which kernels drop or merge before they choose; and samples
// past rank 5. `once` draws one axis for each, and else comes every axis.
CaseRequests unit_dim_patterns(const CaseSpace& space, bool once, Random& random);

// Arbitrary strides on an axis of extent 1, which stays so in the result of a list of one. They
// mean nothing, yet kernels step and divide by them.
CaseRequests unit_axis_strides(const CaseSpace& space);

// Rows of 3, 5 and 7 times a power of two, such as 768 and 5,120, as wide as those of models.
CaseRequests model_widths(const CaseSpace& space, Random& random);

// Matrix products of whole tiles, with each count of steps along K; and very deep ones.
CaseRequests whole_tile_products(const CaseSpace& space, Random& random);

// Each variant on images and videos with planes past 65,535; and several rows past 2^20, which
// take a third level of blocks.
CaseRequests large_planes(const CaseSpace& space, Random& random);

}  // namespace opcert
