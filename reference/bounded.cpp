// An operand's error is carried by the steepest slope within its interval, so the bounds hold for
// large errors too.
#include <opcert/reference/bounded.h>

#include <opcert/reference/arrays/numbers.h>
#include <opcert/reference/bounds/random_sum.h>

#include <algorithm>

namespace opcert {
namespace {

template <class T>
constexpr T infinity = std::numeric_limits<T>::infinity();

// The absolute error of the hardware's sin, cos and log near their zeros, as OpenCL's relaxed
// profile has it; tanh and erf in hardware are good to about as many bits.
constexpr double hardware_error = 0x1p-11;
constexpr double hardware_log_error = 0x1p-21;

}  // namespace

template <class T>
Bounded<T>::Bounded(T value, T error, Accuracy accuracy)
    : value_(value),
      term_error_(std::isfinite(value) ? error : 0),
      mass_(std::isfinite(value) ? std::abs(value) : 0),
      last_(value),
      terms_(value != 0 || error != 0 ? 1 : 0),
      whole_(error == 0 && mass_ <= P::whole_limit &&
             mass_ == static_cast<T>(static_cast<std::int64_t>(mass_))),
      fast_(accuracy == Accuracy::fast) {
  if (std::isnan(term_error_)) term_error_ = infinity<T>;
}

template <class T>
T Bounded<T>::rounding_of(T constant) {
  if (!(std::abs(constant) <= P::largest)) return 0;
  return std::abs(constant - static_cast<typename P::Compute>(constant));
}

template <class T>
T Bounded<T>::error() const {
  if (!std::isfinite(value_)) return 0;
  if (terms_ <= 1 || (whole_ && mass_ <= P::whole_limit)) return term_error_;
  // Two terms have only one order. Sums that underflow are exact, unless they are flushed.
  const T partial_sum = (terms_ == 2 ? std::abs(value_) : mass_) + term_error_;
  return term_error_ + (terms_ - 1) * (P::unit * partial_sum + (fast_ ? P::least_normal : 0));
}

template <class T>
auto Bounded<T>::typical() const -> Typical {
  if (terms_ < least_random_terms || error() == term_error_) return term_typical_;
  const SumOutline sum{static_cast<double>(terms_), static_cast<double>(value_),
                       static_cast<double>(mass_), closeness_};
  Shares shares = shares_of(sum, P::unit, HUGE_VAL);
  if (shares.size == 0) return term_typical_;
  // Any term may be the start.
  if (may_truncate_) shares.drift += truncation_share(sum, std::abs(sum.total));
  const double worst = (terms_ - 1) * P::unit * mass_;
  return {term_typical_.saved + std::max(1 - shares.drift, 0.0) * worst,
          term_typical_.size + shares.size * worst};
}

template <class T>
void Bounded<T>::inherit(const Bounded& operand, T carried) {
  if (operand.longest_sum() < least_random_terms || !(carried > 0) || !std::isfinite(carried))
    return;
  const auto [saved, size] = operand.typical();
  const auto slope = static_cast<double>(carried / operand.error());
  term_typical_.saved += slope * saved;
  term_typical_.size += slope * size;
}

template <class T>
void Bounded<T>::follow_terms(const Bounded& chain, const Bounded& addend) {
  // A formula may add one term again and again between others, so that no neighbours are alike.
  constexpr std::uint32_t anchored = 61;
  last_ = addend.terms_ > 0 ? static_cast<double>(addend.value_) : chain.last_;
  anchor_ = terms_ / anchored == chain.terms_ / anchored ? chain.anchor_ : last_;
  closeness_ = chain.closeness_ + addend.closeness_;
  if (addend.value_ == 0 || chain.terms_ == 0) return;
  const bool near_last = std::abs(last_ - chain.last_) < std::abs(last_ - chain.anchor_);
  closeness_ += addend.terms_ * closeness_of(last_, near_last ? chain.last_ : chain.anchor_,
                                             static_cast<double>(P::unit * mass_));
}

template <class T>
Leeway Bounded<T>::leeway() const {
  const bool order_matters = terms_ > 2 && mass_ + error() > P::largest;
  return leeway_ | (order_matters ? leeway::or_infinity | leeway::or_nan : leeway::none);
}

template <class T>
bool Bounded<T>::may_overflow() const {
  if ((leeway() & leeway::or_infinity) != 0) return true;
  return std::isfinite(value_) && std::abs(value_) + error() > P::largest;
}

template <class T>
Bounded<T> Bounded<T>::outcome(const Bounded& other, T value, T carried, T roundings) const {
  const Accuracy both = other.fast_ ? Accuracy::fast : accuracy();
  const T size = std::abs(value) + carried;
  const T own = size == 0 || roundings == 0 ? 0 : roundings * (P::unit * size + P::underflow(both));
  Bounded result(value, carried + own, both);
  result.leeway_ = (leeway() | other.leeway()) & ~leeway::or_infinity;
  result.longest_ = std::max(longest_sum(), other.longest_sum());
  result.may_truncate_ = may_truncate_ || other.may_truncate_;
  return result;
}

template <class T>
Bounded<T> Bounded<T>::plus(const Bounded& other) const {
  Bounded sum;
  sum.value_ = value_ + other.value_;
  sum.term_error_ = term_error_ + other.term_error_;
  sum.mass_ = mass_ + other.mass_;
  sum.terms_ = terms_ + other.terms_;
  sum.whole_ = whole_ && other.whole_;
  sum.fast_ = fast_ || other.fast_;
  sum.leeway_ = leeway_ | other.leeway_;
  sum.term_typical_ = {term_typical_.saved + other.term_typical_.saved,
                       term_typical_.size + other.term_typical_.size};
  sum.longest_ = std::max(longest_, other.longest_);
  sum.may_truncate_ = may_truncate_ || other.may_truncate_;
  // The shorter sum is taken as the next addend of the longer.
  sum.follow_terms(terms_ >= other.terms_ ? *this : other, terms_ >= other.terms_ ? other : *this);
  if (sum.mass_ + sum.term_error_ > P::largest || sum.leeway_ != leeway::none) {
    if (may_overflow() || other.may_overflow()) sum.leeway_ |= leeway::or_infinity;
    if (may_be_infinite() && other.may_be_infinite()) sum.leeway_ |= leeway::or_nan;
  }
  return sum;
}

template <class T>
Bounded<T> Bounded<T>::times(const Bounded& other) const {
  const T value = value_ * other.value_;
  const T mine = error();
  const T theirs = other.error();
  const bool exact =
      whole_ && other.whole_ && mine + theirs == 0 && std::abs(value) <= P::whole_limit;
  const T carried = std::abs(value_) * theirs + (std::abs(other.value_) + theirs) * mine;
  Bounded product = outcome(other, value, carried, exact ? 0 : 1);
  product.inherit(*this, (std::abs(other.value_) + theirs) * mine);
  product.inherit(other, std::abs(value_) * theirs);
  // A sum of squares is no matrix product.
  product.may_truncate_ = product.may_truncate_ || value_ != other.value_;
  if (may_overflow() || other.may_overflow()) product.leeway_ |= leeway::or_infinity;
  if ((may_be_infinite() && other.may_be_zero()) || (other.may_be_infinite() && may_be_zero())) {
    // With an error, the factor may also be on either side of zero.
    product.leeway_ |= leeway::or_nan | (mine + theirs > 0 ? leeway::or_infinity : leeway::none);
  }
  return product;
}

template <class T>
Bounded<T> Bounded<T>::over(const Bounded& other) const {
  const T value = value_ / other.value_;
  const T theirs = other.error();
  const T least_divisor = std::max<T>(std::abs(other.value_) - theirs, 0);
  T carried = (error() + std::abs(value) * theirs) / least_divisor;
  // The reciprocal of a huge divisor underflows, and that of an overflowed one is zero.
  if (std::isfinite(other.value_) && std::abs(other.value_) + theirs > 1 / P::least_normal) {
    carried += std::abs(value_) * P::underflow(other.accuracy());
  }
  if (other.may_overflow()) carried += std::abs(value);

  Bounded quotient = outcome(other, value, carried, fast_ || other.fast_ ? 6 : 2);
  quotient.inherit(*this, error() / least_divisor);
  quotient.inherit(other, std::abs(value) * theirs / least_divisor);
  if (may_overflow()) quotient.leeway_ |= leeway::or_infinity;
  if (may_be_infinite() && other.may_be_infinite()) quotient.leeway_ |= leeway::or_nan;
  if (least_divisor < 1 / P::largest && (other.value_ != 0 || theirs + error() > 0)) {
    quotient.leeway_ |= leeway::or_infinity | (may_be_zero() ? leeway::or_nan : leeway::none);
    if (other.value_ == 0 && theirs > 0) quotient.leeway_ |= leeway::unspecified;
  }
  return quotient;
}

template <class T>
Bounded<T> Bounded<T>::larger(const Bounded& other) const {
  const bool mine = std::isnan(value_) || value_ >= other.value_;
  const Bounded& winner = mine ? *this : other;
  const Bounded& loser = mine ? other : *this;
  const T overtaking = loser.value_ + loser.error() - winner.value_;
  Bounded result = outcome(other, winner.value_, std::fmax(winner.error(), overtaking), 0);
  if (overtaking + winner.error() <= 0) result.inherit(winner, winner.error());
  if (may_overflow() || other.may_overflow()) result.leeway_ |= leeway::or_infinity;
  return result;
}

template <class T>
Bounded<T> Bounded<T>::root() const {
  const T value = std::sqrt(value_);
  const T reach = error();
  const T least = std::sqrt(std::max<T>(value_ - reach, 0));
  const T carried = reach == 0 ? 0 : std::min(reach / (value + least), std::sqrt(reach));
  Bounded result = outcome(*this, value, carried, fast_ ? 6 : 2);
  if (reach < value_) result.inherit(*this, carried);
  if (may_overflow()) result.leeway_ |= leeway::or_infinity;
  if (value_ < reach) result.leeway_ |= leeway::or_nan;
  if (value_ < 0 && may_be_zero()) result.leeway_ |= leeway::unspecified;
  return result;
}

template <class T>
Bounded<T> Bounded<T>::exponential() const {
  const T value = std::exp(value_);
  const T reach = error();
  const T carried = reach < 1 ? value * reach * (1 + reach) : std::exp(value_ + reach) - value;
  // The hardware takes 2 to the power of a rounded product.
  const T roundings = fast_ ? 6 + 2 * std::abs(value_) : 6;
  Bounded result = outcome(*this, value, carried, roundings);
  result.inherit(*this, carried);
  if (may_overflow() && value_ + reach > 0) result.leeway_ |= leeway::or_infinity;
  // Past the range of T itself, what follows can no longer be told.
  if (std::isinf(value) && std::isfinite(value_)) result.leeway_ |= leeway::or_infinity;
  return result;
}

template <class T>
Bounded<T> Bounded<T>::logarithm() const {
  const T reach = error();
  const T carried = reach == 0 ? 0 : reach / std::max<T>(value_ - reach, 0);
  Bounded result = outcome(*this, std::log(value_), carried + (fast_ ? hardware_log_error : 0), 6);
  result.inherit(*this, carried);
  if (may_overflow()) result.leeway_ |= leeway::or_infinity;
  if (value_ < reach) result.leeway_ |= leeway::or_nan;
  if (value_ <= 0 && reach > 0 && may_be_zero()) result.leeway_ |= leeway::unspecified;
  return result;
}

// tanh and erf have slopes below 1.13 (1 - value^2), which change by less than 1 per unit.
template <class T>
Bounded<T> Bounded<T>::levelled(T value, T ulps) const {
  const T reach = error();
  const T carried = std::min<T>(reach * (1.13 * (1 - value * value) + reach), 2);
  const bool level = std::abs(value_) - reach > 30;
  Bounded result =
      outcome(*this, value, (level ? 0 : carried) + (fast_ ? hardware_error : 0), 2 * ulps);
  if (!level && carried < 2) result.inherit(*this, carried);
  return result;
}

template <class T>
Bounded<T> Bounded<T>::periodic(T value) const {
  // The hardware reduces its argument in working precision.
  const T reach = error() + (fast_ ? P::ulp * std::abs(value_) : 0);
  const T carried = std::min<T>(reach * (std::sqrt(1 - value * value) + reach), 2);
  Bounded result = outcome(*this, value, carried + (fast_ ? hardware_error : 0), 8);
  if (!fast_ && carried < 2) result.inherit(*this, carried);
  if (may_overflow()) result.leeway_ |= leeway::or_nan;
  return result;
}

template <class T>
Bounded<T> Bounded<T>::narrowed(DType dtype) const {
  if (dtype != f16 && dtype != bf16) return *this;
  const T unit = dtype == f16 ? 0x1p-11 : 0x1p-8;
  const T least_normal = dtype == f16 ? 0x1p-14 : 0x1p-126;
  const T size = std::abs(value_) + error();
  const bool exact = error() == 0 && (size == 0 || (whole_ && size <= 1 / unit));
  const T rounding = std::max(unit * size, fast_ ? least_normal : unit * least_normal);
  Bounded result = outcome(*this, value_, exact ? 0 : error() + rounding, 0);
  result.inherit(*this, error());
  result.may_truncate_ = true;
  const T overflow = (4 - 2 * unit) / least_normal;
  if (may_overflow() || (std::isfinite(size) && size >= overflow)) {
    result.leeway_ |= leeway::or_infinity;
  }
  return result;
}

template <class T>
BoundedArray<T> bounded(const Array& values, Accuracy accuracy) {
  const T flushed_below = accuracy == Accuracy::fast ? Precision<T>::least_normal : 0;
  const bool converted = !is_inexact(values.dtype());
  const bool narrow = size_of(values.dtype()) <= 2;
  return to_reals(values).unaryExpr([&](double x) {
    if (std::abs(x) < flushed_below) return Bounded<T>(x, std::abs(x), accuracy);
    const bool rounded = converted && std::abs(x) > Precision<T>::whole_limit;
    const Bounded<T> element(x, rounded ? Precision<T>::ulp * std::abs(x) : 0, accuracy);
    return narrow ? element.as_narrow() : element;
  });
}

template <class T>
Expected expect_bounded(const Call& call, int result, const BoundedArray<T>& values) {
  const Eigen::ArrayX<T> value = values.unaryExpr([](const Bounded<T>& x) { return x.value(); });
  const Eigen::ArrayX<T> error = values.unaryExpr([](const Bounded<T>& x) { return x.error(); });
  Expected expected = expect_within(call, result, value, error);
  expected.leeway |= leeway::zero_sign;
  const int parts = is_complex(call.results[result].dtype) ? 2 : 1;
  for (Eigen::Index i = 0; i < values.size(); ++i) allow(expected, i / parts, values[i].leeway());

  const std::optional<Randomness> randomness = Randomness::of(call.inputs);
  if (!randomness) return expected;
  Reals drifts(values.size());
  Reals sizes(values.size());
  for (Eigen::Index i = 0; i < values.size(); ++i) {
    const auto [saved, size] = values[i].typical();
    // As shares_of allows for the terms that repeat.
    const double repeated = size * std::sqrt(3 * values[i].longest_sum() / randomness->period);
    drifts[i] = static_cast<double>(error[i]) - saved + repeated;
    sizes[i] = size;
  }
  // Nothing tells which elements share a sum.
  add_typical(expected, call, result, value.template cast<double>(), drifts, sizes, 1);
  return expected;
}

template class Bounded<double>;
template class Bounded<long double>;
template BoundedArray<double> bounded(const Array&, Accuracy);
template BoundedArray<long double> bounded(const Array&, Accuracy);
template Expected expect_bounded(const Call&, int, const BoundedArray<double>&);
template Expected expect_bounded(const Call&, int, const BoundedArray<long double>&);

}  // namespace opcert
