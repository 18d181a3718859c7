#include <opcert/reference/bounds/interval.h>

#include <opcert/reference/arrays/numbers.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

// The way of a computed value into memory.
struct Store {
  DType own;
  DType stored;

  Array operator()(const Reals& values) const {
    if (own == stored) return from_reals(stored, values);
    const Reals results = rounded_to(part_of(own), values);
    if (is_complex(own) == is_complex(stored)) return from_reals(stored, results);
    Reals pairs = Reals::Zero(2 * results.size());
    pairs.reshaped(2, results.size()).row(0) = results.transpose();
    return from_reals(stored, pairs);
  }

  bool may_round_twice() const { return own == f64 && size_of(stored) == 2; }
};

// Zero for the elements whose interval reaches a subnormal, and the value for the others.
Reals flushed_values(const Store& store, const Reals& value, const Reals& low, const Reals& high) {
  const int max_exponent = std::min(info(store.own).max_exponent, info(store.stored).max_exponent);
  const double least_normal = std::ldexp(1.0, 2 - max_exponent);
  return (low < least_normal && high > -least_normal).select(value * 0.0, value);
}

template <class T>
Expected within(const Call& call, int result, const Eigen::ArrayX<T>& value,
                const Eigen::ArrayX<T>& error) {
  Reals low(value.size());
  Reals high(value.size());
  for (Eigen::Index i = 0; i < value.size(); ++i) {
    const T reach = std::isnan(error[i]) ? std::numeric_limits<T>::infinity() : error[i];
    const bool point = reach == 0 || !std::isfinite(value[i]);
    low[i] = static_cast<double>(point ? value[i] : value[i] - reach);
    high[i] = static_cast<double>(point ? value[i] : value[i] + reach);
  }
  return expect_between(call, result, value.template cast<double>(), std::move(low),
                        std::move(high));
}

}  // namespace

void widen(const OwnAccuracy& own, DType dtype, const Reals& value, Reals& low, Reals& high) {
  if (!own.widens()) return;
  for (Eigen::Index i = 0; i < value.size(); ++i) {
    const double error = own.error_at(value[i], dtype);
    if (error == 0) continue;
    low[i] = std::min(low[i], value[i] - error);
    high[i] = std::max(high[i], value[i] + error);
  }
}

Expected expect_between(const Call& call, int result, const Reals& value, Reals low, Reals high) {
  const Store store{call.results[result].dtype, call.stored[result]};
  widen(call.own, store.own, value, low, high);
  Expected expected{.value = store(value), .leeway = leeway::nan_payload};
  if (store.may_round_twice()) {
    expected.low = store(low.min(rounded_to(f32, low)));
    expected.high = store(high.max(rounded_to(f32, high)));
  } else {
    expected.low = store(low);
    expected.high = store(high);
  }
  if (call.accuracy == Accuracy::fast) {
    Array flushed = store(flushed_values(store, value, low, high));
    if (flushed != expected.value) expected.alternatives.push_back(std::move(flushed));
  }
  return expected;
}

Expected expect_within(const Call& call, int result, const Reals& value, const Reals& error) {
  return within(call, result, value, error);
}

Expected expect_within(const Call& call, int result, const Eigen::ArrayX<long double>& value,
                       const Eigen::ArrayX<long double>& error) {
  return within(call, result, value, error);
}

void allow(Expected& expected, std::int64_t element, Leeway more) {
  if (more == leeway::none) return;
  expected.element_leeway.resize(expected.value.size());
  expected.element_leeway[element] |= more;
}

}  // namespace opcert
