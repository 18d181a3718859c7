// The statistics of a row that var, logsumexp, softmax and the norms rest on, with their errors.
// A row may be added in pieces.
#pragma once

#include <opcert/reference/bounds/estimates.h>

#include <bit>

namespace opcert {

template <class T>
inline constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

template <class T>
struct RowMoments {
  using P = Precision<T>;

  explicit RowMoments(const std::optional<Randomness>& randomness = {})
      : elements_(randomness, P::unit), squares_(randomness, P::unit) {}

  void add(const RealRow& row) {
    const T added = row.size();
    finite = finite && row.isFinite().all();
    if (finite) {
      const auto& x = row.cast<T>();
      const T own_mean = x.sum() / added;
      const T shift = own_mean - mean;
      const T between = shift * shift * count * added / (count + added);
      const T within = (x - own_mean).square().sum();
      deviations += within + between;
      // Only a long row with a mean far from zero can gain by it.
      const bool far = added >= least_shuffled && own_mean * own_mean * added > 64 * within;
      patterned +=
          between + (far ? largest_correlation(row - static_cast<double>(own_mean)) : within);
      least = std::min(least, row.minCoeff());
      most = std::max(most, row.maxCoeff());
      mean += shift * (added / (count + added));
      mass += x.abs().sum();
      elements_.add_each(row);
      squares_.add_each((row - static_cast<double>(own_mean)).square());
    }
    count += added;
  }

  T variance() const { return deviations / count; }
  // A formula in one pass may subtract an element first, which makes its terms some times larger.
  Shares shares() const {
    const Shares first = elements_.shares();
    const Shares second = squares_.shares();
    if (!finite || first.size == 0 || second.size == 0) return {};
    return {2 * std::max(first.drift, second.drift), 3 * second.size};
  }
  // Here and below, `share` is as in estimate_with.
  T mean_error(Accuracy accuracy, T share = 1) const {
    if (mass == 0) return 0;
    return (share * (count - 1) + 2) * P::unit * mass / count +
           (count + 1) * P::underflow(accuracy);
  }
  // Two passes, Welford's update and any merging of partial results stay inside this. The formula
  // E[x^2] - E[x]^2 does not, where the mean is large against the spread.
  T variance_error(Accuracy accuracy, T share = 1) const {
    if (mass == 0) return 0;
    const T v = variance();
    const T shift = mean_error(accuracy, share);
    return (share * count + 4) * P::unit * std::sqrt(v) * std::sqrt(v + mean * mean) +
           4 * P::unit * v + shift * shift + (count + 2) * P::underflow(accuracy);
  }
  // How far below the variance a result may lie. On a long row the bound above exceeds the
  // variance, but only sorted or patterned values come near it. Where they are in no order, the
  // means of any parts lie close together, so that nearly all of the variance is a sum of squares
  // about some centre. An error of that centre only adds to it.
  T variance_shortfall(Accuracy accuracy) const {
    const T error = variance_error(accuracy);
    const T v = variance();
    if (error <= v / 2 || patterned > deviations / 10) return error;
    const T spread = std::sqrt(v);
    const T sum_error = (count + 4) * P::unit;
    const T reach = std::max(most - mean, mean - least);
    // A running mean is resolved well; a second pass may correct the first; and a formula in one
    // pass may subtract an element first.
    const bool resolved = 64 * P::unit * std::abs(mean) <= spread;
    const bool corrects = 2 * sum_error * mean_error(accuracy) <= spread;
    const bool shifts = 6 * sum_error * reach * reach <= v;
    if (!resolved || !corrects || !shifts) return error;
    return std::min(error, v / 2 + (count + 2) * P::underflow(accuracy));
  }
  // Joining two parts, Welford's update multiplies the square of their distance by a count.
  bool may_overflow() const { return 2 * count * (deviations + mean * mean) > P::largest; }

  T count = 0;
  T mean = 0;
  T deviations = 0;  // the sum of their squares
  T mass = 0;
  T patterned = 0;  // the part of `deviations` that may be due to the order of the elements
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
  bool finite = true;  // else only `count` means anything

 private:
  static constexpr int least_shuffled = 256;

  // Of elements that are neighbours in the row, or in one lane of a vector or a warp.
  static T largest_correlation(const Reals& centred) {
    double largest = 0;
    for (const int lag : {1, 2, 3, 4, 8, 16, 32, 64}) {
      const Eigen::Index length = centred.size() - lag;
      largest = std::max(largest, std::abs((centred.head(length) * centred.tail(length)).sum()));
    }
    return largest;
  }

  RandomSum elements_;
  RandomSum squares_;
};

// The sum of exp(x - max).
template <class T>
struct RowExponentials {
  using P = Precision<T>;
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  RowExponentials() = default;
  // With the hardware's exponential, every rescaling of an online softmax may err the same way.
  RowExponentials(const std::optional<Randomness>& randomness, Accuracy accuracy)
      : random(accuracy == Accuracy::fast ? std::nullopt : randomness, P::unit) {}

  // Leaves the terms of this piece in `terms`, if given; they are final if it is the only one.
  void add(const RealRow& row, Eigen::ArrayX<T>* terms = nullptr) {
    const double top = row.isNaN().any() ? row.sum() : row.maxCoeff();
    if (!(top <= max) && !std::isnan(max)) {
      const T drop = std::isfinite(top) && sum > 0 ? static_cast<T>(top) - max : 0;
      const T scale = drop > 0 ? std::exp(-drop) : 0;
      depth = (depth + sum * drop) * scale;
      sum *= scale;
      random.scale(scale);
      ties = 0;
      max = top;
    }
    if (!std::isfinite(max)) return;
    if (terms != nullptr) terms->resize(row.size());
    for (Eigen::Index i = 0; i < row.size(); ++i) {
      const T below = max - static_cast<T>(row[i]);
      const T term = below < vanishing ? std::exp(-below) : 0;
      if (terms != nullptr) (*terms)[i] = term;
      if (term == 0) continue;
      sum += term;
      random.add(term);
      depth += term * below;
      ++count;
      ties += below == 0 ? 1 : 0;
    }
  }

  // The relative error of one term: of exp, and of its argument's rounding and change of base.
  static T term_error(T below) { return (6 + 3.4 * below) * P::unit; }

  // The relative error of the sum. An online softmax also rescales it whenever partial sums merge.
  T sum_error(T share = 1) const {
    const T n = count;
    const bool level = sum - ties <= P::unit;
    const T additions = level ? whole_sum_error<T>(n, ties) : share * n * P::unit;
    const auto merges = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
    return term_error(depth / sum) + additions + (level ? 1 : 3 * merges) * P::unit;
  }

  // So far below the maximum, a term is less than the kernel's least subnormal.
  static constexpr T vanishing = P::dtype == f32 ? 120 : 760;

  double max = -infinity;  // NaN if any element is; the rest means nothing unless this is finite
  T sum = 0;
  T depth = 0;  // the sum of each term times its distance below the maximum
  std::int64_t count = 0;
  std::int64_t ties = 0;
  RandomSum random;
};

}  // namespace opcert
