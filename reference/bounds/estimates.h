// Collects results and their errors one element at a time, for ops that work row by row.
#pragma once

#include <opcert/reference/arrays/row_view.h>
#include <opcert/reference/bounds/interval.h>
#include <opcert/reference/bounds/random_sum.h>

#include <functional>

namespace opcert {

template <class T>
struct Estimate {
  T value = 0;
  T error = 0;
  Leeway leeway = leeway::none;
  T drift = 0;  // on random data, as in add_typical
  T size = 0;
};

// `estimate(share)` takes that share of the worst case for each long sum, and all else in full. So
// on random data only the sums' part of a bound gets tighter.
template <class Make>
auto estimate_with(const Shares& shares, const Make& estimate) {
  auto worst = estimate(1.0);
  if (shares.size == 0) return worst;
  worst.drift = estimate(shares.drift).error;
  worst.size = estimate(shares.drift + shares.size).error - worst.drift;
  return worst;
}

// What becomes of a result when an intermediate overflows.
inline constexpr Leeway overflowed = leeway::or_infinity | leeway::or_nan;

class Estimates {
 public:
  // For `count` elements of one of the call's results.
  Estimates(const Call& call, std::int64_t count, int result = 0);

  // An index counts parts: two to a complex element.
  template <class T>
  void set(std::int64_t index, const Estimate<T>& estimate) {
    const T value = estimate.value;
    if (estimate.error == 0 || !std::isfinite(value)) {
      set_between(index, value, value, value, estimate.leeway);
    } else {
      set_between(index, value, value - estimate.error, value + estimate.error, estimate.leeway);
      if (estimate.size > 0) set_typical(index, estimate.drift, estimate.size);
    }
  }
  void set_typical(std::int64_t index, double drift, double size) {
    if (sizes_.size() == 0) begin_typical();
    drifts_[index] = drift;
    sizes_[index] = size;
  }
  // Each so many elements are taken to have one error between them, as those of a row may.
  void share_errors(std::int64_t together) { together_ = std::max<std::int64_t>(together, 1); }
  void set_between(std::int64_t index, double value, double low, double high, Leeway more) {
    value_[index] = value;
    low_[index] = low;
    high_[index] = high;
    if (more == leeway::none) return;
    leeways_.resize(value_.size() / parts_);
    leeways_[index / parts_] |= more;
  }

  // Lowers the upper bound of a value that is set, and lies below `most`.
  void cap(std::int64_t index, double most) {
    if (high_[index] > most) high_[index] = most;
  }

  const std::optional<Randomness>& randomness() const { return randomness_; }  // of all inputs
  Expected expected(Leeway more = leeway::zero_sign) const;

 private:
  void begin_typical();

  const Call& call_;
  std::optional<Randomness> randomness_ = Randomness::of(call_.inputs);
  int result_;
  int parts_;
  Reals value_;
  Reals low_;
  Reals high_;
  std::int64_t together_ = 1;
  Reals drifts_;  // both empty, or one for each value
  Reals sizes_;
  std::vector<Leeway> leeways_;
};

// Admits what either admits, and all that lies between. Both have intervals.
Expected either(Expected first, const Expected& second);

// The same without what lies between, wherever the second admits only a few values. For real
// results.
Expected one_of(Expected first, const Expected& second);

// What `expect` gives for the first input cast to a floating or complex dtype, in either way that a
// cast may round.
Expected after_cast(const Call& call, DType dtype, const std::function<Expected(Reading)>& expect);

// What `fast` lets a kernel lose by rounding an intermediate to the dtype: the relative error of
// one rounding, if that has 16 bits, and else nothing.
double narrow_unit(DType dtype, Accuracy accuracy);

// The error of one rounding of a value of this size to a 16-bit dtype; nothing for other dtypes.
template <class T>
T narrow_rounding(DType dtype, T size) {
  if (size == 0 || size_of(dtype) != 2) return 0;
  return dtype == f16 ? std::max<T>(0x1p-11 * size, 0x1p-25) : std::max<T>(0x1p-8 * size, 0x1p-134);
}

inline bool is_whole(double x) {
  return std::abs(x) < 0x1p53 && x == static_cast<double>(static_cast<std::int64_t>(x));
}

// The error, relative to their total size `mass`, allowed in a scaled sum of `count` small whole
// numbers. Their plain sum is exact, but a running mean, or a sum of terms that were scaled first,
// is not. Those may lose half a term, since more could not be told from dropping one, or else what
// a pairwise sum may.
template <class T>
T whole_sum_error(T count, T mass) {
  constexpr T u = Precision<T>::unit;
  if (count < 64) return count * u;
  return std::min<T>(count * u, std::max<T>(0.5 / mass, (std::log2(count) + 4) * u));
}

// The largest size of a term in such a sum.
inline constexpr double small_whole = 16;

}  // namespace opcert
