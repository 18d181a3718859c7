#include "faults.h"

static_assert(__cplusplus == 201703L);

namespace {

template <class Function>
__global__ void map(In x, Out y, Function function) {
  for (int64_t i = threadIdx.x; i < y.numel(); i += blockDim.x) y[i] = function(x[i], i);
}

__global__ void sum(In x, Out y) {
  __shared__ float parts[4];
  float part = 0;
  for (int64_t i = threadIdx.x; i < x.numel(); i += blockDim.x) part += x[i];
  parts[threadIdx.x] = part;
  __syncthreads();
  if (threadIdx.x == 0) y[0] = parts[0] + parts[1] + parts[2] + parts[3];
}

__global__ void add_to_mean(In x, Out y) { y[0] += x[blockIdx.x] / x.numel(); }

__global__ void scatter(opcert::View<const int64_t> index, In source, Out y) {
  for (int64_t i = threadIdx.x; i < index.numel(); i += blockDim.x) y[index[i]] = source[i];
}

}  // namespace

void sum_of_unwritten_slots(In x, Out y, cudaStream_t stream) { sum<<<1, 3, 0, stream>>>(x, y); }

void mean_without_atomics(In x, Out y, cudaStream_t stream) {
  cudaMemsetAsync(y.data, 0, sizeof(float), stream);
  add_to_mean<<<x.numel(), 1, 0, stream>>>(x, y);
  cudaGetLastError();
}

void square_by_fast_power(In x, Out y, cudaStream_t stream) {
  map<<<1, 8, 0, stream>>>(x, y, [] __device__(float value, int64_t) { return __powf(value, 2); });
}

void ceil_through_a_host_pointer(In x, Out y, cudaStream_t stream) {
  map<<<1, 8, 0, stream>>>(x, y, [&x] __device__(float, int64_t i) { return ceilf(x[i]); });
}

void scatter_in_any_order(In x, opcert::View<const int64_t> index, In source, Out y,
                          cudaStream_t stream) {
  map<<<1, 8, 0, stream>>>(x, y, [] __device__(float value, int64_t) { return value; });
  scatter<<<1, 8, 0, stream>>>(index, source, y);
}

void neg_on_the_default_stream(In x, Out y) {
  map<<<1, 8>>>(x, y, [] __device__(float value, int64_t) { return -value; });
}

void abs_that_is_not_waited_for(In x, Out y) {
  cudaDeviceSynchronize();
  map<<<1, 8>>>(x, y, [] __device__(float value, int64_t) { return fabsf(value); });
}
