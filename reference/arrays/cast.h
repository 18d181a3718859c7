// What may come of moving values into a tensor of the same dtype, or casting them to another.
#pragma once

#include <opcert/reference/expected.h>

namespace opcert {

// Within one dtype every bit stays, but that a true bool may become 1. Between dtypes:
//  - to bool, all but zero is 1, NaN too; a true bool of any byte casts as 1;
//  - integers wrap; floats truncate to integers, and are unspecified where those do not fit;
//  - floats round to nearest even, to f16 and bf16 either once or by way of f32; NaN is any NaN;
//  - to a float of 8 bits, see expect_minifloat; to or from a packed dtype, all is unspecified;
//  - complex to real drops the imaginary part, and real to complex makes it +0;
//  - under `fast`, a subnormal on either side may be flushed.
Expected expect_cast(const Array& values, DType dtype, Accuracy accuracy);

// The value of expect_cast alone: for operands that an op casts before it computes.
Array cast(const Array& values, DType dtype);

}  // namespace opcert
