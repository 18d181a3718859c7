// The running sum over a block's threads, by which they find their places in a packed list.
#pragma once

#include <opcert/kernels/core/device.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

template <class T>
struct Prefix {
  T before;  // the sum over earlier threads
  T total;
};

// The block is a row of whole warps. A barrier must lie between two calls.
template <class T>
__device__ __forceinline__ Prefix<T> block_prefix(T value) {
  constexpr unsigned lanes = 32;
  __shared__ Fixed<T, lanes> of_warps;
  const unsigned lane = threadIdx.x % lanes;
  const unsigned warp = threadIdx.x / lanes;
  T running = value;
  OPCERT_UNROLL
  for (unsigned distance = 1; distance < lanes; distance *= 2) {
    const T earlier = __shfl_up_sync(~0U, running, distance);
    if (lane >= distance) running += earlier;
  }
  if (lane == lanes - 1) of_warps[warp] = running;
  __syncthreads();
  Prefix<T> prefix{running - value, 0};
  for (unsigned other = 0; other < blockDim.x / lanes; ++other) {
    if (other < warp) prefix.before += of_warps[other];
    prefix.total += of_warps[other];
  }
  return prefix;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
