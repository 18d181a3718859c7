// From the index of an element in a Loop to its offset in each operand, in device code.
#pragma once

#include <opcert/kernels/core/device.h>
#include <opcert/kernels/core/loop.h>

#include <cstdint>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// For any Loop of `n` operands.
template <int n>
struct WideIndexer {
  static WideIndexer of(const Loop& loop) {
    WideIndexer indexer{.rank = loop.rank()};
    for (int dim = 0; dim < loop.rank(); ++dim) {
      indexer.shape[dim] = loop.shape[dim];
      for (int i = 0; i < n; ++i) indexer.strides[dim][i] = loop.strides[i][dim];
    }
    return indexer;
  }

  __device__ Fixed<std::int64_t, n> offsets(std::int64_t index) const {
    Fixed<std::int64_t, n> result{};
    OPCERT_NO_UNROLL
    for (int dim = 0; dim + 1 < rank; ++dim) {
      const std::int64_t outer = index / shape[dim];
      const std::int64_t position = index - outer * shape[dim];
      for (int i = 0; i < n; ++i) result[i] += position * strides[dim][i];
      index = outer;
    }
    // Often the only dim, and one that needs no division.
    for (int i = 0; i < n; ++i) result[i] += index * strides[rank - 1][i];
    return result;
  }

  int rank;
  Fixed<std::int64_t, max_rank> shape;
  Fixed<Fixed<std::int64_t, n>, max_rank> strides;
};

// Returns the remainder of `index`, and leaves the quotient in it.
__device__ __forceinline__ int split(unsigned& index, const Divider& by) {
  const unsigned quotient = (__umulhi(index, by.multiplier) + index) >> by.shift;
  const unsigned rest = index - quotient * by.divisor;
  index = quotient;
  return static_cast<int>(rest);
}

__device__ __forceinline__ std::int64_t split(std::int64_t& index, std::int64_t by) {
  const std::int64_t rest = index % by;
  index /= by;
  return rest;
}

// The offsets of the first `n` operands.
template <int n>
__device__ __forceinline__ Fixed<int, n> offsets(const Nest& nest, unsigned index) {
  Fixed<int, n> result{};
  OPCERT_NO_UNROLL
  for (int dim = 0; dim < nest.rank; ++dim) {
    const int position = split(index, nest.dims[dim].extent);
    for (int i = 0; i < n; ++i) result[i] += position * nest.dims[dim].strides[i];
  }
  return result;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
