// The kernels' launchers, for __half and __nv_bfloat16. Every last dim must have stride 1.
#pragma once

#include <opcert/view.h>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

using opcert::View;

template <class T>
struct Kernels {
  static void silu_and_mul(View<const T> x, View<T> y, cudaStream_t stream);
  static void add_rms_norm(View<T> x, View<T> residual, View<const T> weight, float eps,
                           cudaStream_t stream);
  // q and k are [tokens, heads, dim].
  static void rotary_embedding(View<T> q, View<T> k, View<const int64_t> positions,
                               View<const T> cos_sin, cudaStream_t stream);
};
