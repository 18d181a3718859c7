// What may come of storing numbers as floats of 8 bits, on which libraries disagree.
#pragma once

#include <opcert/reference/arrays/numbers.h>
#include <opcert/reference/expected.h>

namespace opcert {

// `values` are of dtype `from`. They round to nearest even, once or by way of f32, and overflow as
// admit_overflow says. To e8m0 they round to nearest, down or up, in one way throughout; what is
// not positive may lose its sign or become NaN.
Expected expect_minifloat(const Reals& values, DType from, DType to, Accuracy accuracy);

// For a result in an fp8 dtype whose elements lie in [low, high] before they are rounded. One past
// the range may saturate, or become an infinity or else NaN, in one way throughout. Infinities go
// one way too, which need not be the same.
void admit_overflow(Expected& expected, const Reals& low, const Reals& high);

}  // namespace opcert
