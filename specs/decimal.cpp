#include <opcert/specs/decimal.h>

#include <opcert/specs/scalar.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <tuple>

namespace opcert {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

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
  // Each bit after the binary point takes one decimal place.
  int exponent = 0;
  std::frexp(value, &exponent);
  const int places = std::clamp(std::numeric_limits<double>::digits - exponent, 0, 1074);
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
    return std::copysign(number.exponent > 0 ? infinity : 0.0, number.negative ? -1.0 : 1.0);
  }
  if (dtype == f64 || value == 0) return value;

  const double nearer_zero = round_to(dtype, std::nextafter(value, 0.0));
  const double further = round_to(dtype, std::nextafter(value, std::copysign(infinity, value)));
  if (nearer_zero == further) return further;
  // The double is on or beside a tie, so only the digits can tell.
  const Decimal given = Decimal::parse(text);
  const Decimal taken = Decimal::of(value);
  const auto order =
      std::tie(given.exponent, given.digits) <=> std::tie(taken.exponent, taken.digits);
  const double plain = round_to(dtype, value);
  // Every tie of a narrower type ends in many zero bits, which its two neighbours do not.
  const bool on_tie = (std::bit_cast<std::uint64_t>(value) & 1U) == 0;
  if (!on_tie || std::is_eq(order)) return plain;
  return std::is_lt(order) ? nearer_zero : further;
}

}  // namespace opcert
