// The kernel under test.
#include "round.h"

#include <algorithm>

__global__ void round_kernel(opcert::View<const __half> x, opcert::View<__half> y, int64_t count) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {
    y[i] = __float2half(rintf(__half2float(x[i])));
  }
}

void my_round(opcert::View<const __half> x, opcert::View<__half> y, cudaStream_t stream) {
  const int64_t count = x.numel();
  if (count == 0) return;
  const auto blocks = static_cast<unsigned>(std::min<int64_t>((count + 255) / 256, 4096));
  round_kernel<<<blocks, 256, 0, stream>>>(x, y, count);
}
