// The kernel under test. A block works out 16 columns of one row of y.
#include "int4_matmul.h"

using opcert::View;

constexpr int tile_rows = 32;
constexpr int tile_columns = 16;

__global__ void int4_matmul_kernel(View<const float> x, View<const uint8_t> tiles,
                                   View<const __half> scales, View<float> y) {
  __shared__ float part[tile_rows];
  const int lane = static_cast<int>(threadIdx.x);
  const int64_t column = int64_t{blockIdx.x} * tile_columns + lane;
  const bool has_column = lane < tile_columns && column < y.extent(1);
  float sum = 0;
  for (int64_t tile = 0; tile < tiles.extent(0); ++tile) {
    const int64_t k = tile * tile_rows + lane;
    part[lane] = k < x.extent(1) ? x(blockIdx.y, k) : 0;
    __syncthreads();  // the part is there
    for (int row = 0; has_column && row < tile_rows; ++row) {
      const int nibble = tiles(tile, blockIdx.x, row, lane / 2) >> (lane % 2 * 4) & 15;
      sum +=
          part[row] * (static_cast<float>((nibble ^ 8) - 8) * __half2float(scales(tile, column)));
    }
    __syncthreads();  // all have read it
  }
  if (has_column) y(blockIdx.y, column) = sum;
}

void int4_matmul(View<const float> x, View<const uint8_t> tiles, View<const __half> scales,
                 View<float> y, cudaStream_t stream) {
  if (y.numel() == 0) return;
  const dim3 blocks(tiles.extent(1), y.extent(0));
  int4_matmul_kernel<<<blocks, tile_rows, 0, stream>>>(x, tiles, scales, y);
}
