// From the index of an element in a Loop to its offset in each operand, in device code.
#pragma once

#include <opcert/kernels/core/device.h>

#include <bit>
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
    for (int dim = 0; dim < rank; ++dim) {
      const std::int64_t outer = dim + 1 < rank ? index / shape[dim] : 0;
      const std::int64_t position = index - outer * shape[dim];
      for (int i = 0; i < n; ++i) result[i] += position * strides[dim][i];
      index = outer;
    }
    return result;
  }

  int rank;
  Fixed<std::int64_t, max_rank> shape;
  Fixed<Fixed<std::int64_t, n>, max_rank> strides;
};

// Division by a number that is known before the launch, as a multiplication and a shift
// (Granlund and Montgomery, 1994). Both numbers are below 2^31.
struct Divider {
  static Divider by(std::int64_t divisor) {
    const auto d = static_cast<std::uint64_t>(divisor);
    const auto shift = static_cast<unsigned>(std::bit_width(d - 1));
    const std::uint64_t multiplier = (((std::uint64_t{1} << shift) - d) << 32U) / d + 1;
    return {static_cast<unsigned>(d), static_cast<unsigned>(multiplier), shift};
  }

  // Returns index % divisor, and leaves the quotient in `index`.
  __device__ int split(unsigned& index) const {
    const unsigned quotient = (__umulhi(index, multiplier) + index) >> shift;
    const unsigned rest = index - quotient * divisor;
    index = quotient;
    return static_cast<int>(rest);
  }

  unsigned divisor;
  unsigned multiplier;
  unsigned shift;
};

// For the dims from `first` on, of a Loop that fits 32 bits.
template <int n>
struct Indexer {
  static Indexer of(const Loop& loop, int first) {
    Indexer indexer{.rank = loop.rank() - first};
    for (int dim = 0; dim < indexer.rank; ++dim) {
      indexer.shape[dim] = Divider::by(loop.shape[first + dim]);
      for (int i = 0; i < n; ++i) {
        indexer.strides[dim][i] = static_cast<int>(loop.strides[i][first + dim]);
      }
    }
    return indexer;
  }

  __device__ Fixed<int, n> offsets(unsigned index) const {
    Fixed<int, n> result{};
    OPCERT_NO_UNROLL
    for (int dim = 0; dim < rank; ++dim) {
      const int position = shape[dim].split(index);
      for (int i = 0; i < n; ++i) result[i] += position * strides[dim][i];
    }
    return result;
  }

  int rank;
  Fixed<Divider, max_rank> shape;
  Fixed<Fixed<int, n>, max_rank> strides;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
