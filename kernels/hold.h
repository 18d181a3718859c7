// A delay that the host can cut short. Defined only in a build with CUDA.
#pragma once

#include <cstdint>

namespace opcert {

// As Builtin::delay, but it also ends once `*ended`, in pinned host memory, is not 0.
const char* cuda_hold(void* stream, std::int64_t microseconds, const std::int32_t* ended);

}  // namespace opcert
