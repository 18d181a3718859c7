#include <opcert/specs/decimal.h>

#include <opcert/specs/scalar.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <tuple>

namespace opcert {
namespace {

// Far beyond every dtype's range, and far from overflowing a sum.
constexpr std::int64_t exponent_limit = std::int64_t{1} << 40U;

std::int64_t parse_exponent(std::string_view text) {
  std::int64_t magnitude = 0;
  for (const char c : text) {
    if (c != '+' && c != '-') magnitude = std::min(magnitude * 10 + (c - '0'), exponent_limit);
  }
  return text.starts_with('-') ? -magnitude : magnitude;
}

void drop_trailing(std::string& digits, char digit) {
  digits.erase(digits.find_last_not_of(digit) + 1);
}

}  // namespace

Decimal Decimal::parse(std::string_view text) {
  Decimal number{.negative = text.starts_with('-')};
  if (number.negative) text.remove_prefix(1);
  const std::size_t mark = text.find_first_of("eE");
  if (mark != std::string_view::npos) number.exponent = parse_exponent(text.substr(mark + 1));
  bool before_point = true;
  for (const char c : text.substr(0, mark)) {
    if (c == '.') {
      before_point = false;
    } else if (c == '0' && number.digits.empty()) {
      number.exponent -= before_point ? 0 : 1;
    } else {
      number.digits += c;
      number.exponent += before_point ? 1 : 0;
    }
  }
  drop_trailing(number.digits, '0');
  if (number.digits.empty()) number.exponent = 0;
  return number;
}

Decimal Decimal::of(double value) {
  // Each bit after the binary point, up to the last that is set, takes one decimal place.
  int exponent = 0;
  const auto significand =
      static_cast<std::uint64_t>(std::abs(std::frexp(value, &exponent)) * 0x1p53);
  const int places = std::max(53 - std::countr_zero(significand) - exponent, 0);
  std::array<char, 1100> text;
  const char* end =
      std::to_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed, places)
          .ptr;
  return parse({text.data(), end});
}

Decimal Decimal::rounded(std::int64_t places) const {
  const std::int64_t kept = exponent + std::clamp(places, -exponent_limit, exponent_limit);
  if (kept >= std::ssize(digits)) return *this;
  if (kept < 0) return {.negative = negative};
  Decimal result{negative, digits.substr(0, kept), exponent};
  const std::string_view rest = std::string_view(digits).substr(kept);
  const bool odd = kept > 0 && (result.digits.back() - '0') % 2 == 1;
  if (rest > "5" || (rest == "5" && odd)) {
    drop_trailing(result.digits, '9');
    if (result.digits.empty()) return {negative, "1", exponent + 1};
    ++result.digits.back();
  }
  drop_trailing(result.digits, '0');
  if (result.digits.empty()) result.exponent = 0;
  return result;
}

std::string Decimal::text() const {
  return (negative ? "-0." : "0.") + digits + "0e" + std::to_string(exponent);
}

double parse_rounded(DType dtype, std::string_view text) {
  double value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) {
    const Decimal number = Decimal::parse(text);
    return std::copysign(number.exponent > 0 ? HUGE_VAL : 0.0, number.negative ? -1.0 : 1.0);
  }
  const double rounded = round_to(dtype, value);
  // A tie of a narrower type has at most 25 bits.
  constexpr std::uint64_t low_bits = (std::uint64_t{1} << 28U) - 1;
  if (rounded == value || (std::bit_cast<std::uint64_t>(value) & low_bits) != 0) return rounded;

  const double nearer_zero = round_to(dtype, value * (1 - 0x1p-40));
  const double further = round_to(dtype, value * (1 + 0x1p-40));
  if (nearer_zero == further) return rounded;
  const Decimal given = Decimal::parse(text);
  const Decimal tie = Decimal::of(value);
  const auto order = std::tie(given.exponent, given.digits) <=> std::tie(tie.exponent, tie.digits);
  if (std::is_eq(order)) return rounded;
  return std::is_lt(order) ? nearer_zero : further;
}

}  // namespace opcert
