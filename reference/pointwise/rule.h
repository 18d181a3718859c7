// A pointwise op's reference is a rule for one element:
//
//   pointwise_reference("exp", {.real = [](const auto& e) { return e.ulps(std::exp(e.x), 3); }})
//
// Broadcasting, promotion and the cast to `out` are the same for all ops, and done for the rule.
#pragma once

#include <opcert/reference/bounds/interval.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace opcert::pointwise {

// What a kernel may have in its compute type, before it rounds to the result's.
struct Allowed {
  Allowed(double only)  // NOLINT(google-explicit-constructor): a rule may return a plain value
      : value(only), low(only), high(only), other(only) {}

  // Stretches the interval to another result that is as good.
  Allowed up_to(double result) const {
    if (!std::isfinite(result) || !std::isfinite(value)) return or_else(result);
    Allowed wider = *this;
    wider.low = std::min(low, result);
    wider.high = std::max(high, result);
    return wider;
  }
  // One more result, and nothing on the way there.
  Allowed or_else(double result, bool when = true) const {
    Allowed more = *this;
    if (when) more.other = result;
    return more;
  }
  Allowed with(Leeway more, bool when = true) const {
    Allowed freer = *this;
    if (when) freer.leeway |= more;
    return freer;
  }
  Allowed any_zero() const { return with(leeway::zero_sign); }

  double value;
  double low;
  double high;
  double other;
  Leeway leeway = leeway::none;
};

inline constexpr Leeway or_overflow = leeway::or_nan | leeway::or_infinity;

// The operands of one element: the inputs, then the number attributes.
template <class Value>
struct Operands {
  Value x;
  Value y;
  Value z;
  Value w;
  DType dtype;      // that they are promoted to
  unsigned absent;  // a bit for each one that is None
  unsigned single;  // and for each one that is the same for all elements
  bool fast;

  bool has(unsigned operand) const { return (absent >> operand & 1U) == 0; }
  bool is_single(unsigned operand) const { return (single >> operand & 1U) != 0; }
};

// Rules for bool and integers need not wrap their result; nothing means unspecified.
using WholeElement = Operands<std::int64_t>;
using Whole = std::optional<std::int64_t>;
using WholeRule = Whole (*)(const WholeElement&);

// Two's complement arithmetic without overflow.
inline std::uint64_t wrapping(std::int64_t value) { return value; }

// T is double where kernels compute in f32, and long double for f64.
template <class T>
struct Element : Operands<T>, Precision<T> {
  using P = Precision<T>;
  using Operands<T>::dtype;
  using Operands<T>::fast;
  static constexpr T u = P::unit;

  // Rounded to the kernel's compute type.
  static double computed(double value) { return static_cast<typename P::Compute>(value); }
  static bool overflows(T value) { return std::abs(value) > P::largest * (1 - 4 * u); }

  // What one rounding can lose of a tiny result.
  T tiny() const { return fast ? P::least_normal : P::least_subnormal; }
  T if_fast(T error) const { return fast ? error : 0; }

  // Under `fast` a kernel may round intermediates to 16 bits; these say what comes of that.
  double narrowed(double value) const { return fast ? round_to(dtype, value) : computed(value); }
  T narrowing(T value) const {
    if (!fast || size_of(dtype) != 2) return 0;
    return dtype == f16 ? 0x1p-11 * std::abs(value) + 0x1p-25 : 0x1p-8 * std::abs(value);
  }

  static Allowed within(T result, T error) {
    Allowed allowed(result);
    if (std::isfinite(result) && error > 0) {
      allowed.low = result - error;
      allowed.high = result + error;
    }
    return allowed;
  }
  // Off by at most `count` ulp, and under `fast` by `fast_error` more.
  Allowed ulps(T result, int count, T fast_error = 0) const {
    const T error = result == 0 ? 0 : count * (P::ulp * std::abs(result) + P::least_subnormal);
    return within(result, error + if_fast(fast_error));
  }
  // a / b. One divisor for all elements may be inverted once; under `fast`, any.
  Allowed quotient(double a, double b) const {
    const double result = a / b;
    if (!fast) {
      return this->is_single(1) ? Allowed(result).up_to(a * computed(1 / b)) : Allowed(result);
    }
    const double inverse = std::abs(1 / b) < P::least_normal ? 0 / b : computed(1 / b);
    return within(result, P::error_of(result, 2.5)).or_else(a * inverse);
  }
};

// Holds a generic lambda, compiled for both precisions.
struct RealRule {
  RealRule() = default;
  template <class Rule>
  RealRule(Rule /*rule*/)  // NOLINT(google-explicit-constructor): as in {.real = [](...) {...}}
      : for_f32([](const Element<double>& e) -> Allowed { return Rule{}(e); }),
        for_f64([](const Element<long double>& e) -> Allowed { return Rule{}(e); }),
        values(values_of<Rule>) {}

  Allowed (*for_f32)(const Element<double>&) = nullptr;
  Allowed (*for_f64)(const Element<long double>&) = nullptr;
  // Only the `value` of for_f32, for each of many x. Inlined there, the bounds cost nothing.
  void (*values)(Element<double> element, std::span<const float> x, double* results) = nullptr;

 private:
  template <class Rule>
  [[gnu::flatten]] static void values_of(Element<double> element, std::span<const float> x,
                                         double* results) {
    for (const float one : x) {
      element.x = one;
      *results++ = Allowed(Rule{}(element)).value;
    }
  }
};

// What a kernel may do with an operand that the promoted dtype does not hold exactly.
enum class Casting : std::uint8_t {
  required,     // round it to that dtype, as a comparison must
  free,         // that, or keep more of it
  not_numbers,  // the same, but a plain number goes to 16 bits only under `fast`
};

struct Rules {
  RealRule real;
  WholeRule whole = nullptr;
  Casting casting = Casting::not_numbers;
  bool predicate = false;  // the operands promote among themselves, since the result is bool
  bool selects = false;    // the result is an operand, so a true bool may keep its byte
  int mask = -1;           // the input that is one
};

Expected expect_pointwise(const Rules& rules, const Call& call, const Range& range);

// The `expect` of a pointwise op's Reference. It has a name so that a Screen can find its rules.
struct ByRules {
  Rules rules;
  Rules (*choose)(const Attrs&) = nullptr;  // in their place, where they depend on a text attribute

  Rules rules_for(const Attrs& attrs) const { return choose != nullptr ? choose(attrs) : rules; }
  Expected operator()(const Call& call, const Range& range) const {
    return expect_pointwise(rules_for(call.attrs), call, range);
  }
};
Reference pointwise_reference(std::string op, const Rules& rules);

// For results of complex dtype: x + factor * y, and x * y.
Expected expect_complex_sum(const Call& call, const Range& range, double factor);
Expected expect_complex_product(const Call& call, const Range& range);

// The greater of two, or the lesser; NaN if either is.
inline double greater_of(double a, double b) { return std::isnan(a) || a > b ? a : b; }
inline double lesser_of(double a, double b) { return std::isnan(a) || a < b ? a : b; }

}  // namespace opcert::pointwise
