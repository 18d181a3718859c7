// The classes of values that diagnoses speak of: NaN, ties, negative numbers and so on.
#pragma once

#include <opcert/specs/array.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace opcert {

struct ValueClass {
  std::string_view name;   // the feature is "values:" and this
  std::string_view words;  // "... holds " and this
};

// The rarest first, so that the first class that a value is in says most about it.
inline constexpr auto value_classes = std::to_array<ValueClass>({
    {"negative-nan", "a NaN with the sign bit set"},
    {"nan", "NaN"},
    {"infinity", "an infinity"},
    {"negative-zero", "-0"},
    {"subnormal", "a subnormal"},
    {"bool-byte", "true as a byte other than 1"},
    {"beyond-f32", "a value that f32 cannot hold"},
    {"imaginary", "an imaginary part"},
    {"tie", "a tie"},
    {"negative", "a negative value"},
    {"fraction", "a fraction"},
    {"zero", "a zero"},
});

struct ValueSummary {
  std::uint32_t classes = 0;  // a bit per entry of value_classes
  double magnitude = 0;       // the largest finite one

  // Ties lie halfway between multiples of `tie_unit`.
  void add(const Array& values, double tie_unit);
};

}  // namespace opcert
