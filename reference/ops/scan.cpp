// cumsum and cumprod: each prefix of a row is judged as a sum or a product in any order.
#include <opcert/reference/bounds/terms.h>
#include <opcert/reference/families.h>

namespace opcert {
namespace {

// Calls emit(index, state) for each element of the range, with its prefix added to `blank`.
template <class Number, class State, class Emit>
void scan(const Call& call, const Range& range, Reading reading, const State& blank, Emit emit) {
  const Slab slab = Slab::of(call);
  const auto visit = [&](std::int64_t i, const RowView::Row<Number>& row) {
    State state = blank;
    const std::int64_t start = slab.start(i);
    for (std::int64_t along = 0; along < slab.length; ++along) {
      state.add(row[along]);
      emit(start + along * slab.inner, state);
    }
  };
  RowView(call.inputs[0], named_axes(call), reading)
      .for_each<Number>(range.begin / slab.length, range.count / slab.length, visit);
}

Expected scan_wholes(const Call& call, const Range& range, bool multiplies) {
  const DType dtype = call.results[0].dtype;
  Wholes totals(range.count);
  scan<std::int64_t>(call, range, {dtype}, WrappingFold::of(multiplies),
                     [&](auto i, const WrappingFold& prefix) { totals[i] = prefix.value(); });
  Expected expected{.value = from_wholes(dtype, totals)};
  if (!is_inexact(call.inputs[0].dtype())) return expected;
  scan<std::int64_t>(call, range, {dtype, Reading::Way::undefined_cast}, WrappingFold::of(false),
                     [&](auto i, const WrappingFold& undefined) {
                       if (undefined.value() != 0) allow(expected, i, leeway::unspecified);
                     });
  return expected;
}

template <bool multiplies>
Expected expect_scan(const Call& call, const Range& range) {
  const DType dtype = call.results[0].dtype;
  if (!is_inexact(dtype)) return scan_wholes(call, range, multiplies);
  return after_cast(call, dtype, [&](Reading reading) {
    return in_higher_precision(dtype, [&]<class T>(T) {
      Estimates estimates(call, range.count);
      estimates.share_errors(Slab::of(call).length);
      if constexpr (multiplies) {
        scan<double>(call, range, reading, ProductOfFactors<T>(dtype, call.accuracy),
                     [&](auto i, const auto& prefix) { estimates.set(i, prefix.product()); });
      } else {
        scan<double>(call, range, reading, SumOfTerms<T>(call.accuracy, estimates.randomness()),
                     [&](auto i, const auto& prefix) { estimates.set(i, prefix.sum()); });
      }
      return estimates.expected(multiplies ? leeway::none : leeway::zero_sign);
    });
  });
}

}  // namespace

std::vector<Reference> scan_references() {
  return {{"cumsum", expect_scan<false>, Slab::granule},
          {"cumprod", expect_scan<true>, Slab::granule}};
}

}  // namespace opcert
