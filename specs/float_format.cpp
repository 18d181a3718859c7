#include <opcert/specs/float_format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace opcert {

FloatFormat::FloatFormat(DType dtype)
    : encoding_(info(dtype).encoding),
      fraction_bits_(info(dtype).digits - 1),
      min_exponent_(min_exponent(dtype)),
      sign_(is_signed(dtype) ? std::uint64_t{1} << (to_dlpack(part_of(dtype)).bits - 1U) : 0),
      largest_(sign_ - 1),
      least_nan_(sign_),
      quiet_nan_(sign_) {
  if (encoding_ == Encoding::ieee) {
    largest_ -= std::uint64_t{1} << fraction_bits_;
    least_nan_ = infinity() + 1;
    quiet_nan_ = infinity() | infinity() >> 1U;
  } else if (encoding_ == Encoding::fn || encoding_ == Encoding::exponent) {
    least_nan_ = quiet_nan_ = 0xffU & ~sign_;
    largest_ = least_nan_ - 1;
  }
}

double FloatFormat::decode(std::uint64_t bits) const {
  const auto code = static_cast<int>(magnitude(bits));
  const double side = (bits & sign_) != 0 ? -1 : 1;
  if (is_nan(bits)) {
    return std::copysign(std::numeric_limits<double>::quiet_NaN(), code == 0 ? 1 : side);
  }
  if (!is_finite(bits)) return side * HUGE_VAL;
  if (encoding_ == Encoding::exponent) return std::ldexp(1.0, code + min_exponent_);
  // Subnormals have the steps of the first normal exponent.
  const int above = std::max((code >> fraction_bits_) - 1, 0);
  return side *
         std::ldexp(code - (above << fraction_bits_), min_exponent_ + above - fraction_bits_);
}

std::uint64_t FloatFormat::nearest(double value) const {
  const double size = std::min(std::abs(value), 0x1p200);
  const int exponent = size == 0 ? min_exponent_ : std::max(std::ilogb(size), min_exponent_);
  const auto steps =
      static_cast<std::uint64_t>(std::nearbyint(std::ldexp(size, fraction_bits_ - exponent)));
  const auto above = static_cast<std::uint64_t>(exponent - min_exponent_);
  if (encoding_ == Encoding::exponent) return above + (steps > 1 ? 1 : 0);
  return (above << fraction_bits_) + steps;
}

std::uint8_t FloatFormat::encode(double value, Overflow overflow) const {
  const std::uint64_t side = std::signbit(value) ? sign_ : 0;
  const bool numbers_only = encoding_ == Encoding::finite;
  if (std::isnan(value)) return numbers_only ? largest_ : side | quiet_nan_;
  const std::uint64_t code = nearest(value);
  if (code == 0 && encoding_ == Encoding::fnuz) return 0;
  if (code <= largest_) return side | code;
  if (overflow == Overflow::saturate || numbers_only) return side | largest_;
  return side | (encoding_ == Encoding::ieee ? infinity() : quiet_nan_);
}

}  // namespace opcert
