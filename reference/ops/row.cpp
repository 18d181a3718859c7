// softmax, log_softmax, layer_norm and rms_norm: each element from its row's statistics.
#include <opcert/reference/bounds/statistics.h>
#include <opcert/reference/families.h>

namespace opcert {
namespace {

template <class T>
constexpr T not_a_number = std::numeric_limits<T>::quiet_NaN();

// The elements of one row of a softmax.
template <class T>
class Softmax {
 public:
  Softmax(DType dtype, Accuracy accuracy)
      : dtype_(dtype), accuracy_(accuracy), narrow_(narrow_unit(dtype, accuracy)) {}

  void load(const RealRow& row) {
    sums_ = {};
    sums_.add(row, &terms_);
    if (!std::isfinite(sums_.max)) return;
    logarithm_ = std::log(sums_.sum);
    shared_error_ = sums_.sum_error() + 5 * P::unit;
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
    return {value, value * relative + underflow};
  }

  // Both (x - max) - log(sum) and x - (max + log(sum)) pass. The second is what an input that is
  // off by one rounding would give. Neither can exceed 0 by more than the sum's error.
  Estimate<T> log_probability(double x) const {
    if (!std::isfinite(sums_.max)) return {not_a_number<T>};
    const T size = sums_.max - static_cast<T>(x) + logarithm_;
    const T offset = std::abs(sums_.max) + logarithm_;
    return {-size, shared_error_ + P::unit * (6 * logarithm_ + 2 * size + offset) +
                       narrow_ * (size + offset)};
  }
  T most_log_probability() const { return shared_error_; }

 private:
  using P = Precision<T>;

  DType dtype_;
  Accuracy accuracy_;
  T narrow_;
  RowExponentials<T> sums_;
  Eigen::ArrayX<T> terms_;
  T logarithm_ = 0;
  T shared_error_ = 0;
};

template <bool logarithmic>
Expected expect_softmax(const Call& call, const Range& range) {
  const DType dtype = call.results[0].dtype;
  const Slab slab = Slab::of(call);
  return after_cast(call, dtype, [&](Reading reading) {
    return in_higher_precision(dtype, [&]<class T>(T) {
      Estimates estimates(call, range.count);
      Softmax<T> softmax(dtype, call.accuracy);
      const auto visit = [&](std::int64_t i, const RealRow& row) {
        softmax.load(row);
        const std::int64_t start = slab.start(i);
        for (std::int64_t along = 0; along < slab.length; ++along) {
          const std::int64_t index = start + along * slab.inner;
          if constexpr (logarithmic) {
            estimates.set(index, softmax.log_probability(row[along]));
            estimates.cap(index, softmax.most_log_probability());
          } else {
            estimates.set(index, softmax.probability(row[along], along));
          }
        }
      };
      RowView(call.inputs[0], named_axes(call), reading)
          .for_each<double>(range.begin / slab.length, range.count / slab.length, visit);
      return estimates.expected();
    });
  });
}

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

  T underflow = 0;
  T flushed = 0;  // the size of an input that may count as zero
  T centre = 0;
  T centre_error = 0;
  T scale = 0;
  T scale_error = 0;
  bool may_overflow = false;
  Leeway leeway = leeway::none;
};

template <class T>
Normaliser<T> normaliser(const RealRow& row, bool centres, T eps, DType dtype, Accuracy accuracy) {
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
    result.centre_error = moments.mean_error(accuracy) + narrow * std::abs(moments.mean);
    result.may_overflow = moments.may_overflow();
    if (result.may_overflow) result.leeway = overflowed;
    result.set_scale(moments.variance() + eps, moments.variance_shortfall(accuracy),
                     moments.variance_error(accuracy), roundings);
    return result;
  }
  const T count = row.size();
  const T squares = row.cast<T>().square().sum();
  // Beside an infinity the formula gives zeros; a kernel that scales by the largest gives NaN.
  if (!std::isfinite(squares)) return {.scale = 1 / squares, .leeway = leeway::or_nan};
  const bool small = squares <= P::whole_limit && row.abs().maxCoeff() <= small_whole &&
                     (row == row.cast<int>().cast<double>()).all();
  const T relative = 2 * P::unit + (small ? whole_sum_error(count, squares) : count * P::unit);
  const T underflow = squares > 0 ? (count + 1) * P::underflow(accuracy) : 0;
  // The mean square may come from Welford's update, as for layer_norm.
  result.may_overflow = 2 * count * squares > P::largest;
  // Newton's step on the reciprocal root of infinity gives NaN.
  if (result.may_overflow) result.leeway = leeway::or_nan;
  const T error = relative * squares / count + underflow;
  result.set_scale(squares / count + eps, error, error, roundings);
  return result;
}

// Applies a weight and a bias. `reach` bounds what the weight multiplies in any formula.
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

std::int64_t norm_length(const Call& call, int /*result*/) {
  const Integers extents = call.attrs.integers("normalized_shape");
  return Dims(extents).product();
}

template <class T>
Expected expect_norm_in(const Call& call, const Range& range, bool centres, T eps) {
  const Values& input = call.inputs[0];
  const DType dtype = input.dtype();
  const std::int64_t length = norm_length(call, 0);
  bool has_parameters = false;
  const auto parameter = [&](std::size_t index, double otherwise) -> Reals {
    if (index >= call.inputs.size() || call.inputs[index].is_absent()) {
      return Reals::Constant(length, otherwise);
    }
    has_parameters = true;
    return to_reals(call.inputs[index].all());
  };
  const Reals weight = parameter(1, 1);
  const Reals bias = parameter(2, 0);

  Estimates estimates(call, range.count);
  const auto visit = [&](std::int64_t i, const RealRow& row) {
    const Normaliser<T> normalise = normaliser<T>(row, centres, eps, dtype, call.accuracy);
    for (std::int64_t along = 0; along < length; ++along) {
      Estimate<T> y = normalise(row[along]);
      if (has_parameters) {
        const T reach = (1 + std::abs(row[along]) + std::abs(normalise.centre)) *
                        std::max<T>(normalise.scale + normalise.scale_error, 1);
        y = affine(y, reach, weight[along], bias[along], dtype, call.accuracy);
      }
      estimates.set(i * length + along, y);
    }
  };
  const auto kept = input.shape().size() - call.attrs.integers("normalized_shape").size();
  RowView(input, ~0U << kept, {dtype})
      .for_each<double>(range.begin / length, range.count / length, visit);
  return estimates.expected();
}

template <bool centres>
Expected expect_norm(const Call& call, const Range& range) {
  const DType dtype = call.inputs[0].dtype();
  return in_higher_precision(dtype, [&]<class T>(T) {
    const auto with_eps = [&](T eps) { return expect_norm_in<T>(call, range, centres, eps); };
    if (call.attrs.has("eps")) return with_eps(call.attrs.number("eps"));
    // rms_norm's default is the epsilon of the type that it computes in, or by PyTorch's documents
    // and its older versions, of the input's.
    Expected computed = with_eps(Precision<T>::ulp);
    if (size_of(dtype) > 2) return computed;
    return one_of(std::move(computed), with_eps(std::ldexp(1.0, 1 - info(dtype).digits)));
  });
}

}  // namespace

std::vector<Reference> row_references() {
  return {{"softmax", expect_softmax<false>, Slab::granule},
          {"log_softmax", expect_softmax<true>, Slab::granule},
          {"layer_norm", expect_norm<true>, norm_length},
          {"rms_norm", expect_norm<false>, norm_length}};
}

}  // namespace opcert
