#include <opcert/specs/scalar.h>

#include <opcert/specs/float_format.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace opcert {
namespace {

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

std::string real_text(double value, DType dtype) {
  if (std::isnan(value)) return "nan";
  if (dtype == f32 && round_to(f32, value) == value) return strfmt("{}", static_cast<float>(value));
  if ((dtype == f16 || dtype == bf16) && value != std::trunc(value)) {
    for (int digits = 1; digits <= 5; ++digits) {
      const double shorter = std::strtod(strfmt("{:.{}g}", value, digits).c_str(), nullptr);
      if (round_to(dtype, shorter) == value) return strfmt("{}", shorter);
    }
  }
  return dtype == bf16 ? strfmt("{}", static_cast<float>(value)) : strfmt("{}", value);
}

// Steps through sign-and-magnitude bit patterns, in which `top` is infinity.
template <class Bits>
Bits step_bits(Bits bits, Bits top, int steps) {
  constexpr auto sign = static_cast<Bits>(Bits{1} << (sizeof(Bits) * 8 - 1));
  const auto magnitude = static_cast<std::int64_t>(bits & (sign - 1));
  const auto limit = static_cast<std::int64_t>(top);
  const std::int64_t rank =
      std::clamp(((bits & sign) != 0 ? -magnitude : magnitude) + steps, -limit, limit);
  if (rank == 0) return bits & sign;
  return static_cast<Bits>(rank < 0 ? static_cast<Bits>(-rank) | sign : rank);
}

bool holds_real(DType dtype, double real) {
  if (is_inexact(dtype)) {
    if (std::isnan(real)) return has_nan(dtype);
    if (!is_signed(dtype) && real <= 0) return false;
    return std::isinf(real) ? has_infinity(dtype) : std::isfinite(round_to(dtype, real));
  }
  return real == std::trunc(real) && real >= to_double(lowest(dtype)) &&
         real < power_of_two(info(dtype).digits);
}

double step_minifloat(DType dtype, double value, int steps) {
  const FloatFormat format(dtype);
  const bool infinite = has_infinity(dtype);
  const std::uint64_t bits =
      format.encode(value, infinite ? Overflow::non_finite : Overflow::saturate);
  const auto magnitude = static_cast<std::int64_t>(format.magnitude(bits));
  const auto limit = static_cast<std::int64_t>(infinite ? format.infinity() : format.largest());
  const std::int64_t rank =
      std::clamp((bits > format.magnitude(bits) ? -magnitude : magnitude) + steps,
                 is_signed(dtype) ? -limit : 0, limit);
  const bool negative = rank < 0 || (rank == 0 && has_minus_zero(dtype) && std::signbit(value));
  return (negative ? -1 : 1) * format.decode(std::abs(rank));
}

}  // namespace

Scalar from_unsigned(std::uint64_t value) {
  if (value >> 63U != 0) return Huge{value};
  return static_cast<std::int64_t>(value);
}

double to_double(const Scalar& value) {
  if (const auto* huge = std::get_if<Huge>(&value)) {
    return static_cast<double>(static_cast<std::uint64_t>(*huge));
  }
  switch (category(value)) {
    case Category::boolean: return std::get<bool>(value) ? 1 : 0;
    case Category::integer: return static_cast<double>(std::get<std::int64_t>(value));
    case Category::floating: return std::get<double>(value);
    case Category::complex: break;
  }
  return std::get<std::complex<double>>(value).real();
}

bool holds(DType dtype, const Scalar& value) {
  if (const auto* complex = std::get_if<std::complex<double>>(&value)) {
    if (!is_complex(dtype) && !is_packed(dtype)) {
      return complex->imag() == 0 && holds(dtype, complex->real());
    }
    return holds(part_of(dtype), complex->real()) && holds(part_of(dtype), complex->imag());
  }
  // A double would round these.
  if (std::holds_alternative<Huge>(value) && is_integer(dtype)) return dtype == u64;
  if (dtype == i64 && category(value) == Category::integer) return true;
  return holds_real(dtype, to_double(value));
}

std::string to_string(const Scalar& value, DType dtype) {
  if (const auto* huge = std::get_if<Huge>(&value)) {
    return std::to_string(static_cast<std::uint64_t>(*huge));
  }
  switch (category(value)) {
    case Category::boolean: return std::get<bool>(value) ? "true" : "false";
    case Category::integer: return std::to_string(std::get<std::int64_t>(value));
    case Category::floating: return real_text(std::get<double>(value), part_of(dtype));
    case Category::complex: break;
  }
  const auto complex = std::get<std::complex<double>>(value);
  if (is_packed(dtype)) return strfmt("({}, {})", complex.real(), complex.imag());
  const std::string imaginary = real_text(complex.imag(), part_of(dtype));
  return strfmt("{}{}{}i", real_text(complex.real(), part_of(dtype)),
                imaginary.starts_with('-') ? "" : "+", imaginary);
}

Scalar lowest(DType dtype) {
  if (dtype == boolean) return false;
  if (!is_signed(dtype)) {
    return is_integer(dtype) ? Scalar(std::int64_t{0}) : power_of_two(min_exponent(dtype));
  }
  if (is_integer(dtype)) return -std::get<std::int64_t>(highest(dtype)) - 1;
  return -to_double(highest(dtype));
}

Scalar highest(DType dtype) {
  if (dtype == boolean) return true;
  const DTypeInfo& type = info(dtype);
  if (is_integer(dtype)) return from_unsigned(~std::uint64_t{0} >> (64 - type.digits));
  if (is_minifloat(dtype)) return FloatFormat(dtype).decode(FloatFormat(dtype).largest());
  return (2 - power_of_two(1 - type.digits)) * power_of_two(type.max_exponent - 1);
}

std::uint16_t encode_16(DType dtype, double value) {
  const int fraction_bits = info(dtype).digits - 1;
  const int bias = info(dtype).max_exponent - 1;
  const std::uint64_t top = static_cast<std::uint64_t>(2 * bias + 1) << fraction_bits;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t sign = bits >> 48U & 0x8000U;
  if (std::isnan(value)) return sign | top | 1U << (fraction_bits - 1);

  const int exponent = static_cast<int>(bits >> 52U & 0x7ffU) - 1023;
  const int kept_exponent = std::max(exponent, 1 - bias);
  const int dropped = 52 - fraction_bits + kept_exponent - exponent;
  if (dropped > 54) return sign;
  const std::uint64_t significand = (bits & ((1ULL << 52U) - 1)) | 1ULL << 52U;
  const std::uint64_t odd = significand >> dropped & 1U;
  const std::uint64_t rounded = (significand + (1ULL << (dropped - 1)) - 1 + odd) >> dropped;
  // The hidden bit, and a carry out of the fraction, add themselves to the exponent.
  const std::uint64_t base = static_cast<std::uint64_t>(kept_exponent + bias - 1) << fraction_bits;
  return sign | std::min(base + rounded, top);
}

double decode_16(DType dtype, std::uint16_t bits) {
  const int fraction_bits = info(dtype).digits - 1;
  const int bias = info(dtype).max_exponent - 1;
  const int field = (bits & 0x7fff) >> fraction_bits;
  const int fraction = bits & ((1 << fraction_bits) - 1);
  double magnitude = 0;
  if (field == 2 * bias + 1) {
    magnitude = fraction == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
  } else {
    magnitude = (field == 0 ? fraction : fraction + (1 << fraction_bits)) *
                power_of_two(std::max(field, 1) - bias - fraction_bits);
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

double round_to(DType dtype, double value) {
  if (dtype == f16 || dtype == bf16) return decode_16(dtype, encode_16(dtype, value));
  if (is_minifloat(dtype) && std::isfinite(value)) {
    const FloatFormat format(dtype);
    if (format.overflows(value)) return std::copysign(HUGE_VAL, value);
    return format.decode(format.encode(value, Overflow::saturate));
  }
  return part_of(dtype) == f32 ? static_cast<float>(value) : value;
}

double next_after(DType dtype, double value, int steps) {
  if (std::isnan(value)) return value;
  if (is_minifloat(dtype)) return step_minifloat(dtype, value, steps);
  if (dtype == f16 || dtype == bf16) {
    return decode_16(dtype, step_bits(encode_16(dtype, value), encode_16(dtype, HUGE_VAL), steps));
  }
  if (part_of(dtype) == f32) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    return std::bit_cast<float>(step_bits<std::uint32_t>(bits, 0x7f800000, steps));
  }
  return std::bit_cast<double>(step_bits(std::bit_cast<std::uint64_t>(value),
                                         std::bit_cast<std::uint64_t>(HUGE_VAL), steps));
}

}  // namespace opcert
