// Copying between views: the step that every movement op comes down to.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/runtime.h>

#include <span>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// Two views of one shape.
struct Transfer {
  View target;
  View source;
};

// Does all transfers in one launch, casting where dtypes differ. The targets have one dtype.
void copy_views(const Call& call, std::span<const Transfer> transfers);
// Does nothing if the two are the same elements.
void copy_view(const Call& call, const View& target, const View& source);

// These give row-major tensors in scratch memory; `as_dense` only if the view is not one already.
View scratch_tensor(const Call& call, DType dtype, const Dims& shape);
View dense_copy(const Call& call, const View& source);
View as_dense(const Call& call, const View& view);

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
