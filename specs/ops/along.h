// What the specs of reductions, scans and row ops share: their axes and their `dtype` attribute.
#pragma once

#include <opcert/specs/draw.h>
#include <opcert/specs/rules.h>

#include <optional>

namespace opcert {

Param input_param(RevealingData revealing);

// The dtype that the `dtype` attribute asks for, if the op has one and the call gives it.
std::optional<DType> asked_dtype(const Attrs& attrs);

// The dtype that a sum or a product is cast to and taken in: the one asked for, else that of the
// tensor written, else i64 for bool and integers.
DType accumulated_dtype(const Case& test, const Attrs& attrs);

// Replaces a valid inference if the tensor written does not have the dtype asked for.
Inference checked_against_asked(const Case& test, const Attrs& attrs, Inference inference);

// Throws Error: PyTorch has most of these ops on complex numbers, but opcert has no rule for them.
void require_real(const Case& test, DType dtype);

// Sets `dtype` to one of `choices`; mostly one to which the input's values cast without loss.
void draw_dtype(Draw& draw, DTypeSet choices);

// Rejects a shape whose rows, with all that lies inside them, are too large to be judged whole.
void limit_rows(Draw& draw, int axis);

}  // namespace opcert
