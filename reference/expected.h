// What a range of one result may hold.
#pragma once

#include <opcert/specs/array.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

enum class Accuracy : std::uint8_t { strict, fast };
std::string_view name(Accuracy accuracy);
Accuracy parse_accuracy(std::string_view text);  // throws Error, with the nearest name

// Ways in which an element may differ from its expected bits. They combine with |.
using Leeway = std::uint8_t;
namespace leeway {
inline constexpr Leeway none = 0;
inline constexpr Leeway nan_payload = 1;  // where NaN is expected, any NaN passes
inline constexpr Leeway zero_sign = 2;    // where a zero is expected, either one passes
inline constexpr Leeway or_nan = 4;       // NaN passes too
inline constexpr Leeway or_infinity = 8;  // either infinity passes too
inline constexpr Leeway unspecified = 16;
}  // namespace leeway

// How far a right kernel usually errs. Give it only for random data: on constant data, errors add
// up as in the worst case.
struct TypicalError {
  std::vector<double> sizes;  // root mean squares; empty, or 0 for an element, where not known
  double samples = 0;         // how many independent errors they are; one that a row shares is one
  // Empty, or for each element an error that a right kernel may make in the same direction every
  // time, as by truncating. Only what is left over counts.
  std::vector<double> drifts;
};

// Something that a kernel may do in any of several ways, but in one way throughout a result.
struct Convention {
  std::string subject;  // "overflow"
  // What each way gives. An element in which they all agree tells nothing, and may be anything else
  // that is admitted.
  std::vector<Array> ways;
};

// An element passes if it has the bits of `value` or of an alternative, lies in [low, high], or is
// let off by its leeway. All arrays have the dtype in which the result is stored, and the length of
// the range; the parts of a complex element are judged apart. An interval of one point admits no
// zero of the other sign, and one with a NaN end admits nothing.
struct Expected {
  Array value;
  Array low;  // both empty for an exact result
  Array high;
  std::vector<Array> alternatives;
  Leeway leeway = leeway::none;        // for every element
  std::vector<Leeway> element_leeway;  // empty, or more for each element
  // If not empty, the report counts under this name the cases that passed only by an alternative.
  std::string alternative_note;
  std::vector<Convention> conventions;  // they admit no value, and only narrow the choice

  // Optional, for a real dtype: the true values. A finding then sets the error beside its limit.
  std::vector<double> exact;
  // Needs `exact`. With it, the elements are also judged together.
  TypicalError typical;
};

}  // namespace opcert
