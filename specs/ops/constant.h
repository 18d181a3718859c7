// A plain number that an op writes into a tensor, as fill, pad and scatter do.
#pragma once

#include <opcert/specs/draw.h>
#include <opcert/specs/op_spec.h>

namespace opcert {

// `inference`, lowered if its result's dtype cannot take `value`. A number that is not `written`
// anywhere need not be checked.
Inference with_constant(Inference inference, const Scalar& value, bool written);

// A number of that category that the drawn dtype takes, rounded or truncated if need be.
Scalar draw_constant(Draw& draw, Category kind);

// One that overflows the drawn dtype. Rejects the draw if there is none.
Scalar draw_overflowing_constant(Draw& draw);

}  // namespace opcert
