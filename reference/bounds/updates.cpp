#include <opcert/reference/bounds/updates.h>

#include <opcert/reference/arrays/cast.h>
#include <opcert/reference/arrays/take.h>
#include <opcert/reference/bounds/interval.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace opcert {
namespace {

// Whether each element's own value takes part in its result.
std::vector<bool> own_values_kept(const Call& call, const Updates& updates, std::int64_t count) {
  std::vector<bool> kept(count, true);
  if (!call.attrs.has("include_self") || call.attrs.flag("include_self")) return kept;
  for (const std::int64_t target : updates.targets) kept[target] = false;
  return kept;
}

Expected expect_whole_sums(const Array& input, const Updates& updates, std::uint64_t alpha) {
  Wholes sums = to_wholes(input);
  const Wholes terms = to_wholes(updates.values);
  for (std::int64_t i = 0; i < terms.size(); ++i) {
    std::int64_t& sum = sums[updates.targets[i]];
    sum = static_cast<std::int64_t>(static_cast<std::uint64_t>(sum) + alpha * terms[i]);
  }
  Expected expected{.value = from_wholes(input.dtype(), sums)};
  if (input.dtype() == boolean) {
    // A true byte may stay as it was.
    Array kept(boolean, input.size());
    writable_map_as<std::uint8_t>(kept) =
        map_as<std::uint8_t>(input).max(map_as<std::uint8_t>(expected.value));
    expected.alternatives.push_back(kept);
  }
  return expected;
}

// The terms of one element, or of one part of a complex element.
template <class T>
struct Addends {
  void add(T term) {
    sum += term;
    ++count;
    if (!std::isfinite(term)) return;
    (term > 0 ? above : below) += std::abs(term);
    const auto narrow = static_cast<double>(term);
    whole = whole && std::abs(narrow) < 0x1p62 &&
            term == static_cast<T>(static_cast<std::int64_t>(narrow));
  }

  T sum = 0;
  T above = 0;  // every partial sum of the finite terms lies in [-below, above]
  T below = 0;
  std::int64_t count = 0;
  bool whole = true;
};

// The op is defined as `+=` on the result, and GPUs do just that with atomics. So each addition may
// round to the result's own type, a 16-bit one too; and CUDA's atomic on f32 flushes subnormals.
template <class T>
Expected expect_real_sums(const Call& call, const Array& input, const Updates& updates) {
  const DType part = part_of(input.dtype());
  const int parts = is_complex(input.dtype()) ? 2 : 1;
  const Reals start = to_reals(input);
  const Reals added = to_reals(updates.values);
  std::vector<Addends<T>> elements(start.size());
  const double alpha = call.attrs.has("alpha") ? call.attrs.number("alpha") : 1;
  const std::vector<bool> kept = own_values_kept(call, updates, input.size());
  for (std::int64_t i = 0; i < start.size(); ++i) {
    if (kept[i / parts]) elements[i].add(start[i]);
  }
  for (std::int64_t i = 0; i < updates.targets.size(); ++i) {
    for (int j = 0; j < parts; ++j)
      elements[updates.targets[i] * parts + j].add(alpha * static_cast<T>(added[i * parts + j]));
  }

  const T unit = std::ldexp(T{1}, -info(part).digits);
  const T largest = to_double(highest(part));
  const T flushed = part != f64 || call.accuracy == Accuracy::fast ? Precision<T>::least_normal : 0;
  Eigen::ArrayX<T> value(start.size());
  Eigen::ArrayX<T> error(start.size());
  const T least = next_after(part, 0, 1);
  const bool averages = call.attrs.has("reduce") && call.attrs.text("reduce") == "mean";
  Integers may_overflow;
  Integers spoilt;
  for (std::int64_t i = 0; i < start.size(); ++i) {
    const Addends<T>& terms = elements[i];
    const T reach = std::max(terms.above, terms.below);
    value[i] = terms.sum;
    error[i] = 0;
    if (terms.count == 1 && kept[i / parts]) continue;
    // Alpha, and its product with a term, may each be rounded.
    const std::int64_t roundings = terms.count - 1 + (alpha != 1 ? 2 : 0);
    if (!terms.whole || reach * unit > 1 || round_to(part, alpha) != alpha) {
      error[i] = 3 * std::max<T>(roundings, 1) * flushed + (alpha != 1 ? roundings * least : 0);
      // A single addition is correctly rounded, which long double cannot say of f64.
      if (roundings > 1 || part == f64 || averages)
        error[i] += roundings * unit * (terms.above + terms.below);
      if ((roundings > 1 || averages) && reach + error[i] > largest)
        may_overflow.push_back(i / parts);
    }
    // A complex alpha's zero part meets an infinity.
    if (parts == 2 && call.attrs.has("alpha") && !std::isfinite(terms.sum))
      spoilt.push_back(i / parts);
    if (!averages) continue;
    // The count may be kept in the result's type too.
    const auto count = static_cast<T>(terms.count);
    if (count * unit > 1) spoilt.push_back(i);
    value[i] /= count;
    error[i] = error[i] / count + 2 * Precision<T>::unit * std::abs(value[i]);
  }
  Expected expected = expect_within(call, 0, value, error);
  expected.leeway |= leeway::zero_sign;
  for (const std::int64_t i : may_overflow)
    allow(expected, i, leeway::or_infinity | leeway::or_nan);
  for (const std::int64_t i : spoilt) allow(expected, i, leeway::unspecified);
  return expected;
}

// Each element, combined with the terms that are aimed at it.
template <class Numbers, class Combine>
Numbers folded(Numbers results, const Numbers& terms, const Wholes& targets, std::vector<bool> kept,
               Combine combine) {
  for (std::int64_t i = 0; i < terms.size(); ++i) {
    const std::int64_t at = targets[i];
    results[at] = kept[at] ? combine(results[at], terms[i]) : terms[i];
    kept[at] = true;
  }
  return results;
}

// Each multiplication may round to the result's type. Where some order leaves that type's normal
// range, anything passes.
template <class T>
Expected expect_real_products(const Call& call, const Array& input, const Updates& updates) {
  using Numbers = Eigen::ArrayX<T>;
  const std::vector<bool> kept = own_values_kept(call, updates, input.size());
  const auto fold = [&](auto part, auto combine) {
    const auto of = [&](const Array& values) -> Numbers {
      return to_reals(values).cast<T>().unaryExpr(part);
    };
    return folded(of(input), of(updates.values), updates.targets, kept, combine);
  };
  const auto size_of_finite = [](T x) -> T {
    return x == 0 || !std::isfinite(x) ? 1 : std::abs(x);
  };
  const Numbers value = fold([](T x) { return x; }, std::multiplies());
  const Numbers most =
      fold([&](T x) { return std::max<T>(size_of_finite(x), 1); }, std::multiplies());
  const Numbers least =
      fold([&](T x) { return std::min<T>(size_of_finite(x), 1); }, std::multiplies());
  const Numbers factors = fold([](T x) -> T { return std::abs(x) == 1 ? 0 : 1; }, std::plus());
  const DType dtype = input.dtype();
  const T unit = std::ldexp(T{1}, -info(dtype).digits);
  const Numbers growth =
      ((factors - 1).max(0) * unit).unaryExpr([](T x) { return x == 0 ? 0 : std::expm1(x); });
  Expected expected = expect_within(
      call, 0, value,
      Numbers(growth * value.unaryExpr(size_of_finite) * (value != 0).template cast<T>()));
  expected.leeway |= leeway::zero_sign;
  const T largest = to_double(highest(dtype));
  const T least_normal = std::ldexp(T{1}, min_exponent(dtype));
  for (const std::int64_t i : updates.targets) {
    if (most[i] * (1 + growth[i]) <= largest && least[i] >= least_normal * (1 + growth[i]))
      continue;
    allow(expected, i, leeway::unspecified);
  }
  return expected;
}

}  // namespace

Wholes counting(std::int64_t count) {
  Wholes numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Updates::Updates(Wholes aims, const Array& source, Wholes places, const Range& range)
    : targets(std::move(aims)) {
  std::int64_t kept = 0;
  for (std::int64_t i = 0; i < targets.size(); ++i) {
    if (targets[i] < range.begin || targets[i] >= range.begin + range.count) continue;
    targets[kept] = targets[i] - range.begin;
    places[kept++] = places[i];
  }
  targets.conservativeResize(kept);
  places.conservativeResize(kept);
  values = take(source, places);
}

Expected expect_sums(const Call& call, const Array& input, const Updates& updates) {
  if (is_inexact(input.dtype())) {
    return in_higher_precision(
        input.dtype(), [&]<class T>(T) { return expect_real_sums<T>(call, input, updates); });
  }
  // A double does not hold every i64.
  const auto* const whole = std::get_if<std::int64_t>(call.attrs.find("alpha"));
  const double alpha = call.attrs.has("alpha") ? call.attrs.number("alpha") : 1;
  return expect_whole_sums(input, updates,
                           whole != nullptr ? *whole : static_cast<std::int64_t>(alpha));
}

Expected expect_reduced(const Call& call, const Array& input, const Updates& updates) {
  const std::string how = call.attrs.text("reduce");
  const DType dtype = input.dtype();
  const bool largest = how == "amax";
  const bool orders = largest || how == "amin";
  const bool multiplies = how == "prod";
  const std::vector<bool> kept = own_values_kept(call, updates, input.size());
  if (is_integer(dtype)) {
    const auto combine = [&](std::int64_t a, std::int64_t b) {
      if (orders) return largest ? std::max(a, b) : std::min(a, b);
      const auto word = static_cast<std::uint64_t>(a);
      return static_cast<std::int64_t>(multiplies ? word * b : word + b);
    };
    return {.value = from_wholes(dtype, folded(to_wholes(input), to_wholes(updates.values),
                                               updates.targets, kept, combine))};
  }
  if (multiplies) {
    return in_higher_precision(
        dtype, [&]<class T>(T) { return expect_real_products<T>(call, input, updates); });
  }
  if (!orders) return expect_sums(call, input, updates);
  const auto extreme = [&](double a, double b) {
    return std::isnan(b) || (largest ? b > a : b < a) ? b : a;
  };
  const Reals value =
      folded(to_reals(input), to_reals(updates.values), updates.targets, kept, extreme);
  Expected expected{.value = from_reals(dtype, value),
                    .leeway = leeway::nan_payload | leeway::zero_sign};
  if (call.accuracy == Accuracy::fast) {
    const double least_normal = std::ldexp(1.0, min_exponent(dtype));
    expected.alternatives.push_back(
        from_reals(dtype, (value.abs() < least_normal).select(0.0, value)));
  }
  return expected;
}

}  // namespace opcert
