// A GPU's own instructions, without the three more that each needs for subnormals.
#pragma once

#include <opcert/kernels/runtime.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

__device__ __forceinline__ float flushed_exp2(float x) {
#ifdef __CUDACC__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2(x);
#endif
}

__device__ __forceinline__ float flushed_reciprocal(float x) {
#ifdef __CUDACC__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
