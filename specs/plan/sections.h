// The parts of a plan that pairs of features do not reach: grids of dtypes, layouts and values.
#pragma once

#include <opcert/specs/plan/requests.h>

namespace opcert {

// Every way to be invalid. Empty tensors stay out, since PyTorch skips many checks for them.
CaseRequests invalid_calls(const CaseSpace& space);

// Every variant in every dtype and call form; and every pair of dtypes on data that shows casts.
CaseRequests dtype_grid(const CaseSpace& space);
CaseRequests cast_grid(const CaseSpace& space);
// The part of that which is about rounding from one float to another.
CaseRequests float_casts(const CaseSpace& space);
// Each integer type's largest values beside every other dtype.
CaseRequests integer_casts(const CaseSpace& space);

// Every variant with options of every other, such as a scale with a broadcast operand, and with one
// option of two that a variant sets together. Kernels choose their paths by just such pairs.
CaseRequests crossed_variants(const CaseSpace& space, const Dims& extents, int times);

// Every variant that passes a fraction, between calls in which that is all but the same.
CaseRequests near_numbers(const CaseSpace& space);

// Every layout on these shapes, along every axis: for one operand alone, and for all at once, which
// is what fast paths look for. A `usual` call has the first variant, and counts axes from the
// front.
CaseRequests layout_grid(const CaseSpace& space, std::initializer_list<Dims> shapes, bool usual);

// Every level of these factors with no slack before a guard page. A pair may have some, and in that
// a read of one element too many goes unseen.
CaseRequests flush_ends(const CaseSpace& space, std::initializer_list<Factor> factors);
// Every rank directly after a guard page.
CaseRequests flush_starts(const CaseSpace& space);

// Every data class of data for every variant and dtype, on enough elements to hold its values.
CaseRequests value_grid(const CaseSpace& space);

// Every value of the 8- and 16-bit types.
CaseRequests all_values(const CaseSpace& space);

}  // namespace opcert
