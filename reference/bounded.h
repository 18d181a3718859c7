// A value with the error that a right kernel can have made in it. Write a formula on Eigen arrays
// of these, and its bound follows:
//
//   return in_higher_precision(dtype, [&]<class T>(T) {
//     const BoundedArray<T> x = bounded<T>(call.inputs[0].read(begin, count), call.accuracy);
//     return expect_bounded(call, 0, may_round_to(dtype, x * rsqrt(x.square().mean() + eps)) * 2);
//   });
#pragma once

#include <opcert/reference/bounds/interval.h>

#include <algorithm>
#include <cstdint>

namespace opcert {

// A chain of additions counts as one sum that a kernel may take in any order, so Eigen's sum(),
// mean() and matrix products have the right bound as they are. Sums and products of whole numbers
// are exact while the kernel's type holds them. A quotient may be a product with the reciprocal.
// Where an intermediate can overflow the kernel's type, what follows from that passes too.
// Where the call's inputs are random, long sums are also held to their typical errors.
template <class T>
class Bounded {
 public:
  Bounded() = default;
  // A constant, which the kernel may round to its own type.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Bounded(Number constant)  // NOLINT(google-explicit-constructor): as in x * 0.5
      : Bounded(constant, rounding_of(constant)) {}
  Bounded(T value, T error, Accuracy accuracy = Accuracy::strict);

  T value() const { return value_; }
  T error() const;
  Leeway leeway() const;  // what passes besides the interval

  // What is known of the error on random data, from the long sums that went into the value.
  struct Typical {
    double saved = 0;  // the drift is so much less than error()
    double size = 0;
  };
  Typical typical() const;
  std::uint32_t longest_sum() const { return std::max(longest_, terms_); }
  // For a number that tensor cores take whole.
  Bounded as_narrow() const {
    Bounded narrow = *this;
    narrow.may_truncate_ = true;
    return narrow;
  }

  Bounded operator-() const {
    Bounded negated = *this;
    negated.value_ = -value_;
    negated.last_ = -last_;
    negated.anchor_ = -anchor_;
    return negated;
  }
  friend Bounded operator+(const Bounded& a, const Bounded& b) { return a.plus(b); }
  friend Bounded operator-(const Bounded& a, const Bounded& b) { return a.plus(-b); }
  friend Bounded operator*(const Bounded& a, const Bounded& b) { return a.times(b); }
  friend Bounded operator/(const Bounded& a, const Bounded& b) { return a.over(b); }
  Bounded& operator+=(const Bounded& other) { return *this = *this + other; }
  Bounded& operator-=(const Bounded& other) { return *this = *this - other; }
  Bounded& operator*=(const Bounded& other) { return *this = *this * other; }
  Bounded& operator/=(const Bounded& other) { return *this = *this / other; }

  // These look at the values alone. Prefer maximum and minimum, which also mind errors and NaN.
  friend bool operator==(const Bounded& a, const Bounded& b) { return a.value_ == b.value_; }
  friend auto operator<=>(const Bounded& a, const Bounded& b) { return a.value_ <=> b.value_; }

  friend Bounded maximum(const Bounded& a, const Bounded& b) { return a.larger(b); }
  friend Bounded minimum(const Bounded& a, const Bounded& b) { return -(-a).larger(-b); }
  friend Bounded abs(const Bounded& x) { return std::signbit(x.value_) ? -x : x; }
  friend Bounded sqrt(const Bounded& x) { return x.root(); }
  friend Bounded rsqrt(const Bounded& x) { return 1 / x.root(); }
  friend Bounded exp(const Bounded& x) { return x.exponential(); }
  friend Bounded log(const Bounded& x) { return x.logarithm(); }
  friend Bounded tanh(const Bounded& x) { return x.levelled(std::tanh(x.value_), 5); }
  friend Bounded erf(const Bounded& x) { return x.levelled(std::erf(x.value_), 16); }
  friend Bounded sin(const Bounded& x) { return x.periodic(std::sin(x.value_)); }
  friend Bounded cos(const Bounded& x) { return x.periodic(std::cos(x.value_)); }

  // Marks an intermediate that a kernel may, but need not, round to f16 or bf16. With any other
  // dtype it changes nothing.
  friend Bounded may_round_to(DType dtype, const Bounded& x) { return x.narrowed(dtype); }

 private:
  using P = Precision<T>;

  static T rounding_of(T constant);
  Accuracy accuracy() const { return fast_ ? Accuracy::fast : Accuracy::strict; }
  bool may_overflow() const;
  bool may_be_infinite() const { return may_overflow() || std::isinf(value_); }
  bool may_be_zero() const { return std::abs(value_) <= error(); }
  // The result of an operation on this and `other`, whose errors moved it by `carried`.
  Bounded outcome(const Bounded& other, T value, T carried, T roundings) const;

  // Of this value's error, `carried` comes from `operand`, and falls in proportion to that one's.
  void inherit(const Bounded& operand, T carried);
  // For the sum of these two.
  void follow_terms(const Bounded& chain, const Bounded& addend);

  Bounded plus(const Bounded& other) const;
  Bounded times(const Bounded& other) const;
  Bounded over(const Bounded& other) const;
  Bounded larger(const Bounded& other) const;
  Bounded root() const;
  Bounded exponential() const;
  Bounded logarithm() const;
  Bounded levelled(T value, T ulps) const;
  Bounded periodic(T value) const;
  Bounded narrowed(DType dtype) const;

  // Every value is a sum, if only of one term.
  T value_ = 0;
  T term_error_ = 0;      // of all terms together, before they are added
  T mass_ = 0;            // of their magnitudes
  Typical term_typical_;  // of term_error_
  double last_ = 0;       // the latest addend
  double anchor_ = 0;     // one some way before it
  double closeness_ = 0;  // as in random_sum.h
  std::uint32_t terms_ = 0;
  std::uint32_t longest_ = 0;  // of the sums within the terms
  Leeway leeway_ = leeway::none;
  bool whole_ = true;  // every term is exactly an integer
  bool fast_ = false;
  bool may_truncate_ = false;  // a sum of such terms may run on tensor cores
};

extern template class Bounded<double>;
extern template class Bounded<long double>;

}  // namespace opcert

template <class T>
struct Eigen::NumTraits<opcert::Bounded<T>> : Eigen::GenericNumTraits<T> {
  using Real = opcert::Bounded<T>;
  using NonInteger = Real;
  using Nested = Real;
  using Literal = Real;
  // NOLINTNEXTLINE(readability-identifier-naming): Eigen's names
  enum { RequireInitialization = 1, ReadCost = 4, AddCost = 20, MulCost = 20 };
};

namespace opcert {

template <class T>
using BoundedArray = Eigen::ArrayX<Bounded<T>>;

// The elements of a real input. Under `fast` a subnormal one may count as zero, and functions of
// them may be the hardware's approximations.
template <class T>
BoundedArray<T> bounded(const Array& values, Accuracy accuracy);

// Eigen has the other functions on arrays itself.
template <class Derived>
auto may_round_to(DType dtype, const Eigen::ArrayBase<Derived>& values) {
  return values.unaryExpr([dtype](const Derived::Scalar& x) { return may_round_to(dtype, x); });
}
template <class Derived>
auto erf_of(const Eigen::ArrayBase<Derived>& values) {
  return values.unaryExpr([](const Derived::Scalar& x) { return erf(x); });
}

// As expect_within. A zero may have either sign, since that depends on the formula.
template <class T>
Expected expect_bounded(const Call& call, int result, const BoundedArray<T>& values);
template <class Derived>
Expected expect_bounded(const Call& call, int result, const Eigen::ArrayBase<Derived>& values) {
  return expect_bounded(call, result, Eigen::ArrayX<typename Derived::Scalar>(values));
}

}  // namespace opcert
