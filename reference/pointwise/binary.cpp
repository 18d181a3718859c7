// Pointwise ops of two operands. What must be correctly rounded is computed in double: that is
// exact for f64, and has the digits to round to f32 a second time without harm.
#include <opcert/reference/families.h>
#include <opcert/reference/pointwise/rule.h>

#include <bit>
#include <functional>

namespace opcert {
namespace {

using namespace pointwise;

// x + sign * alpha * y, fused or not; z is alpha.
template <int sign>
constexpr auto scaled_sum = []<class T>(const Element<T>& e) {
  using Compute = typename Precision<T>::Compute;
  const double x = e.x;
  const double y = e.y;
  const double alpha = sign * e.z;
  if (e.z == 1) return Allowed(x + alpha * y);
  const double fused = std::fma(Compute(alpha), Compute(y), Compute(x));
  const double product = alpha * y;
  return e.within(std::fma(alpha, y, x), e.if_fast(e.tiny() + e.narrowing(product)))
      .up_to(fused)
      .up_to(x + e.computed(product))
      .or_else(x + e.narrowed(product))
      .any_zero();
};

template <int sign>
Expected expect_sum(const Call& call, const Range& range) {
  if (is_complex(call.results[0].dtype)) {
    return expect_complex_sum(call, range, sign * call.attrs.number("alpha"));
  }
  const auto whole = [](const WholeElement& e) -> Whole {
    return e.x + sign * wrapping(e.z) * e.y;
  };
  return expect_pointwise({scaled_sum<sign>, whole, Casting::free}, call, range);
}

Expected expect_mul(const Call& call, const Range& range) {
  if (is_complex(call.results[0].dtype)) return expect_complex_product(call, range);
  return expect_pointwise(
      {[](const auto& e) { return static_cast<double>(e.x) * static_cast<double>(e.y); },
       [](const WholeElement& e) -> Whole { return wrapping(e.x) * e.y; }},
      call, range);
}

// The quotient rounded towards zero, and what it leaves.
struct Division {
  std::int64_t quotient;
  std::int64_t rest;
};

template <bool floored, std::int64_t Division::* part>
Whole divide(const WholeElement& e) {
  if (e.y == 0 || (e.y == -1 && e.x == std::get<std::int64_t>(lowest(e.dtype)))) return {};
  Division division{e.x / e.y, e.x % e.y};
  if (floored && division.rest != 0 && (division.rest < 0) != (e.y < 0)) {
    division = {division.quotient - 1, division.rest + e.y};
  }
  return division.*part;
}

// The quotient is rounded first, so 1 / 0.1 may give 10.
constexpr auto truncated_quotient = [](const auto& e) {
  const Allowed quotient = e.quotient(e.x, e.y);
  const auto whole = [&](double value) { return std::trunc(e.computed(value)); };
  Allowed allowed = Allowed(whole(quotient.value)).up_to(std::trunc(quotient.value));
  allowed = allowed.up_to(whole(quotient.low)).up_to(whole(quotient.high));
  if (e.fast) allowed = allowed.up_to(std::trunc(e.narrowed(quotient.value)));
  return allowed.or_else(whole(quotient.other), !std::isfinite(quotient.other));
};

// The floor of the exact quotient, as in Python, so 1 / 0.1 gives 9.
constexpr auto floored_quotient = [](const auto& e) {
  const double x = e.x;
  const double y = e.y;
  const double quotient = x / y;
  if (y == 0 || std::isnan(quotient)) return Allowed(quotient);
  // By way of the remainder, an infinite dividend gives NaN.
  if (std::isinf(quotient)) return Allowed(quotient).with(leeway::or_nan, std::isinf(x));
  double result = std::floor(quotient);
  const double rest = std::isinf(y) ? x : std::fma(-result, y, x);
  if (rest != 0 && (rest < 0) != (y < 0)) result -= 1;
  // (x - remainder) / y is rounded up to four times, and then to the nearest integer.
  const double error = 4 * e.u * std::abs(result) + 3 * e.narrowing(result);
  Allowed allowed = e.within(result, error < 0.5 ? 0 : error + 0.5);
  if (e.is_single(1) && e.overflows(1 / y)) allowed = allowed.with(or_overflow);
  if (!e.fast) return allowed;
  const Allowed rough = e.quotient(x, y);
  return allowed.up_to(std::floor(rough.low))
      .up_to(std::floor(rough.high))
      .up_to(std::floor(e.narrowed(quotient)))
      .with(or_overflow, e.overflows(1 / y));
};

Expected expect_div(const Call& call, const Range& range) {
  Rules rules{[](const auto& e) { return e.quotient(e.x, e.y); }};
  if (call.attrs.has("rounding_mode")) {
    rules = call.attrs.text("rounding_mode") == "floor"
                ? Rules{floored_quotient, divide<true, &Division::quotient>}
                : Rules{truncated_quotient, divide<false, &Division::quotient>};
  }
  return expect_pointwise(rules, call, range);
}

// A zero has the dividend's sign in PyTorch, and the divisor's in Python.
constexpr auto floored_remainder = [](const auto& e) {
  const double y = e.y;
  const double rest = std::fmod(e.x, e.y);
  return Allowed(rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest).any_zero();
};

// Kernels take a root for the exponents 0.5 and -0.5, and divide by a square for -2.
constexpr auto power = []<class T>(const Element<T>& e) {
  // Such an exponent is even; glibc's powl gets the power of -inf to -2^63 wrong.
  const T result = std::pow(std::abs(e.y) >= 0x1p53 ? std::abs(e.x) : e.x, e.y);
  T fast_error = 0;
  if (e.fast && result != 0) {
    const T exponent = 8 * std::abs(e.y) + 4 * std::abs(std::log(std::abs(result)));
    fast_error = std::abs(result) * std::expm1(exponent * e.u) + 2 * e.narrowing(result);
    if (e.y == -2) fast_error += 2 * result * result * e.narrowing(1 / result);
  }
  const Allowed allowed = e.ulps(result, 16, std::isnan(fast_error) ? 0 : fast_error);
  if (e.y == -2) return allowed.or_else(1 / e.narrowed(e.x * e.x));
  if (std::abs(e.y) != 0.5 || e.x > 0) return allowed;
  return allowed.or_else(e.y > 0 ? std::sqrt(e.x) : 1 / std::sqrt(e.x));
};

Whole whole_power(const WholeElement& e) {
  if (e.y < 0 && e.x != 1 && e.x != -1) return 0;
  if (e.y < 0) return e.y % 2 == 0 ? 1 : e.x;
  std::uint64_t result = 1;
  for (int bit = std::bit_width(wrapping(e.y)) - 1; bit >= 0; --bit) {
    result *= (e.y >> bit & 1) != 0 ? result * e.x : result;
  }
  return result;
}

// A cast may lose the sign of a NaN.
constexpr auto sign_copied = [](const auto& e) {
  const double result = std::copysign(e.x, e.y);
  return Allowed(result).or_else(-result, std::isnan(e.y));
};

template <class Compare>
Rules comparison() {
  return {.real = [](const auto& e) { return Compare{}(e.x, e.y); },
          .whole = [](const WholeElement& e) -> Whole { return Compare{}(e.x, e.y); },
          .casting = Casting::required,
          .predicate = true};
}

template <class Connect>
Rules logical() {
  return {.real = [](const auto& e) { return Connect{}(e.x != 0, e.y != 0); },
          .whole = [](const WholeElement& e) -> Whole { return Connect{}(e.x != 0, e.y != 0); },
          .casting = Casting::free,
          .predicate = true};
}

template <class Combine>
Rules bitwise() {
  return {.whole = [](const WholeElement& e) -> Whole { return Combine{}(e.x, e.y); }};
}

}  // namespace

std::vector<Reference> binary_references() {
  std::vector<Reference> all{
      {"add", expect_sum<1>}, {"sub", expect_sum<-1>}, {"mul", expect_mul}, {"div", expect_div}};
  const auto add = [&](const char* op, const Rules& rules) {
    all.push_back(pointwise_reference(op, rules));
  };
  add("remainder", {floored_remainder, divide<true, &Division::rest>, Casting::free});
  add("fmod", {[](const auto& e) { return std::fmod(e.x, e.y); }, divide<false, &Division::rest>,
               Casting::free});
  add("pow", {.real = power, .whole = whole_power, .casting = Casting::free, .selects = true});
  add("atan2", {[](const auto& e) { return e.ulps(std::atan2(e.x, e.y), 6); }});
  add("maximum", {.real = [](const auto& e) { return Allowed(greater_of(e.x, e.y)).any_zero(); },
                  .whole = [](const WholeElement& e) -> Whole { return std::max(e.x, e.y); },
                  .selects = true});
  add("minimum", {.real = [](const auto& e) { return Allowed(lesser_of(e.x, e.y)).any_zero(); },
                  .whole = [](const WholeElement& e) -> Whole { return std::min(e.x, e.y); },
                  .selects = true});
  add("copysign", {sign_copied});
  add("eq", comparison<std::equal_to<>>());
  add("ne", comparison<std::not_equal_to<>>());
  add("lt", comparison<std::less<>>());
  add("le", comparison<std::less_equal<>>());
  add("gt", comparison<std::greater<>>());
  add("ge", comparison<std::greater_equal<>>());
  add("logical_and", logical<std::logical_and<>>());
  add("logical_or", logical<std::logical_or<>>());
  add("logical_xor", logical<std::not_equal_to<>>());
  add("bitwise_and", bitwise<std::bit_and<>>());
  add("bitwise_or", bitwise<std::bit_or<>>());
  add("bitwise_xor", bitwise<std::bit_xor<>>());
  return all;
}

}  // namespace opcert
