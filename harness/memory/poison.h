// The values that fill guard bands, gaps, outputs and scratch memory.
#pragma once

#include <opcert/specs/array.h>

#include <array>

namespace opcert::detail {

// One element's bits. Addresses and byte counts given to it are multiples of the element's size.
class Poison {
 public:
  Poison() = default;
  // Neighbouring `storage` numbers give different values, or a copy that overruns both its input
  // and its output would leave no trace.
  Poison(DType dtype, std::uint64_t seed, int storage);
  // NaN when read as any floating type. Its dtype is i16.
  static Poison for_scratch(int storage);

  const std::byte* data() const { return pattern_.data(); }
  Array element(DType dtype) const;

  void fill(std::byte* at, std::int64_t bytes) const;
  bool fills(const std::byte* at, std::int64_t bytes) const;

 private:
  Poison(std::uint64_t bits, int bytes);

  std::array<std::byte, 32> pattern_{};  // the element, repeated
};

}  // namespace opcert::detail
