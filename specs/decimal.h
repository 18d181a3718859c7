// From decimal text to a floating dtype, rounding once.
#pragma once

#include <opcert/specs/dtype.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace opcert {

// A number as 0.DIGITS times ten to the exponent, without loss.
struct Decimal {
  bool negative = false;
  std::string digits;  // without leading or trailing zeros; empty for zero
  std::int64_t exponent = 0;

  static Decimal parse(std::string_view text);  // a number as JSON writes it
  static Decimal of(double value);              // finite

  // Rounded to `places` after the point (before it, if negative), with ties to even.
  Decimal rounded(std::int64_t places) const;
  std::string text() const;
};

// The value of a floating dtype nearest to a number as JSON writes it, or an infinity. By way of
// double, a text just off a tie of a narrower type would land on the tie and could go the wrong
// way.
double parse_rounded(DType dtype, std::string_view text);

}  // namespace opcert
