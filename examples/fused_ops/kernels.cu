// The kernels under test. Each block works on one row or token at a time, in f32.
#include "kernels.h"

#include <algorithm>

namespace {

constexpr int threads = 64;

unsigned blocks_for(int64_t rows) { return static_cast<unsigned>(std::min<int64_t>(rows, 8192)); }

template <class T>
__global__ void silu_and_mul_kernel(View<const T> x, View<T> y) {
  const int64_t n = y.columns();
  for (int64_t row = blockIdx.x; row < y.rows(); row += gridDim.x) {
    for (int64_t i = threadIdx.x; i < n; i += threads) {
      const float gate = x.row(row)[i];
      y.row(row)[i] = T(gate / (1 + expf(-gate)) * float(x.row(row)[n + i]));
    }
  }
}

__device__ float block_sum(float value) {
  extern __shared__ float warp_sums[];
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0U, value, lanes);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = value;
  __syncthreads();
  value = 0;
  for (int warp = 0; warp < threads / 32; ++warp) value += warp_sums[warp];
  __syncthreads();
  return value;
}

template <class T>
__global__ void add_rms_norm_kernel(View<T> x, View<T> residual, const T* weight, float eps) {
  const int64_t n = x.columns();
  for (int64_t row = blockIdx.x; row < x.rows(); row += gridDim.x) {
    T* values = x.row(row);
    T* sums = residual.row(row);
    float squares = 0;
    for (int64_t i = threadIdx.x; i < n; i += threads) {
      sums[i] = T(float(values[i]) + float(sums[i]));
      squares += float(sums[i]) * float(sums[i]);
    }
    const float scale = rsqrtf(block_sum(squares) / static_cast<float>(n) + eps);
    for (int64_t i = threadIdx.x; i < n; i += threads) {
      values[i] = T(float(sums[i]) * scale * float(weight[i]));
    }
  }
}

template <class T>
__device__ void rotate(View<T> heads, int64_t token, const T* angles) {
  const int64_t half_dim = heads.extent(2) / 2;
  for (int64_t pair = threadIdx.x; pair < heads.extent(1) * half_dim; pair += threads) {
    const int64_t i = pair % half_dim;
    T* head = &heads(token, pair / half_dim, 0);
    const float a = head[i];
    const float b = head[half_dim + i];
    const float cosine = angles[i];
    const float sine = angles[half_dim + i];
    head[i] = T(a * cosine - b * sine);
    head[half_dim + i] = T(b * cosine + a * sine);
  }
}

template <class T>
__global__ void rotary_kernel(View<T> q, View<T> k, const int64_t* positions,
                              View<const T> cos_sin) {
  for (int64_t token = blockIdx.x; token < q.extent(0); token += gridDim.x) {
    rotate(q, token, cos_sin.row(positions[token]));
    rotate(k, token, cos_sin.row(positions[token]));
  }
}

}  // namespace

template <class T>
void Kernels<T>::silu_and_mul(View<const T> x, View<T> y, cudaStream_t stream) {
  silu_and_mul_kernel<<<blocks_for(y.rows()), threads, 0, stream>>>(x, y);
}

template <class T>
void Kernels<T>::add_rms_norm(View<T> x, View<T> residual, View<const T> weight, float eps,
                              cudaStream_t stream) {
  add_rms_norm_kernel<T><<<blocks_for(x.rows()), threads, threads / 32 * sizeof(float), stream>>>(
      x, residual, weight.data, eps);
}

template <class T>
void Kernels<T>::rotary_embedding(View<T> q, View<T> k, View<const int64_t> positions,
                                  View<const T> cos_sin, cudaStream_t stream) {
  rotary_kernel<<<blocks_for(q.extent(0)), threads, 0, stream>>>(q, k, positions.data, cos_sin);
}

template struct Kernels<__half>;
template struct Kernels<__nv_bfloat16>;
