// The simplest nest of loops that visits the elements of several views of one shape in step.
#pragma once

#include <opcert/kernels/core/fixed.h>
#include <opcert/kernels/core/view.h>

#include <array>
#include <cstdint>
#include <span>

namespace opcert::kernels {

inline constexpr int max_operands = 4;
inline constexpr int block_threads = 256;

// Operand 0 is the one that is written. Dim 0 is the innermost: dims are ordered by that operand's
// strides, turned so that those are positive, and merged where every operand allows it. Dims of
// extent 1 are gone, except that a single element has one.
struct Loop {
  Dims shape;
  std::array<Dims, max_operands> strides;
  std::array<char*, max_operands> data{};
  std::array<int, max_operands> sizes{};  // of an element
  int operands = 0;

  // The views have one shape, with at least one element.
  static Loop over(std::span<const View> views);

  int rank() const { return shape.size(); }
  std::int64_t numel() const { return shape.product(); }

  // Whether the element count and every offset from `data` fit 32-bit arithmetic.
  bool fits_32_bits() const;

  void swap_dims(int a, int b);
};

// As that of a Loop. The view has elements.
inline bool fits_32_bits(const View& view) { return Loop::over({&view, 1}).fits_32_bits(); }

// Division by a number that is known before the launch, as a multiplication and a shift
// (Granlund and Montgomery, 1994). Both numbers are below 2^31. `split` in indexer.h applies it.
struct Divider {
  static Divider by(std::int64_t divisor);

  unsigned divisor;
  unsigned multiplier;
  unsigned shift;
};

// Outer dims of a Loop that fits 32 bits, as a kernel's parameter.
struct Nest {
  struct Dim {
    Divider extent;
    Fixed<int, max_operands> strides;
  };

  // The dims from `first` on, which are fewer than max_rank.
  static Nest of(const Loop& loop, int first);

  int rank;
  Fixed<Dim, max_rank - 1> dims;
};

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace opcert::kernels
