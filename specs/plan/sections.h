// The grids of the sections that plan.cpp lists. Each takes the grid of one plain row. With `few`
// it gives its part of the quick profile, and else what the standard one adds, or all.
#pragma once

#include <opcert/specs/plan/case_grid.h>

namespace opcert::sections {

// Of calls: dtypes, arguments, layouts and values, on small tensors.
CaseGrid features(const CaseGrid& plain, bool few);
CaseGrid invalid(const CaseGrid& plain, bool few);
CaseGrid calls(const CaseGrid& plain, bool few);
CaseGrid options(const CaseGrid& plain, bool few);
CaseGrid lists(const CaseGrid& plain, bool few);
CaseGrid layouts(const CaseGrid& plain, bool few);
CaseGrid unit_dims(const CaseGrid& plain, bool few);
CaseGrid values(const CaseGrid& plain, bool few);
CaseGrid extremes(const CaseGrid& plain, bool few);
CaseGrid casts(const CaseGrid& plain, bool few);
CaseGrid guards(const CaseGrid& plain, bool few);

// Of the paths of tuned kernels, which start at some size and only while most else is plain.
CaseGrid sequences(const CaseGrid& plain, bool few);
CaseGrid fast_paths(const CaseGrid& plain, bool few);
CaseGrid long_rows(const CaseGrid& plain, bool few);
CaseGrid many_rows(const CaseGrid& plain, bool few);

// Of sizes.
CaseGrid sizes(const CaseGrid& plain, bool few);
CaseGrid launches(const CaseGrid& plain, bool few);
CaseGrid threads(const CaseGrid& plain, bool few);
CaseGrid millions(const CaseGrid& plain, bool few);
CaseGrid billions(const CaseGrid& plain, bool few);

// Of named dims. These are empty for an op without a signature.
CaseGrid dims(const CaseGrid& plain, bool few);
CaseGrid dim_pairs(const CaseGrid& plain, bool few);
CaseGrid tiles(const CaseGrid& plain, bool few);

// Of long sums, with or without a signature.
CaseGrid random_sums(const CaseGrid& plain, bool few);

}  // namespace opcert::sections
