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

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
