// What is known of a sum or a product that a kernel may take in any order. Terms are added one at a
// time, so that reductions and every prefix of a scan have the same rule.
#pragma once

#include <opcert/reference/bounds/estimates.h>

namespace opcert {

template <class T>
class SumOfTerms {
 public:
  explicit SumOfTerms(Accuracy accuracy, const std::optional<Randomness>& randomness = {})
      : random_(randomness, P::unit), flushes_(accuracy == Accuracy::fast) {}

  void add(double x) {
    if (!std::isfinite(x)) {
      non_finite_ += x;
      return;
    }
    const double size = std::abs(x);
    total_ += x;
    random_.add(x);
    mass_ += size;
    terms_ += x != 0 ? 1 : 0;
    largest_ = std::max(largest_, size);
    whole_ = whole_ && is_whole(size);
  }
  void add(const RealRow& row) {
    for (const double x : row) add(x);
  }

  Estimate<T> sum() const {
    return estimate_with(random_.shares(), [&](T share) { return sum_with(share); });
  }
  Estimate<T> mean(T count) const {
    return estimate_with(random_.shares(), [&](T share) { return mean_with(count, share); });
  }

 private:
  using P = Precision<T>;

  // No partial sum is larger than the sum of all sizes, and adding a zero rounds nothing.
  Estimate<T> sum_with(T share) const {
    T error = terms_ < 2 || exact() ? 0 : share * (terms_ - 1) * P::unit * mass_;
    if (flushes_ && !exact()) error += 2 * terms_ * P::least_normal;
    if (non_finite_ == 0 && mass_ + error <= P::largest) return {total_, error};

    const bool may_rise = (mass_ + total_) / 2 + error > P::largest;
    const bool may_fall = (mass_ - total_) / 2 + error > P::largest;
    if (non_finite_ != 0) {
      const bool may_cancel = non_finite_ > 0 ? may_fall : may_rise;
      return {non_finite_, 0, may_cancel ? leeway::or_nan : leeway::none};
    }
    if (may_rise && may_fall) return {total_, error, overflowed};
    return {total_, error, may_rise || may_fall ? leeway::or_infinity : leeway::none};
  }

  Estimate<T> mean_with(T count, T share) const {
    Estimate<T> mean = sum_with(1);
    const bool small = exact() && largest_ <= small_whole;
    const T relative =
        small ? whole_sum_error(count + 1, mass_) : (share * (count - 1) + 2) * P::unit;
    const T underflow = flushes_ ? P::least_normal : P::least_subnormal;
    mean.value /= count;
    // Each term may be divided before it is added.
    mean.error = relative * mass_ / count + (mass_ > 0 ? (count + 1) * underflow : 0);
    return mean;
  }

  bool exact() const { return whole_ && mass_ <= P::whole_limit; }

  RandomSum random_;
  T total_ = 0;  // of the finite terms
  T mass_ = 0;
  double non_finite_ = 0;
  double largest_ = 0;
  std::int64_t terms_ = 0;  // that are not zero
  bool whole_ = true;
  bool flushes_;
};

template <class T>
class ProductOfFactors {
 public:
  ProductOfFactors(DType dtype, Accuracy accuracy)
      : underflow_(P::underflow(accuracy)), narrow_unit_(narrow_unit(dtype, accuracy)) {
    if (dtype != f16 || narrow_unit_ == 0) return;
    // Partial products that are kept in f16 have its range.
    largest_ = 65504;
    least_normal_ = 0x1p-14;
    underflow_ = 0x1p-24;
  }

  void add(double x) {
    const double size = std::abs(x);
    if (!std::isfinite(x) || x == 0) {
      special_ *= x;
      has_zero_ = has_zero_ || x == 0;
      return;
    }
    special_ *= x < 0 ? -1 : 1;
    if (size == 1) return;
    ++factors_;
    // A side that has left every kernel's range need not be followed any further.
    if (size > 1 && large_ < far) large_ *= size;
    if (size < 1 && small_ > 1 / far) small_ *= size;
    whole_ = whole_ && is_whole(size);
  }
  void add(const RealRow& row) {
    for (const double x : row) add(x);
  }

  // Every partial product lies between that of the small factors and that of the large ones.
  Estimate<T> product() const {
    const bool exact = whole_ && large_ <= P::whole_limit && large_ * narrow_unit_ <= 1;
    const T roundings = exact ? 0 : std::max<T>(factors_ - 1, 0);
    const T first_order = roundings * P::unit + std::min<T>(roundings, 32) * narrow_unit_;
    const T relative = first_order * (1 + first_order);
    const bool may_overflow = large_ * (1 + relative) > largest_;
    const bool may_underflow = small_ < least_normal_ * (1 + relative);
    if (std::abs(special_) != 1) {
      const bool may_clash = has_zero_ ? may_overflow : may_underflow;
      return {special_, 0, may_clash ? leeway::or_nan : leeway::none};
    }
    const T size = large_ * small_;
    if (may_overflow && may_underflow) return {special_ * size, 0, leeway::unspecified};
    // What a partial product loses to underflow grows with the factors that follow.
    const T lost = may_underflow ? factors_ * underflow_ * large_ : 0;
    const bool surely = size * (1 - relative) > largest_;
    return {special_ * size, relative * size + lost,
            may_overflow && !surely ? leeway::or_infinity : leeway::none};
  }

 private:
  using P = Precision<T>;
  static constexpr T far = P::largest * P::largest * P::largest;

  T large_ = 1;  // the product of the sizes above 1
  T small_ = 1;
  double special_ = 1;  // of all signs, zeros, infinities and NaNs
  std::int64_t factors_ = 0;
  bool has_zero_ = false;
  bool whole_ = true;
  T largest_ = P::largest;  // of the type that holds partial products
  T least_normal_ = P::least_normal;
  T underflow_;
  double narrow_unit_;
};

// Integers wrap, so order does not matter. In bool a sum is `any`, and a product `all`.
struct WrappingFold {
  static WrappingFold of(bool multiplies) { return {multiplies, multiplies ? 1U : 0U}; }

  void add(std::int64_t x) { total = multiplies ? total * x : total + x; }
  void add(const WholeRow& row) {
    const auto words = row.cast<std::uint64_t>();
    add(static_cast<std::int64_t>(multiplies ? words.prod() : words.sum()));
  }
  std::int64_t value() const { return static_cast<std::int64_t>(total); }

  bool multiplies;
  std::uint64_t total;
};

}  // namespace opcert
