// A plain number that an op writes into a tensor.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/runtime.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// Throws Refused if `value` is no number, or overflows `dtype`.
void check_constant(const opcert_value& value, DType dtype);

// The number as a 0-dim tensor in the call's scratch memory. None is zero.
View constant_tensor(const Call& call, const opcert_value& value, DType dtype);

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
