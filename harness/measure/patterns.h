// The bit patterns of a floating type in the order of their values: negative NaNs, -inf, ..., -0,
// 0, ..., inf, NaNs. A range of values is then a range of places, and a plot's axis.
#pragma once

#include <opcert/specs/array.h>

#include <cstdint>

namespace opcert::sweep {

inline constexpr DTypeSet swept_dtypes{f16, bf16, f32};

// Places [begin, end).
struct Places {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
};

class Patterns {
 public:
  explicit Patterns(DType dtype) : dtype_(dtype), half_(1U << (8U * size_of(dtype) - 1)) {}

  std::int64_t size() const { return 2 * std::int64_t{half_}; }
  std::uint32_t bits(std::int64_t place) const {
    const auto at = static_cast<std::uint32_t>(place);
    return at < half_ ? 2 * half_ - 1 - at : at - half_;
  }
  double value(std::int64_t place) const;
  // Those whose values lie in [low, high], which leaves out NaNs.
  Places between(double low, double high) const;

  // Writes `room` elements: those of the places, and then the last one again.
  void fill(std::byte* target, Places places, std::int64_t room) const;
  Array array(Places places, std::int64_t room) const;

 private:
  DType dtype_;
  std::uint32_t half_;
};

}  // namespace opcert::sweep
