// Pointwise ops of one tensor, the activations among them. The bounds in ulp are those that
// OpenCL's full profile has for f32, except for sqrt and reciprocal, where it allows more than
// `strict` does. docs/reference/accuracy.md has them all in one table.
#include <opcert/reference/families.h>
#include <opcert/reference/pointwise/rule.h>

#include <numbers>

namespace opcert {
namespace {

using namespace pointwise;

// What `fast` adds. The absolute errors are the documented ones of a GPU's instructions, in units
// of u, so that an f64 kernel still cannot go through f32.

// 2 to a rounded product.
template <class T>
T fast_exp_error(const Element<T>& e, T result) {
  return (4 + 2 * std::abs(e.x)) * e.u * std::abs(result) + e.narrowing(result);
}
// The argument is reduced in working precision.
template <class T>
T fast_sine_error(const Element<T>& e) {
  return (10 + 4 * std::abs(e.x)) * e.u;
}
constexpr int fast_log_error = 8;
constexpr int fast_tanh_error = 1 << 13;
constexpr int fast_erf_error = 16;

template <class T>
Allowed exponential(const Element<T>& e, T result, int ulps) {
  return e.ulps(result, ulps, fast_exp_error(e, result));
}

template <class T>
Allowed logarithm(const Element<T>& e, T result) {
  return e.ulps(result, 3, fast_log_error * e.u + 2 * e.narrowing(result));
}

template <class T>
Allowed tangent(const Element<T>& e) {
  const T result = std::tan(e.x);
  if (!e.fast) return e.ulps(result, 5);
  const T cosine = std::max<T>(std::abs(std::cos(e.x)) - fast_sine_error(e), 0);
  return e.ulps(result, 8, fast_sine_error(e) * (1 + std::abs(result)) / cosine)
      .with(leeway::or_infinity, cosine == 0);
}

// scale * sigmoid(x). The error of exp counts only as far as exp(-x) weighs in 1 + exp(-x).
template <class T>
Allowed logistic(const Element<T>& e, T scale) {
  const T power = std::exp(-e.x);
  const T sigmoid = 1 / (1 + power);
  const T result = scale * sigmoid;
  const T reach = sigmoid == 1 ? 0 : std::abs(e.x) * (1 - sigmoid);
  const T error = (13 + 2.4 * reach) * e.u * std::abs(result) + e.tiny() +
                  std::abs(scale) * (4 * e.tiny() + 3 * e.narrowing(sigmoid));
  // Where exp(-x) overflows, the textbook formula gives zero.
  const bool vanishes = sigmoid < 0.5 && !std::isfinite(e.narrowed(power * (1 + 256 * e.u)));
  return e.within(result, sigmoid == 0 || scale == 0 ? 0 : error).or_else(0, vanishes).any_zero();
}

// x * share, where the share in [0, 1] is half of a sum that cancels.
template <class T>
Allowed gated(const Element<T>& e, T share, int fast_error) {
  if (std::isinf(e.x) && e.x < 0) return Allowed(0).with(leeway::or_nan).any_zero();
  const T relative = (20 + e.if_fast(fast_error)) * e.u + 3 * e.narrowing(1);
  return e.within(e.x * share, e.x == 0 ? 0 : relative * std::abs(e.x) + 2 * e.tiny())
      .with(leeway::or_infinity, e.x > 0 && e.overflows(2 * e.x))
      .any_zero();
}

constexpr auto gelu_erf = []<class T>(const Element<T>& e) {
  return gated(e, std::erfc(-e.x / std::numbers::sqrt2_v<T>) / 2, fast_erf_error);
};

// (1 + tanh(t)) / 2 is sigmoid(2 t).
constexpr auto gelu_tanh = []<class T>(const Element<T>& e) {
  constexpr T scale = std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
  const T inner = scale * (e.x + static_cast<T>(0.044715L) * e.x * e.x * e.x);
  return gated(e, 1 / (1 + std::exp(-2 * inner)), fast_tanh_error / 2);
};

Rules gelu_rules(const Attrs& attrs) {
  return {attrs.text("approximate") == "tanh" ? RealRule(gelu_tanh) : RealRule(gelu_erf)};
}

// y is beta, and z the threshold.
constexpr auto softplus = []<class T>(const Element<T>& e) {
  const T scaled = e.x * e.y;
  const T rounded = e.computed(static_cast<double>(e.x) * static_cast<double>(e.y));
  if (scaled > e.z && rounded > e.z) {
    // A kernel may choose between the scaled values, and then divide by beta.
    int exponent = 0;
    const bool scales_exactly = std::abs(std::frexp(e.y, &exponent)) == 0.5;
    return e.within(e.x, scales_exactly ? 0 : 3 * e.u * std::abs(e.x));
  }
  const T small = std::exp(-std::abs(scaled));
  const T result = (std::max<T>(scaled, 0) + std::log1p(small)) / e.y;
  const T slope = (scaled > 0 ? 1 : small) / (1 + small);
  const T carried = slope == 0 ? 0 : slope * (6 + 3.4 * std::abs(scaled)) * e.u + 5 * e.tiny();
  const T of_log = e.if_fast((fast_log_error + 1) * e.u) + 3 * e.narrowing(1 + std::abs(scaled));
  const T error = 7 * e.u * std::abs(result) + (carried + of_log) / std::abs(e.y) + e.tiny();
  return e.within(result, error)
      .or_else(e.x, scaled > e.z || rounded > e.z)
      .with(leeway::or_infinity, scaled > 0 && !std::isfinite(e.narrowed(1.001 / small)))
      .any_zero();
};

// y is alpha.
constexpr auto elu = []<class T>(const Element<T>& e) {
  if (e.x > 0) return Allowed(e.x);
  const T result = e.y * std::expm1(e.x);
  const T of_exp = 3 * e.tiny() + e.if_fast(8 * e.u) + 2 * e.narrowing(1);
  return e
      .within(result, e.x == 0 ? 0 : 8 * e.u * std::abs(result) + of_exp * std::abs(e.y) + e.tiny())
      .any_zero();
};

constexpr auto selu = []<class T>(const Element<T>& e) {
  constexpr auto scale = static_cast<T>(1.0507009873554804934193349852946L);
  constexpr auto alpha = static_cast<T>(1.6732632423543772848170429916717L);
  if (e.x >= 0) return e.ulps(scale * e.x, 1).any_zero();
  const T result = scale * alpha * std::expm1(e.x);
  return e.ulps(result, 6, 16 * e.u + 6 * e.narrowing(1) + 6 * e.tiny()).any_zero();
};

// scale * clamp(x / 6 + 1 / 2, 0, 1). That sum may cancel after its first term was rounded.
template <class T>
Allowed ramp(const Element<T>& e, T scale) {
  if (e.x < -3) return Allowed(0).with(leeway::or_nan, std::isinf(scale)).any_zero();
  const T result = scale * (lesser_of(e.x, 3) + T{3}) / 6;
  const T cancelled = e.x > 3 ? 0 : e.u + e.narrowing(1);
  const T error = 4 * e.u * std::abs(result) + 3 * e.narrowing(result) + 2 * e.tiny();
  return e.within(result, scale == 0 ? 0 : error + cancelled * std::abs(scale))
      .with(leeway::or_infinity, !std::isfinite(e.narrowed(6 * scale)))
      .any_zero();
}

// The relative errors of exp, log1p and tanh add up, and none of them magnifies another's.
constexpr auto mish = []<class T>(const Element<T>& e) {
  if (std::isinf(e.x) && e.x < 0) return Allowed(0).with(leeway::or_nan).any_zero();
  const T result = e.x * std::tanh(std::log1p(std::exp(e.x)));
  const T relative = (22 + 3.4 * std::max<T>(-e.x, 0)) * e.u;
  const T of_share = 6 * e.tiny() + e.if_fast(fast_tanh_error * e.u) + 3 * e.narrowing(1);
  const T error = relative * std::abs(result) + of_share * std::abs(e.x) + e.tiny();
  return e.within(result, e.x == 0 ? 0 : error).any_zero();
};

// y is the slope.
constexpr auto leaky_relu = [](const auto& e) {
  const double x = e.x;
  return Allowed(x > 0 ? x : x * static_cast<double>(e.y)).with(leeway::zero_sign, x == 0);
};

// y, z and w stand for NaN and the infinities.
constexpr auto nan_to_num = [](const auto& e) -> double {
  if (std::isnan(e.x)) return e.y;
  if (!std::isinf(e.x)) return e.x;
  if (e.x > 0) return e.has(2) ? e.z : to_double(highest(e.dtype));
  return e.has(3) ? e.w : to_double(lowest(e.dtype));
};

constexpr auto sign = [](const auto& e) { return (e.x > 0) - (e.x < 0); };

Whole unchanged(const WholeElement& e) { return e.x; }

template <class Test>
Rules predicate(Test test) {
  return {.real = test,
          .whole = [](const WholeElement& e) -> Whole { return Test{}(e); },
          .predicate = true};
}

}  // namespace

std::vector<Reference> unary_references() {
  std::vector<Reference> all;
  const auto add = [&](const char* op, const Rules& rules) {
    all.push_back(pointwise_reference(op, rules));
  };
  const auto real = [&](const char* op, RealRule rule) { add(op, {rule}); };

  add("abs",
      {.real = [](const auto& e) { return std::abs(e.x); },
       .whole = [](const WholeElement& e) -> Whole { return e.x < 0 ? -wrapping(e.x) : e.x; },
       .selects = true});
  add("neg", {.real = [](const auto& e) { return -e.x; },
              .whole = [](const WholeElement& e) -> Whole { return -wrapping(e.x); }});
  add("sign", {.real = [](const auto& e) { return Allowed(sign(e)).any_zero(); },
               .whole = [](const WholeElement& e) -> Whole { return sign(e); },
               .selects = true});
  add("floor", {[](const auto& e) { return std::floor(e.x); }, unchanged});
  add("ceil", {[](const auto& e) { return std::ceil(e.x); }, unchanged});
  add("trunc", {[](const auto& e) { return std::trunc(e.x); }, unchanged});
  real("frac", [](const auto& e) { return Allowed(e.x - std::trunc(e.x)).any_zero(); });
  real("reciprocal", [](const auto& e) { return e.quotient(1, e.x); });
  add("square", {[](const auto& e) { return static_cast<double>(e.x) * static_cast<double>(e.x); },
                 [](const WholeElement& e) -> Whole { return wrapping(e.x) * e.x; }});
  real("sqrt", [](const auto& e) { return e.ulps(std::sqrt(e.x), e.fast ? 3 : 1); });
  real("rsqrt", [](const auto& e) {
    const auto result = 1 / std::sqrt(e.x);
    return e.ulps(result, e.fast ? 6 : 2, e.narrowing(result));
  });

  real("exp", [](const auto& e) { return exponential(e, std::exp(e.x), 3); });
  real("exp2", [](const auto& e) { return exponential(e, std::exp2(e.x), 3); });
  real("expm1", [](const auto& e) { return e.ulps(std::expm1(e.x), 3); });
  real("log", [](const auto& e) { return logarithm(e, std::log(e.x)); });
  real("log2", [](const auto& e) { return logarithm(e, std::log2(e.x)); });
  real("log10", [](const auto& e) { return logarithm(e, std::log10(e.x)); });
  real("log1p", [](const auto& e) { return e.ulps(std::log1p(e.x), 2); });
  real("sin", [](const auto& e) { return e.ulps(std::sin(e.x), 4, fast_sine_error(e)); });
  real("cos", [](const auto& e) { return e.ulps(std::cos(e.x), 4, fast_sine_error(e)); });
  real("tan", [](const auto& e) { return tangent(e); });
  real("asin", [](const auto& e) { return e.ulps(std::asin(e.x), 4); });
  real("acos", [](const auto& e) { return e.ulps(std::acos(e.x), 4); });
  real("atan", [](const auto& e) { return e.ulps(std::atan(e.x), 5); });
  real("sinh", [](const auto& e) { return exponential(e, std::sinh(e.x), 4); });
  real("cosh", [](const auto& e) { return exponential(e, std::cosh(e.x), 4); });
  real("tanh", [](const auto& e) { return e.ulps(std::tanh(e.x), 5, fast_tanh_error * e.u); });
  real("asinh", [](const auto& e) { return e.ulps(std::asinh(e.x), 4); });
  real("acosh", [](const auto& e) { return e.ulps(std::acosh(e.x), 4); });
  real("atanh", [](const auto& e) { return e.ulps(std::atanh(e.x), 5); });
  real("erf", [](const auto& e) { return e.ulps(std::erf(e.x), 16, fast_erf_error * e.u); });
  real("erfc", [](const auto& e) { return e.ulps(std::erfc(e.x), 16); });

  add("isnan", predicate([](const auto& e) { return std::isnan(e.x); }));
  add("isinf", predicate([](const auto& e) { return std::isinf(e.x); }));
  add("isfinite", predicate([](const auto& e) { return std::isfinite(e.x); }));
  add("logical_not", predicate([](const auto& e) { return e.x == 0; }));
  add("bitwise_not", {.whole = [](const WholeElement& e) -> Whole {
        return e.dtype == boolean ? 1 - e.x : ~e.x;
      }});
  add("nan_to_num", {.real = nan_to_num, .whole = unchanged, .selects = true});

  add("relu", {[](const auto& e) { return Allowed(greater_of(e.x, 0)).any_zero(); },
               [](const WholeElement& e) -> Whole { return std::max<std::int64_t>(e.x, 0); }});
  real("leaky_relu", leaky_relu);
  real("elu", elu);
  real("sigmoid", []<class T>(const Element<T>& e) { return logistic<T>(e, 1); });
  real("silu", [](const auto& e) { return logistic(e, e.x); });
  all.push_back({"gelu", ByRules{.choose = gelu_rules}});
  real("softplus", softplus);
  real("hardsigmoid", []<class T>(const Element<T>& e) { return ramp<T>(e, 1); });
  real("hardswish", [](const auto& e) { return ramp(e, e.x); });
  real("mish", mish);
  real("selu", selu);
  add("hardtanh",
      {[](const auto& e) { return Allowed(lesser_of(greater_of(e.x, e.y), e.z)).any_zero(); },
       [](const WholeElement& e) -> Whole { return std::min(std::max(e.x, e.y), e.z); }});
  return all;
}

}  // namespace opcert
