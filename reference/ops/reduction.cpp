// Reductions over a set of dims. Each element of the result is judged by the summary of one row.
#include <opcert/reference/bounds/statistics.h>
#include <opcert/reference/bounds/terms.h>
#include <opcert/reference/families.h>

#include <utility>

namespace opcert {
namespace {

// An empty list means all dims, but for `all` and `any`.
RowView reduced_rows(const Call& call, Reading reading) {
  const unsigned axes = named_axes(call);
  return {call.inputs[0], axes == 0 ? ~0U : axes, reading};
}

Expected fold_wholes(const Call& call, const Range& range, bool multiplies) {
  const DType dtype = call.results[0].dtype;
  Wholes totals(range.count);
  reduced_rows(call, {dtype})
      .summarise<std::int64_t>(range, WrappingFold::of(multiplies),
                               [&](auto i, const WrappingFold& row) { totals[i] = row.value(); });
  Expected expected{.value = from_wholes(dtype, totals)};
  if (!is_inexact(call.inputs[0].dtype())) return expected;
  reduced_rows(call, {dtype, Reading::Way::undefined_cast})
      .summarise<std::int64_t>(range, WrappingFold::of(false), [&](auto i, const auto& undefined) {
        if (undefined.value() != 0) allow(expected, i, leeway::unspecified);
      });
  return expected;
}

Expected add_up(const Call& call, const Range& range, Reading reading, bool averages) {
  return in_higher_precision(reading.dtype, [&]<class T>(T) {
    Estimates estimates(call, range.count);
    const int parts = is_complex(call.results[0].dtype) ? 2 : 1;
    for (reading.part = 0; reading.part < parts; ++reading.part) {
      const RowView rows = reduced_rows(call, reading);
      const SumOfTerms<T> blank(call.accuracy, estimates.randomness());
      rows.summarise<double>(range, blank, [&](std::int64_t i, const SumOfTerms<T>& row) {
        estimates.set(i * parts + reading.part, averages ? row.mean(rows.length()) : row.sum());
      });
    }
    return estimates.expected();
  });
}

template <bool averages>
Expected expect_sum(const Call& call, const Range& range) {
  const DType dtype = call.results[0].dtype;
  if (!is_inexact(dtype)) return fold_wholes(call, range, false);
  Expected expected = after_cast(
      call, dtype, [&](Reading reading) { return add_up(call, range, reading, averages); });
  if (size_of(dtype) > 2 || call.inputs[0].dtype() == dtype) return expected;
  // On some paths PyTorch casts the input to the type that it adds in, not to the 16-bit one.
  return either(std::move(expected), add_up(call, range, {f32}, averages));
}

Expected expect_prod(const Call& call, const Range& range) {
  const DType dtype = call.results[0].dtype;
  if (!is_inexact(dtype)) return fold_wholes(call, range, true);
  return after_cast(call, dtype, [&](Reading reading) {
    return in_higher_precision(dtype, [&]<class T>(T) {
      Estimates estimates(call, range.count);
      reduced_rows(call, reading)
          .summarise<double>(range, ProductOfFactors<T>(dtype, call.accuracy),
                             [&](auto i, const auto& row) { estimates.set(i, row.product()); });
      return estimates.expected(leeway::none);
    });
  });
}

// With an `out` of another dtype PyTorch does not say what is cast to it: the input, the result in
// its own dtype, or the result as it was computed.
Expected cast_before_or_after(const Call& call,
                              const std::function<Expected(const Call&, Reading)>& expect) {
  const DType own = call.results[0].dtype;
  const DType stored = part_of(call.stored[0]);
  if (stored == own) return expect(call, {own});
  const ResultSpec in_stored{stored, call.results[0].shape};
  Call direct = call;
  direct.results = {&in_stored, 1};
  return either(either(expect(call, {own}), expect(direct, {own})),
                after_cast(call, stored, [&](Reading reading) { return expect(direct, reading); }));
}

template <class T>
void estimate_spread(const Call& call, const RowMoments<T>& row, bool root, Estimates& estimates,
                     std::int64_t index) {
  constexpr T nan = std::numeric_limits<T>::quiet_NaN();
  const T correction = call.attrs.has("correction") ? call.attrs.number("correction") : 1;
  // PyTorch's documented formula gives 0 here, and its kernels give NaN.
  if (row.count == 0 && correction < 0) return estimates.set<T>(index, {0, 0, leeway::or_nan});
  if (!row.finite || row.count == 0) return estimates.set<T>(index, {nan});
  const T freedom = std::max<T>(row.count - correction, 0);
  const T v = row.variance();
  const T narrowing = narrow_unit(call.results[0].dtype, call.accuracy) * v;
  const T error = row.count == 1 ? 0 : row.variance_error(call.accuracy) + narrowing;
  const T shortfall = row.count == 1 ? 0 : row.variance_shortfall(call.accuracy) + narrowing;
  Leeway more = row.may_overflow() ? overflowed : leeway::none;
  if (freedom == 0) {
    // Infinite, or NaN if the deviations come to zero.
    if (v <= shortfall && shortfall > 0) more = overflowed;
    return estimates.set<T>(index, {v / freedom, 0, more});
  }
  const T scale = row.count / freedom;
  const T low = std::max<T>(v - shortfall, 0) * scale;
  const T high = (v + error) * scale;
  if (high > Precision<T>::largest) more |= leeway::or_infinity;
  const T ulps = (call.accuracy == Accuracy::fast ? 3 : 1) * Precision<T>::ulp;
  const Estimate<T> typical = estimate_with(row.shares(), [&](T share) -> Estimate<T> {
    const T slip = (row.variance_error(call.accuracy, share) + narrowing) * scale;
    if (!root) return {v * scale, slip};
    const T value = std::sqrt(v * scale);
    // The root falls faster than it rises.
    return {value, slip / (value + std::sqrt(std::max<T>(v * scale - slip, 0))) + ulps * value};
  });
  if (typical.size > 0) estimates.set_typical(index, typical.drift, typical.size);
  if (!root) return estimates.set_between(index, v * scale, low, high, more);
  estimates.set_between(index, std::sqrt(v * scale), std::sqrt(low) * (1 - ulps),
                        std::sqrt(high) * (1 + ulps), more);
}

template <bool root>
Expected expect_spread(const Call& given, const Range& range) {
  return cast_before_or_after(given, [&](const Call& call, Reading reading) {
    return in_higher_precision(reading.dtype, [&]<class T>(T) {
      Estimates estimates(call, range.count);
      reduced_rows(call, reading)
          .summarise<double>(range, RowMoments<T>(estimates.randomness()),
                             [&](auto i, const RowMoments<T>& row) {
                               estimate_spread(call, row, root, estimates, i);
                             });
      return estimates.expected();
    });
  });
}

template <class T>
Estimate<T> estimate_logsumexp(const RowExponentials<T>& row, DType dtype, Accuracy accuracy,
                               T share) {
  if (!std::isfinite(row.max)) return {row.max};
  const T logarithm = std::log(row.sum);
  const T value = row.max + logarithm;
  T error = row.sum_error(share) + Precision<T>::unit * (6 * logarithm + 2 * std::abs(value));
  if (accuracy == Accuracy::fast) {
    error += 0x1p-21 + Precision<T>::ulp * std::abs(row.max) +
             narrow_unit(dtype, accuracy) * (2 + row.depth / row.sum + logarithm);
  }
  return {value, error};
}

Expected expect_logsumexp(const Call& given, const Range& range) {
  return cast_before_or_after(given, [&](const Call& call, Reading reading) {
    const DType result = call.results[0].dtype;
    const DType narrowest =
        info(result).digits < info(reading.dtype).digits ? result : reading.dtype;
    return in_higher_precision(reading.dtype, [&]<class T>(T) {
      Estimates estimates(call, range.count);
      const RowExponentials<T> blank(estimates.randomness(), call.accuracy);
      reduced_rows(call, reading).summarise<double>(range, blank, [&](auto i, const auto& row) {
        estimates.set(i, estimate_with(row.random.shares(), [&](T share) {
                        return estimate_logsumexp(row, narrowest, call.accuracy, share);
                      }));
      });
      return estimates.expected();
    });
  });
}

// The first NaN of a row, or else the first of its largest or smallest elements.
template <class Number>
struct FirstExtreme {
  void add(const RowView::Row<Number>& row) {
    for (const Number x : row) {
      const bool beats = std::isnan(x) || (largest ? x > value : x < value);
      if (seen == 0 || (beats && !std::isnan(value))) std::tie(value, index) = std::pair(x, seen);
      ++seen;
    }
  }

  bool largest = true;
  Number value = 0;
  std::int64_t index = 0;
  std::int64_t seen = 0;
};

template <class Number>
Array find_extremes(const RowView& rows, const Range& range, DType dtype, bool largest,
                    bool index) {
  Eigen::ArrayX<Number> values(range.count);
  Wholes indices(range.count);
  rows.summarise<Number>(range, FirstExtreme<Number>{largest}, [&](auto i, const auto& row) {
    values[i] = row.value;
    indices[i] = row.index;
  });
  if (index) return from_wholes(i64, indices);
  if constexpr (std::is_integral_v<Number>) {
    return from_wholes(dtype, values);
  } else {
    return from_reals(dtype, values);
  }
}

// Under `fast`, also what `compute` gives if subnormal inputs count as zero.
template <class Compute>
Expected exactly(const Call& call, DType dtype, Compute compute) {
  Expected expected{.value = compute(Reading{dtype}),
                    .leeway = leeway::nan_payload | leeway::zero_sign};
  if (call.accuracy == Accuracy::fast && is_floating(call.inputs[0].dtype())) {
    expected.alternatives.push_back(compute(Reading{dtype, Reading::Way::flushed}));
  }
  return expected;
}

// Where the input says true by other bytes than 1, a kernel may pass these on.
Expected with_true_bytes(const Call& call, Expected expected) {
  const Values& input = call.inputs[0];
  if (input.dtype() != boolean || expected.value.dtype() != boolean) return expected;
  constexpr std::int64_t most_looked_at = std::int64_t{1} << 22;
  const Array bytes = input.read(0, std::min(input.size(), most_looked_at));
  if (std::ranges::all_of(bytes.as<std::uint8_t>(), [](int byte) { return byte <= 1; })) {
    return expected;
  }
  expected.low = expected.value;
  expected.high = expected.value.clone();
  for (std::uint8_t& byte : expected.high.as<std::uint8_t>()) byte *= 255;
  return expected;
}

template <bool largest, bool index>
Expected expect_extreme(const Call& call, const Range& range) {
  const DType dtype = call.inputs[0].dtype();
  Expected expected = exactly(call, dtype, [&](Reading reading) {
    const auto find = is_floating(dtype) ? find_extremes<double> : find_extremes<std::int64_t>;
    return find(reduced_rows(call, reading), range, dtype, largest, index);
  });
  return index ? expected : with_true_bytes(call, std::move(expected));
}

template <bool largest>
Expected expect_extreme_and_position(const Call& call, const Range& range) {
  return range.result == 0 ? expect_extreme<largest, false>(call, range)
                           : expect_extreme<largest, true>(call, range);
}

template <bool all>
Expected expect_truth(const Call& call, const Range& range) {
  Expected expected = exactly(call, boolean, [&](Reading reading) {
    Wholes truths(range.count);
    RowView(call.inputs[0], named_axes(call), reading)
        .summarise<std::int64_t>(range, WrappingFold::of(all), [&](auto i, const auto& row) {
          truths[i] = row.value() != 0 ? 1 : 0;
        });
    return from_wholes(call.stored[0], truths);
  });
  return with_true_bytes(call, std::move(expected));
}

}  // namespace

std::vector<Reference> reduction_references() {
  return {{"sum", expect_sum<false>},
          {"prod", expect_prod},
          {"mean", expect_sum<true>},
          {"var", expect_spread<false>},
          {"std", expect_spread<true>},
          {"amax", expect_extreme<true, false>},
          {"amin", expect_extreme<false, false>},
          {"argmax", expect_extreme<true, true>},
          {"argmin", expect_extreme<false, true>},
          {"max", expect_extreme_and_position<true>},
          {"min", expect_extreme_and_position<false>},
          {"all", expect_truth<true>},
          {"any", expect_truth<false>},
          {"logsumexp", expect_logsumexp}};
}

}  // namespace opcert
