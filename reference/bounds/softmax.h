// The probabilities of a row, and their logarithms.
#pragma once

#include <opcert/reference/bounds/statistics.h>

namespace opcert {

template <class T>
class Softmax {
 public:
  Softmax(DType dtype, Accuracy accuracy, const std::optional<Randomness>& randomness = {})
      : dtype_(dtype),
        accuracy_(accuracy),
        narrow_(narrow_unit(dtype, accuracy)),
        randomness_(randomness) {}

  void load(const RealRow& row) {
    sums_ = {randomness_, accuracy_};
    sums_.add(row, &terms_);
    if (!std::isfinite(sums_.max)) return;
    logarithm_ = std::log(sums_.sum);
    shared_error_ = sums_.sum_error() + 5 * P::unit;
    typical_ = estimate_with(sums_.random.shares(), [&](T share) {
      return Estimate<T>{sums_.sum, sums_.sum_error(share)};
    });
    if (accuracy_ != Accuracy::fast) return;
    // The argument may be formed as x * log2(e) - max * log2(e), or as x - logsumexp.
    shared_error_ += 0x1p-21 + 4 * P::unit * (std::abs(sums_.max) + 2 * logarithm_) +
                     narrow_ * (3 + sums_.depth / sums_.sum);
  }

  Estimate<T> probability(double x, std::int64_t along) const {
    if (!std::isfinite(sums_.max)) return {not_a_number<T>};
    const T term = terms_[along];
    if (term == 0) return {};
    const T below = sums_.max - static_cast<T>(x);
    const T value = term / sums_.sum;
    const T relative = sums_.term_error(below) + shared_error_ + narrow_ * below;
    const T underflow = 4 * P::underflow(accuracy_) + (narrow_ > 0 && dtype_ == f16 ? 0x1p-25 : 0);
    return with_typical({value, value * relative + underflow}, value);
  }

  // Both (x - max) - log(sum) and x - (max + log(sum)) pass. The second is what an input that is
  // off by one rounding would give. Neither can exceed 0 by more than the sum's error.
  Estimate<T> log_probability(double x) const {
    if (!std::isfinite(sums_.max)) return {not_a_number<T>};
    const T size = sums_.max - static_cast<T>(x) + logarithm_;
    const T offset = std::abs(sums_.max) + logarithm_;
    return with_typical({-size, shared_error_ + P::unit * (6 * logarithm_ + 2 * size + offset) +
                                    narrow_ * (size + offset)},
                        1);
  }
  T most_log_probability() const { return shared_error_; }

 private:
  using P = Precision<T>;

  // For an element that moves by `slope` times the relative error of the sum.
  Estimate<T> with_typical(Estimate<T> element, T slope) const {
    element.drift = element.error - slope * (typical_.error - typical_.drift);
    element.size = slope * typical_.size;
    return element;
  }

  DType dtype_;
  Accuracy accuracy_;
  T narrow_;
  std::optional<Randomness> randomness_;
  Estimate<T> typical_;  // of the sum, with relative errors
  RowExponentials<T> sums_;
  Eigen::ArrayX<T> terms_;
  T logarithm_ = 0;
  T shared_error_ = 0;
};

}  // namespace opcert
