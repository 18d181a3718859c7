// The bit patterns of a floating dtype, as its row of dtype_table describes them.
#pragma once

#include <opcert/specs/dtype.h>

#include <cstdint>

namespace opcert {

// What a cast makes of a value past the largest one.
enum class Overflow : std::uint8_t {
  saturate,    // the largest value
  non_finite,  // infinity, or else NaN; a format with neither saturates
};

// Of one part of a complex dtype, or one lane of a packed one.
class FloatFormat {
 public:
  explicit FloatFormat(DType dtype);

  std::uint64_t sign() const { return sign_; }  // 0 if it has none
  std::uint64_t magnitude(std::uint64_t bits) const { return bits & ~sign_; }
  std::uint64_t largest() const { return largest_; }
  std::uint64_t infinity() const { return largest_ + 1; }  // if it has one
  std::uint64_t quiet_nan() const { return quiet_nan_; }   // if it has one

  bool is_nan(std::uint64_t bits) const {
    return encoding_ == Encoding::fnuz ? bits == sign_ : magnitude(bits) >= least_nan_;
  }
  bool is_finite(std::uint64_t bits) const { return magnitude(bits) <= largest_ && !is_nan(bits); }

  // These are for formats of at most 8 bits. Encoding rounds once, to nearest even. Powers of two
  // take the magnitude and round a tie up, and a format without NaN takes its largest value for it.
  double decode(std::uint64_t bits) const;
  std::uint8_t encode(double value, Overflow overflow) const;
  // Whether `value` rounds past the largest one.
  bool overflows(double value) const { return nearest(value) > largest_; }

 private:
  // The magnitude's pattern, in a format with as many exponents as it takes.
  std::uint64_t nearest(double value) const;

  Encoding encoding_;
  int fraction_bits_;
  int min_exponent_;
  std::uint64_t sign_;
  std::uint64_t largest_;
  std::uint64_t least_nan_;
  std::uint64_t quiet_nan_;
};

}  // namespace opcert
