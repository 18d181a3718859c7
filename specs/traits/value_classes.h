// The classes of values that diagnoses speak of: NaN, ties, negative numbers and so on.
#pragma once

#include <opcert/specs/array.h>
#include <opcert/specs/traits/conditions.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string>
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
    {"non-finite", "NaN or an infinity"},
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

// So many of them, at the start, never occur in ordinary data.
inline constexpr int rare_classes =
    std::ranges::find(value_classes, "beyond-f32", &ValueClass::name) - value_classes.begin();

// The largest finite magnitude; the same with infinities; the two ends of the values, rounded
// outwards; and the exponent of the value that is nearest to 0 without being 0.
inline constexpr auto value_measures = std::to_array<std::string_view>(
    {"magnitude", "abs-value", "least-value", "greatest-value", "least-exponent"});

struct ValueSummary {
  std::uint32_t classes = 0;  // a bit per entry of value_classes
  double magnitude = 0;       // the largest finite one
  double least_magnitude = std::numeric_limits<double>::infinity();  // but for 0
  double least = std::numeric_limits<double>::infinity();
  double greatest = -std::numeric_limits<double>::infinity();

  // Ties lie halfway between multiples of `tie_unit`.
  void add(const Array& values, double tie_unit);
  void add(const ValueSummary& other);
  // As the values of this input, or of all if it is empty.
  void describe(const std::string& input, Traits& traits) const;
};

// The name of a class or measure as a condition has it: "values:nan", "magnitude",
// "other:values:nan".
std::string value_term(const std::string& input, std::string_view name);

// For a condition on values, the class or measure that it is about; otherwise nothing.
std::string_view value_property(std::string_view condition);

}  // namespace opcert
