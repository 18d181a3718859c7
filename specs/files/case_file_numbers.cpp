#include <opcert/specs/files/case_file_numbers.h>

#include <opcert/specs/decimal.h>
#include <opcert/specs/float_format.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstring>
#include <utility>

namespace opcert {
namespace {

static_assert(std::endian::native == std::endian::little,
              "narrow elements are copied as low bytes");

constexpr std::string_view nan_prefix = "nan:0x";
constexpr std::string_view true_prefix = "true:0x";

template <class T>
std::optional<T> whole_text(std::string_view text, int base = 10) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

bool is_finite_number(JsonValue value) {
  return value.is(JsonType::number) && value.token().back() <= '9';
}

template <class T>
std::optional<T> whole_number(JsonValue value) {
  if (!is_finite_number(value)) return std::nullopt;
  if (const std::optional<T> plain = whole_text<T>(value.token())) return plain;
  const Decimal number = Decimal::parse(value.token());
  if (number.digits.empty()) return 0;
  constexpr int most_digits = 20;
  if (number.exponent < std::ssize(number.digits) || number.exponent > most_digits) {
    return std::nullopt;
  }
  const std::string zeros(number.exponent - number.digits.size(), '0');
  return whole_text<T>((number.negative ? "-" : "") + number.digits + zeros);
}

std::optional<std::uint64_t> named_bits(DType dtype, std::string_view text) {
  const FloatFormat format(dtype);
  if (!has_nan(dtype)) return std::nullopt;
  if (text.starts_with(nan_prefix)) {
    const auto bits = whole_text<std::uint64_t>(text.substr(nan_prefix.size()), 16);
    const bool fits = bits && std::cmp_less_equal(std::bit_width(*bits), 8 * size_of(dtype));
    return fits && format.is_nan(*bits) ? bits : std::nullopt;
  }
  const std::uint64_t sign = text.starts_with('-') ? format.sign() : 0;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const auto is = [&](std::string_view name) {
    return std::ranges::equal(text, name,
                              [](unsigned char a, char b) { return std::tolower(a) == b; });
  };
  if (is("nan")) return sign | format.quiet_nan();
  if ((is("inf") || is("infinity")) && has_infinity(dtype)) return sign | format.infinity();
  return std::nullopt;
}

[[noreturn]] void refuse(JsonValue value, DType dtype) {
  if (value.is(JsonType::number) || (value.is(JsonType::string) && names_float(value.string()))) {
    value.fail(strfmt("{} cannot hold {}", name(dtype), value.describe()));
  }
  const std::string_view wanted = is_inexact(dtype)  ? R"(a number, "nan", "inf" or "-inf")"
                                  : dtype == boolean ? "true or false"
                                                     : "a whole number";
  value.fail(strfmt("must be {}, not {}", wanted, value.describe()));
}

// Of one part, if the dtype is complex.
std::uint64_t read_float_bits(JsonValue value, DType dtype) {
  const DType part = part_of(dtype);
  double real = 0;
  if (value.is(JsonType::boolean)) {
    real = value.token() == "true" ? 1 : 0;
  } else if (is_finite_number(value)) {
    real = parse_rounded(part, value.token());
    if (!std::isfinite(real)) refuse(value, dtype);
    if (!is_signed(dtype) && parse_rounded(f64, value.token()) <= 0) refuse(value, dtype);
  } else {
    const auto bits = named_bits(part, value.is(JsonType::string) ? value.string() : value.token());
    if (!bits) refuse(value, dtype);
    return *bits;
  }
  if (is_minifloat(dtype)) return FloatFormat(dtype).encode(real, Overflow::saturate);
  if (part == f64) return std::bit_cast<std::uint64_t>(real);
  return part == f32 ? std::bit_cast<std::uint32_t>(static_cast<float>(real))
                     : encode_16(dtype, real);
}

std::uint64_t read_integer_bits(JsonValue value, DType dtype) {
  if (value.is(JsonType::boolean)) return value.token() == "true" ? 1 : 0;
  if (dtype == boolean && value.is(JsonType::string) && value.string().starts_with(true_prefix)) {
    const auto byte = whole_text<std::uint8_t>(value.string().substr(true_prefix.size()), 16);
    if (byte.value_or(0) != 0) return *byte;
  }
  if (const auto natural = whole_number<std::uint64_t>(value); natural && dtype == u64) {
    return *natural;
  }
  const std::optional<std::int64_t> whole = whole_number<std::int64_t>(value);
  if (!whole || !holds(dtype, *whole)) refuse(value, dtype);
  return static_cast<std::uint64_t>(*whole);
}

std::pair<JsonValue, JsonValue> read_pair(JsonValue value) {
  if (value.size() != 2) {
    value.fail(strfmt("a complex value is [re, im], not a list of {}", value.size()));
  }
  return {value.begin(), value.begin().end()};
}

std::uint64_t read_lanes(JsonValue value, DType dtype) {
  if (!value.is(JsonType::list) || value.size() != 2) {
    value.fail(strfmt("an element of {} is a list of its two lanes", name(dtype)));
  }
  const auto lane = [&](JsonValue one) {
    return (is_floating(dtype) ? read_float_bits(one, dtype) : read_integer_bits(one, dtype)) &
           0xfU;
  };
  return lane(value.begin()) | lane(value.begin().end()) << 4U;
}

// `value` is what the bits stand for.
std::string float_json(DType dtype, std::uint64_t bits, double value) {
  const FloatFormat format(dtype);
  if (format.is_nan(bits)) {
    if (bits == format.quiet_nan()) return "\"nan\"";
    if (format.magnitude(bits) == format.quiet_nan()) return "\"-nan\"";
    return strfmt("\"{}{:x}\"", nan_prefix, bits);
  }
  if (std::isinf(value)) return value > 0 ? "\"inf\"" : "\"-inf\"";
  // Other readers take "-0" for the integer 0.
  return value == 0 && std::signbit(value) ? "-0.0" : to_string(Scalar{value}, dtype);
}

}  // namespace

std::int64_t read_integer(JsonValue value) {
  if (const auto whole = whole_number<std::int64_t>(value)) return *whole;
  if (is_finite_number(value) && std::abs(read_real(value)) >= 0x1p63) {
    value.fail(strfmt("{} overflows a 64-bit integer", value.describe()));
  }
  value.fail(strfmt("must be a whole number, not {}", value.describe()));
}

std::uint64_t read_seed(JsonValue value) {
  if (const auto whole = whole_number<std::uint64_t>(value)) return *whole;
  value.fail(strfmt("must be a whole number from 0 to 2^64 - 1, not {}", value.describe()));
}

bool names_float(std::string_view text) {
  return text.starts_with(nan_prefix) || named_bits(f64, text).has_value();
}

double read_real(JsonValue value) { return std::bit_cast<double>(read_float_bits(value, f64)); }

std::string real_json(double value) {
  const std::string text = float_json(f64, std::bit_cast<std::uint64_t>(value), value);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

Scalar read_scalar(JsonValue value) {
  if (value.is(JsonType::boolean)) return value.token() == "true";
  if (value.is(JsonType::list)) {
    const auto [real, imaginary] = read_pair(value);
    return std::complex<double>{read_real(real), read_real(imaginary)};
  }
  const bool integer = is_finite_number(value) && value.token() != "-0" &&
                       value.token().find_first_of(".eE") == std::string_view::npos;
  if (integer) return read_integer(value);
  return read_real(value);
}

Scalar read_value(JsonValue value, DType dtype) {
  const auto natural = dtype == u64 ? whole_number<std::uint64_t>(value) : std::nullopt;
  return natural && *natural >> 63U != 0 ? from_unsigned(*natural) : read_scalar(value);
}

std::string scalar_json(const Scalar& value) {
  if (const auto* real = std::get_if<double>(&value)) return real_json(*real);
  if (const auto* complex = std::get_if<std::complex<double>>(&value)) {
    return strfmt("[{}, {}]", real_json(complex->real()), real_json(complex->imag()));
  }
  return to_string(value);
}

void read_element(JsonValue value, Array& values, std::int64_t index) {
  const DType dtype = values.dtype();
  const DType part = part_of(dtype);
  std::array<std::uint64_t, 2> bits{};
  if (is_packed(dtype)) {
    bits[0] = read_lanes(value, dtype);
  } else if (is_complex(dtype) && value.is(JsonType::list)) {
    const auto [real, imaginary] = read_pair(value);
    bits = {read_float_bits(real, dtype), read_float_bits(imaginary, dtype)};
  } else {
    bits[0] = is_inexact(dtype) ? read_float_bits(value, dtype) : read_integer_bits(value, dtype);
  }
  std::memcpy(values.at(index), bits.data(), size_of(part));
  if (is_complex(dtype)) std::memcpy(values.at(index) + size_of(part), &bits[1], size_of(part));
}

std::string element_json(const Array& values, std::int64_t index) {
  const DType part = part_of(values.dtype());
  const auto bits = [&](std::int64_t which) {
    std::uint64_t word = 0;
    std::memcpy(&word, values.at(index) + which * size_of(part), size_of(part));
    return word;
  };
  const Scalar value = values.get(index);
  if (is_packed(part)) {
    const Array lanes = values.slice(index, 1).unpacked();
    return strfmt("[{}, {}]", element_json(lanes, 0), element_json(lanes, 1));
  }
  if (const auto* real = std::get_if<double>(&value)) return float_json(part, bits(0), *real);
  if (const auto* complex = std::get_if<std::complex<double>>(&value)) {
    return strfmt("[{}, {}]", float_json(part, bits(0), complex->real()),
                  float_json(part, bits(1), complex->imag()));
  }
  if (part == boolean && bits(0) > 1) return strfmt("\"{}{:02x}\"", true_prefix, bits(0));
  return to_string(value);
}

}  // namespace opcert
