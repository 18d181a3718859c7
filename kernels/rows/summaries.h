// Reductions that other families build on. `axes` has a bit for each dim that rows run along.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/runtime.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// `out` has the shape of `x`, but for an extent of 1 in the axes.
void write_means(const Call& call, const View& x, unsigned axes, const View& out);

// These give a table of that shape in scratch memory, of f64 for f64 and else of f32. An entry's
// other numbers follow it.
View row_moments(const Call& call, const View& x, unsigned axes);       // count, mean, deviations
View row_exponentials(const Call& call, const View& x, unsigned axes);  // max, sum of exp(x - max)

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
