// The parts of a plan that are about size: long rows, launch limits, tiles and long lists.
#pragma once

#include <opcert/specs/plan/requests.h>

namespace opcert {

// Every data class of data, at every position, on rows of about `length`, which a kernel takes in
// blocks and joins. Each is drawn once, or else in every dtype and in every variant.
CaseRequests long_rows(const CaseSpace& space, std::int64_t length, bool once, Random& random);

// Long rows with a mean far from zero, on which a variance that cancels is lost. `few` gives the
// op's plainest use at each length, and every variant at one; else come more lengths, and columns.
CaseRequests far_means(const CaseSpace& space, bool few);

// 2^k - 1, 2^k, 2^k + 1 and an odd size above, for k in [least, most]: on the op's axis and off it,
// with several rows, per dtype.
CaseRequests size_sweep(const CaseSpace& space, int least, int most, Random& random);

// Past 1,024 and 65,535 in each dim and each product of neighbouring dims; and past 2^20 in all.
CaseRequests launch_limits(const CaseSpace& space);

// Matrix products with all three extents past the largest tiles in use.
CaseRequests product_tiles(const CaseSpace& space, Random& random);

// Tensor lists up to `most` long.
CaseRequests list_lengths(const CaseSpace& space, int least, int most);

// Past 31 and 32 bits: few elements far apart, then billions of them.
CaseRequests large_cases(const CaseSpace& space);

}  // namespace opcert
