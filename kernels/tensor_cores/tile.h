// A matrix of 16-bit elements in shared memory, and the product of two of them by a warp.
#pragma once

#include <opcert/kernels/tensor_cores/instructions.h>

namespace opcert::kernels::inline OPCERT_RUNTIME::mma {

inline constexpr int warp_lanes = 32;
inline constexpr int vector_lanes = 8;  // elements in 16 bytes

__device__ __forceinline__ int lane() { return static_cast<int>(threadIdx.x) % warp_lanes; }
__device__ __forceinline__ int warp() { return static_cast<int>(threadIdx.x) / warp_lanes; }

// Rows of `width` elements, a multiple of 64. The vectors of a row are permuted by its number, so
// that those of eight rows in one column lie in different banks.
template <int width>
struct Tile {
  static constexpr int row_bytes = 2 * width;
  static constexpr int row_vectors = width / vector_lanes;

  __device__ static int offset(int row, int vector) {
    return row * row_bytes + (vector ^ row % 8) * 16;
  }
  // `rows` is a multiple of 8.
  __device__ Tile below(int rows) const { return {start + rows * row_bytes}; }

  // These load the 16 x 16 elements at row 16 * down and column 16 * across.
  __device__ Fragment as_left(int down, int across) const {
    return load(address(lane() % 16, lane() / 16, down, across));
  }
  // Quarters 0 and 1 are the right factor of the first 8 rows, and the others that of the rest.
  __device__ Fragment as_right(int down, int across) const {
    return load(address(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2, down, across));
  }
  // The same, of its columns.
  __device__ Fragment columns_as_right(int down, int across) const {
    return load_transposed(address(lane() % 16, lane() / 16, down, across));
  }

  // Written so that a lane needs four registers for all its addresses.
  __device__ unsigned address(int row, int vector, int down, int across) const {
    return start + (offset(row, vector) ^ across % 4 * 32) + across / 4 * 128 +
           down * 16 * row_bytes;
  }

  unsigned start;
};

// A warp's sums for 16 * down rows and 8 * across columns.
template <int down, int across>
using SumBlock = Fixed<Fixed<Sums, across>, down>;

// Adds to two neighbouring columns of sums, of which the first is number 2 * pair.
template <class T, int down, int across>
__device__ __forceinline__ void multiply_add(SumBlock<down, across>& sums, int pair,
                                             const Fixed<Fragment, down>& left,
                                             const Fragment& right) {
  OPCERT_UNROLL
  for (int i = 0; i < down; ++i) {
    multiply_add<T>(sums[i][2 * pair], left[i], right[0], right[1]);
    multiply_add<T>(sums[i][2 * pair + 1], left[i], right[2], right[3]);
  }
}

// sums += left * right^T, over the tiles' first rows and their whole width.
template <class T, int down, int across, int width>
__device__ __forceinline__ void multiply_rows(SumBlock<down, across>& sums, Tile<width> left,
                                              Tile<width> right) {
  OPCERT_UNROLL
  for (int step = 0; step < width / 16; ++step) {
    Fixed<Fragment, down> lefts;
    OPCERT_UNROLL
    for (int i = 0; i < down; ++i) lefts[i] = left.as_left(i, step);
    OPCERT_UNROLL
    for (int pair = 0; pair < across / 2; ++pair) {
      multiply_add<T>(sums, pair, lefts, right.as_right(pair, step));
    }
  }
}

// Rounds sums to T, into the tile that lies at `memory`, from its row `top` and column `start` on.
template <class T, int width, int down, int across>
__device__ __forceinline__ void store_sums(const SumBlock<down, across>& sums, char* memory,
                                           int top, int start) {
  OPCERT_UNROLL
  for (int half = 0; half < 2 * down; ++half) {
    OPCERT_UNROLL
    for (int j = 0; j < across; ++j) {
      const int at = Tile<width>::offset(top + 8 * half + lane() / 4, start / vector_lanes + j);
      const Sums& four = sums[half / 2][j];
      reinterpret_cast<unsigned*>(memory + at)[lane() % 4] =
          pair_of<T>(four[half % 2 * 2], four[half % 2 * 2 + 1]);
    }
  }
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME::mma
