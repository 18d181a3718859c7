// What all norms do to an element: shift it, scale it, and apply a weight and a bias.
#pragma once

#include <opcert/reference/bounds/statistics.h>

#include <utility>

namespace opcert {

// A norm's result before weight and bias is (x - centre) * scale.
template <class T>
struct Normaliser {
  using P = Precision<T>;

  // From the mean square about the centre, with eps added, and how far below and above it may be.
  void set_scale(T spread, T below, T above, T relative) {
    scale = 1 / std::sqrt(spread);
    if (below > 0 && std::abs(spread) <= below) leeway |= leeway::unspecified;
    const T highest = 1 / std::sqrt(spread - below);
    const T lowest = 1 / std::sqrt(spread + above);
    scale_error =
        std::isfinite(highest) ? std::max(highest - scale, scale - lowest) + relative * highest : 0;
  }

  Estimate<T> operator()(double x) const {
    const T deviation = x - centre;
    // x * scale - centre * scale is as good a formula, so each of them may be rounded.
    const T shift = centre_error + 2 * P::unit * (std::abs(x) + std::abs(centre));
    const T value = deviation * scale;
    T error = (scale + scale_error) * (shift + (x != 0 ? flushed : 0)) +
              std::abs(deviation) * scale_error;
    // If the squares overflow, the scale is zero.
    if (may_overflow) error += std::abs(value);
    return {value, error > 0 ? error + underflow : 0, leeway};
  }

  // A bound on what a weight multiplies, in any formula.
  T reach(double x) const {
    return (1 + std::abs(x) + std::abs(centre)) * std::max<T>(scale + scale_error, 1);
  }

  T underflow = 0;
  T flushed = 0;  // the size of an input that may count as zero
  T centre = 0;
  T centre_error = 0;
  T scale = 0;
  T scale_error = 0;
  bool may_overflow = false;
  Leeway leeway = leeway::none;
};

// `share` is as in estimate_with.
template <class T>
Normaliser<T> normaliser(const RealRow& row, bool centres, T eps, DType dtype, Accuracy accuracy,
                         double share = 1) {
  using P = Precision<T>;
  const T narrow = narrow_unit(dtype, accuracy);
  const T roundings = (accuracy == Accuracy::fast ? 16 : 8) * P::unit + 3 * narrow;
  Normaliser<T> result{.underflow = 2 * P::underflow(accuracy),
                       .flushed = accuracy == Accuracy::fast ? P::least_normal : 0};
  if (centres) {
    RowMoments<T> moments;
    moments.add(row);
    if (!moments.finite) return {.scale = not_a_number<T>};
    result.centre = moments.mean;
    result.centre_error = moments.mean_error(accuracy, share) +
                          (narrow > 0 ? narrow_rounding(dtype, std::abs(moments.mean)) : 0);
    result.may_overflow = moments.may_overflow();
    if (result.may_overflow) result.leeway = overflowed;
    const T error = moments.variance_error(accuracy, share);
    result.set_scale(moments.variance() + eps,
                     std::min(error, moments.variance_shortfall(accuracy)), error, roundings);
    return result;
  }
  const T count = row.size();
  const T squares = row.cast<T>().square().sum();
  // Beside an infinity the formula gives zeros; a kernel that scales by the largest gives NaN.
  if (!std::isfinite(squares)) return {.scale = 1 / squares, .leeway = leeway::or_nan};
  const bool small = squares <= P::whole_limit && row.abs().maxCoeff() <= small_whole &&
                     (row == row.cast<int>().cast<double>()).all();
  const T relative =
      2 * P::unit + (small ? whole_sum_error(count, squares) : share * count * P::unit);
  const T underflow = squares > 0 ? (count + 1) * P::underflow(accuracy) : 0;
  // The mean square may come from Welford's update, as for layer_norm.
  result.may_overflow = 2 * count * squares > P::largest;
  // Newton's step on the reciprocal root of infinity gives NaN.
  if (result.may_overflow) result.leeway = leeway::or_nan;
  const T error = relative * squares / count + underflow;
  result.set_scale(squares / count + eps, error, error, roundings);
  return result;
}

// A row's Normaliser, and on random data those that give its typical errors.
template <class T>
class RowNormaliser {
 public:
  explicit RowNormaliser(const Normaliser<T>& worst) : worst_(worst) {}
  RowNormaliser(const RealRow& row, bool centres, T eps, const Call& call) {
    const auto with = [&](double share) {
      return normaliser<T>(row, centres, eps, call.inputs[0].dtype(), call.accuracy, share);
    };
    worst_ = with(1);
    const std::optional<Randomness> randomness = Randomness::of(call.inputs.first(1));
    if (!randomness) return;
    const Shares shares = shares_of_row(row, centres, *randomness);
    if (shares.size > 0) typical_ = {with(shares.drift), with(shares.drift + shares.size)};
  }

  // `element(normaliser)` estimates one element of the result.
  template <class Element>
  Estimate<T> estimate(const Element& element) const {
    Estimate<T> result = element(worst_);
    if (!typical_) return result;
    result.drift = element(typical_->first).error;
    result.size = element(typical_->second).error - result.drift;
    return result;
  }

 private:
  static Shares shares_of_row(const RealRow& row, bool centres, const Randomness& randomness) {
    if (centres) {
      RowMoments<T> moments(randomness);
      moments.add(row);
      return moments.shares();
    }
    RandomSum squares(randomness, Precision<T>::unit);
    squares.add_each(row.square());
    return squares.shares();
  }

  Normaliser<T> worst_;
  std::optional<std::pair<Normaliser<T>, Normaliser<T>>> typical_;  // the drift, and a size more
};

// Applies a weight and a bias. `reach` is the Normaliser's.
template <class T>
Estimate<T> affine(Estimate<T> y, T reach, double weight, double bias, DType dtype,
                   Accuracy accuracy) {
  using P = Precision<T>;
  // It may be stored in the input's dtype first.
  y.error += narrow_rounding(dtype, std::abs(y.value) + y.error);
  const T weighted = y.value * weight;
  const T size = std::abs(weighted);
  const T underflow = P::underflow(accuracy) * (2 + reach);
  Estimate<T> result{weighted + bias,
                     std::abs(weight) * y.error + 2 * P::unit * (2 * size + std::abs(bias)) +
                         narrow_unit(dtype, accuracy) * size + underflow,
                     y.leeway};
  if (reach * std::abs(weight) > P::largest) result.leeway |= overflowed;
  return result;
}

}  // namespace opcert
