// The instructions that tensor-core kernels are made of, for f16 and bf16. GPUs have them from
// compute capability 8.0 on; in code for older ones they trap, and `can_run` says no.
#pragma once

#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/fixed.h>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define OPCERT_HAS_MMA 1
#else
#define OPCERT_HAS_MMA 0
#endif

namespace opcert::kernels::inline OPCERT_RUNTIME::mma {

// A warp's 16 x 16 elements. Lane l holds, of each 8 x 8 quarter, the pair that starts at row l / 4
// and column l % 4 * 2.
using Fragment = Fixed<unsigned, 4>;
// Its 16 x 8 sums: that pair of the upper half, and then that of the lower.
using Sums = Fixed<float, 4>;

// Whether the device has code for the kernel, and room for it; if so it is ready to launch.
template <class Kernel>
bool can_run(Kernel* kernel, int shared_bytes) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  return attributes.ptxVersion >= 80 &&
         error_text(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                         shared_bytes)) == nullptr;
}

// Addresses in shared memory are 32-bit numbers.
__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 bytes to shared memory; or, unless `present`, to write zeros there.
__device__ __forceinline__ void start_copy(unsigned target, const void* source, bool present) {
#if OPCERT_HAS_MMA
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source),
               "r"(present ? 16 : 0));
#endif
}

// Makes a group of the copies that this thread has started since the last one.
__device__ __forceinline__ void group_copies() {
#if OPCERT_HAS_MMA
  asm volatile("cp.async.commit_group;");
#endif
}

// Waits for all of the block's groups but the last `pending`. This is a barrier too.
template <int pending>
__device__ __forceinline__ void wait_for_copies() {
#if OPCERT_HAS_MMA
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
  __syncthreads();
}

// Each lane gives the address of 8 elements: row l % 8 of quarter l / 8.
__device__ __forceinline__ Fragment load(unsigned address) {
  Fragment to{};
#if OPCERT_HAS_MMA
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address));
#endif
  return to;
}

// The same, with each quarter transposed.
__device__ __forceinline__ Fragment load_transposed(unsigned address) {
  Fragment to{};
#if OPCERT_HAS_MMA
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address));
#endif
  return to;
}

// sums += left * right^T, where `right` is 8 x 16 and comes as its two quarters. The quarters of
// `left` go down first.
template <class T>
__device__ __forceinline__ void multiply_add(Sums& sums, const Fragment& left, unsigned right_low,
                                             unsigned right_high) {
#if OPCERT_HAS_MMA
#define OPCERT_MMA(type)                                                                 \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                    \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"    \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])              \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_low), \
                 "r"(right_high))
  if constexpr (std::is_same_v<T, __half>) {
    OPCERT_MMA("f16");
  } else {
    OPCERT_MMA("bf16");
  }
#undef OPCERT_MMA
#else
  __trap();
#endif
}

// Two values, rounded to T, as an item of a Fragment.
template <class T>
__device__ __forceinline__ unsigned pair_of(float low, float high) {
  if constexpr (std::is_same_v<T, __half>) {
    const __half2 pair = __floats2half2_rn(low, high);
    return reinterpret_cast<const unsigned&>(pair);
  } else {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const unsigned&>(pair);
  }
}

// To 2 ulp, with subnormal results flushed.
__device__ __forceinline__ float power_of_two(float exponent) {
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME::mma
