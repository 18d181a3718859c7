// How far a long sum of random terms usually errs, which is much less than it can.
#pragma once

#include <opcert/reference/reference.h>

#include <Eigen/Core>

#include <algorithm>
#include <cmath>
#include <optional>

namespace opcert {

// A shorter sum's worst case is tight enough.
inline constexpr double least_random_terms = 32;

// Parts of the worst case of a sum of n terms, n u sum |x|.
struct Shares {
  double drift = 1;  // that may go the same way every time
  double size = 0;   // the root mean square of the rest; 0 where nothing is known
};

// What is known of inputs that were all drawn at random.
struct Randomness {
  // Nothing if one of these has other data, or if none is there.
  static std::optional<Randomness> of(std::span<const Values> inputs);

  double period = HUGE_VAL;  // after which the values repeat
  bool narrow = false;       // tensor cores take them whole
};

// A sum as it is seen from outside. `closeness` is as RandomSum gathers it.
struct SumOutline {
  double count = 0;
  double total = 0;
  double mass = 0;  // the sum of the terms' sizes
  double closeness = 0;
};

// For any order of the terms, with roundings of relative size `unit`.
Shares shares_of(const SumOutline& sum, double unit, double period);

// The drift that comes on top of that where each addition may truncate, as on tensor cores. `start`
// is the size of a term that may come first, and outweigh the others.
double truncation_share(const SumOutline& sum, double start);

// The same term is rounded the same way each time that it is added, and so is one that differs from
// it by less than the total's last bit. Such terms are common among numbers of few digits, about a
// large mean, and in a sum that absorbs them. This is what two neighbours add to their measure.
inline double closeness_of(double term, double last, double last_bit) {
  return 1 / std::max(last_bit, std::abs(term - last));
}

// Follows the terms of one sum, if its data is random.
class RandomSum {
 public:
  RandomSum() = default;
  RandomSum(const std::optional<Randomness>& randomness, double unit)
      : randomness_(randomness), unit_(unit) {}

  const SumOutline& outline() const { return sum_; }

  void add(double term) {
    if (!randomness_ || term == 0) return;
    sum_.total += term;
    sum_.mass += std::abs(term);
    if (++sum_.count > 1) sum_.closeness += closeness_of(term, last_, unit_ * sum_.mass);
    last_ = term;
  }
  template <class Terms>
  void add_each(const Terms& terms) {
    for (Eigen::Index i = 0; randomness_ && i < terms.size(); ++i) add(terms[i]);
  }
  // Of all terms so far.
  void scale(double factor);

  // Terms of 16 bits may be added on tensor cores, as a product with ones.
  Shares shares() const;

 private:
  std::optional<Randomness> randomness_;
  double unit_ = 0;
  SumOutline sum_;
  double last_ = 0;
};

// The mean closeness of some of `count` sums, whose terms `terms_of(i)` gives. The sums of one
// product have the same kind of terms, and to follow each would cost more than the product.
template <class Terms>
double closeness_of_sample(std::int64_t count, std::int64_t length, double unit,
                           const Terms& terms_of) {
  constexpr std::int64_t enough = 16384;
  const std::int64_t followed = std::min(count, 1 + enough / std::max<std::int64_t>(length, 1));
  double all = 0;
  for (std::int64_t i = 0; i < followed; ++i) {
    RandomSum sum(Randomness{}, unit);
    sum.add_each(terms_of(i * count / followed));
    all += sum.outline().closeness;
  }
  return followed == 0 ? 0 : all / static_cast<double>(followed);
}

// Gives `expected` its typical errors: before it is stored, an element is off by up to its drift,
// and beyond that by about its size. `samples` is as in TypicalError. It does nothing to a result
// that is stored as complex.
void add_typical(Expected& expected, const Call& call, int result, const Eigen::ArrayXd& value,
                 const Eigen::ArrayXd& drifts, const Eigen::ArrayXd& sizes, double samples);

}  // namespace opcert
