// round: to the nearest integer, with ties to even; or to `decimals` places, in any accepted way.
#include <opcert/reference/arrays/numbers.h>
#include <opcert/reference/arrays/piecewise.h>
#include <opcert/reference/families.h>
#include <opcert/specs/decimal.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace opcert {
namespace {

// Further out, every power of ten is infinite and every value rounds to itself or to zero.
constexpr std::int64_t most_decimals = 2000;

// Eigen's own rint loses the sign of -0 where it lacks SSE4.1.
Reals nearest_integers(const Reals& x) {
  return x.unaryExpr([](double value) { return std::rint(value); });
}

double power_of_ten(DType dtype, std::int64_t decimals) {
  return parse_rounded(dtype, "1e" + std::to_string(std::abs(decimals)));
}

// PyTorch's formula, with every step rounded to one type. Double has over twice the digits of the
// narrower types, so a product or quotient that is rounded through it is still correctly rounded.
struct Formula {
  DType arithmetic = f32;
  double power = 1;        // ten to the size of `decimals`
  int division_error = 0;  // in representable values

  Reals divide(const Reals& x) const {
    Reals quotients = rounded_to(arithmetic, x / power);
    if (division_error == 0) return quotients;
    return quotients.unaryExpr([&](double value) {
      const bool exact = value == 0 || !std::isfinite(value);
      return exact ? value : next_after(arithmetic, value, division_error);
    });
  }
  Reals multiply(const Reals& x) const { return rounded_to(arithmetic, x * power); }

  Reals operator()(const Reals& x, std::int64_t decimals) const {
    return decimals > 0 ? divide(nearest_integers(multiply(x)))
                        : multiply(nearest_integers(divide(x)));
  }
};

// The first is the one that PyTorch uses on the CPU.
std::vector<Formula> accepted_formulas(DType dtype, std::int64_t decimals, Accuracy accuracy) {
  const DType compute = dtype == f64 ? f64 : f32;
  const double power = power_of_ten(compute, decimals);
  std::vector<Formula> formulas{{compute, power}};
  // On CUDA it keeps 16-bit types as they are.
  if (dtype != compute) formulas.push_back({dtype, round_to(dtype, power)});

  if (accuracy == Accuracy::fast) {
    // Division to 2.5 ulp; in 16 bits, a product with the rounded reciprocal.
    for (const int error : {-2, -1, 1, 2}) formulas.push_back({compute, power, error});
    for (const int error : {-1, 1}) {
      if (dtype != compute) formulas.push_back({dtype, round_to(dtype, power), error});
    }
  }
  // Where the type cannot hold the power, pow() may return a neighbour of the nearest value.
  const std::int64_t most_exact_places = compute == f64 ? 22 : 10;
  if (std::abs(decimals) > most_exact_places && std::isfinite(power)) {
    for (const int error : {-1, 1})
      formulas.push_back({compute, next_after(compute, power, error)});
  }
  return formulas;
}

// Long double settles most values, unless its own error could reach one of the two roundings.
std::optional<double> settled_in_long_double(double x, long double scale) {
  constexpr long double error = 8 * std::numeric_limits<long double>::epsilon();
  const long double scaled = x * scale;
  if (std::abs(scaled) > 0x1p56L) return x;  // it moves by far less than half a step
  const long double whole = std::rint(scaled * (1 - error));
  const auto result = static_cast<double>(whole / scale * (1 - error));
  const bool settled = whole == std::rint(scaled * (1 + error)) &&
                       result == static_cast<double>(whole / scale * (1 + error));
  return settled ? std::optional(result) : std::nullopt;
}

// Whether rounding to double first could have changed what `value` rounds to in a narrower type.
bool is_beside_tie(DType dtype, double value) {
  return round_to(dtype, value * (1 - 0x1p-50)) != round_to(dtype, value * (1 + 0x1p-50));
}

// The decimal result itself, rounded once to the dtype.
Reals exact_results(const Reals& x, DType dtype, std::int64_t decimals) {
  // Double has room for 25 bits times 5^10, so here neither of its roundings can cross a tie.
  if (dtype != f64 && std::abs(decimals) <= 10) {
    return rounded_to(dtype, Formula{f64, power_of_ten(f64, decimals)}(x, decimals));
  }
  const long double scale = std::pow(10.0L, decimals);
  return x.unaryExpr([&](double value) {
    if (!std::isfinite(value)) return value;
    const auto settled = settled_in_long_double(value, scale);
    if (settled && (dtype == f64 || !is_beside_tie(dtype, *settled))) {
      return round_to(dtype, *settled);
    }
    return parse_rounded(dtype, Decimal::of(value).rounded(decimals).text());
  });
}

Expected expect_decimals(const Reals& x, DType dtype, std::int64_t decimals, Accuracy accuracy) {
  std::vector<Reals> results;
  for (const Formula& formula : accepted_formulas(dtype, decimals, accuracy)) {
    results.push_back(formula(x, decimals));
  }
  const Reals exact = exact_results(x, dtype, decimals);
  results.push_back(exact);
  if (accuracy == Accuracy::fast) {
    results.push_back(flushed(dtype, results.front()));
    results.emplace_back((flushed(dtype, x) == 0).select(x * 0.0, exact));
  }

  // Where the formula overflows, a report should show the true result as the expected one.
  Expected expected{.value = from_reals(dtype, results[0].isFinite().select(results[0], exact)),
                    .leeway = leeway::nan_payload,
                    .alternative_note = "other decimal rounding"};
  for (const Reals& result : results) {
    Array alternative = from_reals(dtype, result);
    if (alternative != expected.value) expected.alternatives.push_back(std::move(alternative));
  }
  return expected;
}

Expected expect_round(const Call& call, const Range& range) {
  const Array input = call.inputs[0].read(range.begin, range.count);
  const DType dtype = input.dtype();
  if (!is_floating(dtype)) return {.value = input};
  const std::int64_t given = call.attrs.has("decimals") ? call.attrs.integer("decimals") : 0;
  const std::int64_t decimals = std::clamp(given, -most_decimals, most_decimals);
  return piecewise(range.count, [&](std::int64_t begin, std::int64_t count) -> Expected {
    const Reals x = to_reals(input.slice(begin, count));
    if (decimals != 0) return expect_decimals(x, dtype, decimals, call.accuracy);
    return {.value = from_reals(dtype, nearest_integers(x)), .leeway = leeway::nan_payload};
  });
}

}  // namespace

std::vector<Reference> round_references() { return {{"round", expect_round}}; }

}  // namespace opcert
