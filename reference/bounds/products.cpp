#include <opcert/reference/bounds/products.h>

#include <vector>

namespace opcert {
namespace {

constexpr double largest_f16 = 65504;
// The sizes in a row of the transforms of F(4, 3) add up to 10, 1 and 19.
constexpr double transform_roundings = 4096;

// What is known of a row or a column by itself.
struct Factor {
  Factor(const RealRow& row, double least_normal) : values(row) {
    for (const double x : values) {
      subnormal = subnormal || (x != 0 && std::abs(x) < least_normal);
      finite = finite && std::isfinite(x);
      whole = whole && is_whole(x);
      largest = std::max(largest, std::abs(x));
      mass += std::abs(x);
    }
  }

  RealRow values;
  double largest = 0;
  double mass = 0;
  bool finite = true;
  bool whole = true;
  bool subnormal = false;
};

template <class T>
class DotProducts {
 public:
  DotProducts(const ProductForm& form, std::int64_t length) : form_(form), length_(length) {}

  // The factors are random, and a dot product's terms have this closeness.
  void set_random(const Randomness& randomness, double closeness) {
    randomness_ = randomness;
    closeness_ = closeness;
  }

  // Of the dtypes that tensor cores take whole.
  double least_normal() const { return dtype_ == f16 ? 0x1p-14 : dtype_ == bf16 ? 0x1p-126 : 0; }

  // `mass` is the sum of the sizes of the finite terms.
  Estimate<T> operator()(const Factor& left, const Factor& right, T dot, T mass,
                         double addend) const {
    const RealRow& a = left.values;
    const RealRow& b = right.values;
    const bool finite = left.finite && right.finite;
    const bool may_skip = form_.skips_zeros && !left.finite && (b == 0 && !a.isFinite()).any();
    if (may_skip) dot = (b == 0).select(0.0, a).cast<T>().cwiseProduct(b.cast<T>()).sum();
    const T alpha = std::abs(form_.alpha);
    const T added = form_.beta * static_cast<T>(addend);
    // With alpha 0, PyTorch passes on a NaN among the factors on some paths and not on others.
    Estimate<T> result{(alpha == 0 ? 0 : form_.alpha * dot) + added};
    if (may_skip || (alpha == 0 && !finite)) result.leeway = leeway::or_nan;

    const T all_mass = alpha * mass + (std::isfinite(addend) ? std::abs(added) : 0);
    const double largest = std::max(left.largest, right.largest);
    const bool whole = left.whole && right.whole && is_whole(addend) && is_whole(form_.alpha) &&
                       is_whole(form_.beta) && all_mass <= P::whole_limit;
    if (!whole) {
      // Tensor cores truncate where others round; alpha may be applied to either factor first.
      result.error = 2 * (length_ + 2) * P::unit * all_mass;
      if (finite && (left.subnormal || right.subnormal)) {
        // They align terms by the exponents of the factors, and do not normalise a subnormal first.
        const auto lifted = [&](const RealRow& x) {
          return (x != 0).select(x.abs().max(least_normal()), 0.0);
        };
        result.error +=
            2 * (length_ + 2) * P::unit * alpha * ((lifted(a) * lifted(b)).sum() - mass);
      }
      if (all_mass > 0) {
        const T scaled = alpha != 1 || accuracy_ == Accuracy::fast ? largest : 0;
        result.error += (length_ + 2) * P::underflow(accuracy_) * (1 + alpha) * (1 + scaled);
        // A term may be flushed, and so may the sum that it gives.
        if (form_.scatters && dtype_ != f64) result.error += 2 * (length_ + 1) * P::least_normal;
      }
    }
    // As in add, alpha and beta may first be rounded to the tensors' dtype.
    if (alpha_slip_ > 0 && finite) result.error += alpha_slip_ * std::abs(dot);
    if (beta_slip_ > 0) result.error += beta_slip_ * std::abs(addend);
    if (accuracy_ == Accuracy::fast) result.error += fast_unit(whole, largest, all_mass) * all_mass;
    if (accuracy_ == Accuracy::fast && form_.transformed_size != 0) {
      result.error += transform_roundings * P::unit * form_.transformed_size * left.mass;
      if (!(form_.transformed_size * left.mass <= P::largest)) result.leeway |= leeway::unspecified;
    }
    if (form_.stores_dot && form_.beta != 0 && size_of(dtype_) == 2 && std::isfinite(dot)) {
      allow_storing(result, static_cast<double>(alpha * std::abs(dot)));
    }
    // Beside an infinity too, a factor that alpha takes out of its range can give a NaN.
    const T scaled_factor = alpha == 0 || alpha == 1 ? 0 : alpha * largest;
    const T highest = std::max({all_mass + result.error, mass, scaled_factor});
    if (highest > P::largest) result.leeway |= overflowed;
    if (accuracy_ == Accuracy::fast && dtype_ == f16) {
      // Partial sums that are kept in f16 overflow where it does.
      const T signed_mass = std::isfinite(result.value) ? std::abs(result.value) : 0;
      if ((all_mass + signed_mass) / 2 + result.error > largest_f16) {
        const bool both_ways = (all_mass - signed_mass) / 2 + result.error > largest_f16;
        result.leeway |= both_ways ? overflowed : leeway::or_infinity;
      }
    }
    if (randomness_ && !whole && alpha != 0) set_typical(result, added, all_mass);
    return result;
  }

 private:
  using P = Precision<T>;

  // A product of this size may be rounded to 16 bits. Unless its error reaches a tie, it is known
  // how far that moves it.
  void allow_storing(Estimate<T>& result, double size) const {
    const auto error = static_cast<double>(result.error);
    const double stored = round_to(dtype_, size + error);
    const bool certain = std::isfinite(stored) && stored == round_to(dtype_, size - error);
    result.error += certain ? std::abs(stored - size) : narrow_rounding(dtype_, size + error);
    if (dtype_ == f16 && size + error > largest_f16) result.leeway |= overflowed;
  }

  // Only the additions' part of the bound gets tighter.
  void set_typical(Estimate<T>& result, T added, T mass) const {
    const SumOutline sum{static_cast<double>(length_), static_cast<double>(result.value),
                         static_cast<double>(mass), closeness_ / std::abs(form_.alpha)};
    const Shares shares = shares_of(sum, P::unit, randomness_->period);
    // Twice what plain truncation loses, as in the worst case. The addend may be the start.
    const double cuts = 2 * truncation_share(sum, static_cast<double>(std::abs(added)));
    const T additions = length_ * P::unit * mass;
    result.drift = result.error - std::max(2 - shares.drift - cuts, 0.0) * additions;
    result.size = shares.size * additions;
  }

  // TF32 for f32, and partial sums in their own dtype for the 16-bit ones.
  T fast_unit(bool whole, double largest, T mass) const {
    if (dtype_ == f32) return whole && largest <= 2048 ? 0 : 0x1p-9;
    const T unit = narrow_unit(dtype_, accuracy_);
    return whole && mass * unit <= 1 ? 0 : 2 * unit;
  }

  const ProductForm& form_;
  Accuracy accuracy_ = form_.accuracy;
  DType dtype_ = form_.dtype;
  T length_;
  std::optional<Randomness> randomness_;
  double closeness_ = 0;
  T alpha_slip_ = std::abs(form_.alpha - round_to(dtype_, form_.alpha));
  T beta_slip_ = std::abs(form_.beta - round_to(dtype_, form_.beta));
};

template <class T>
void estimate_products_in(const ProductForm& form, const Vectors<double>& left,
                          const Vectors<double>& right, const Reals& addends, std::int64_t first,
                          std::int64_t pitch, Estimates& estimates) {
  using Matrix = Eigen::MatrixX<T>;
  const auto sizes = [](const Vectors<double>& vectors) -> Matrix {
    return vectors.unaryExpr([](double x) -> T { return std::isfinite(x) ? std::abs(x) : 0; });
  };
  const Matrix dots = dot_products(Vectors<T>(right.cast<T>()), Vectors<T>(left.cast<T>()));
  const Matrix masses = dot_products(Vectors<T>(sizes(right)), Vectors<T>(sizes(left)));

  DotProducts<T> estimate(form, left.rows());
  if (const auto& randomness = estimates.randomness()) {
    const auto terms_of = [&](std::int64_t at) {
      return left.col(at % left.cols()).array() * right.col(at / left.cols()).array();
    };
    estimate.set_random(
        *randomness, closeness_of_sample(dots.size(), left.rows(), Precision<T>::unit, terms_of));
    // A factor's rounding error is the same in each of its products.
    estimates.share_errors(std::max(left.cols(), right.cols()));
  }
  const auto factor = [&](const Vectors<double>& vectors, Eigen::Index i) {
    return Factor(RealRow(vectors.col(i).data(), vectors.rows()), estimate.least_normal());
  };
  std::vector<Factor> columns;
  columns.reserve(right.cols());
  for (Eigen::Index j = 0; j < right.cols(); ++j) columns.push_back(factor(right, j));
  for (Eigen::Index i = 0; i < left.cols(); ++i) {
    const Factor row = factor(left, i);
    for (Eigen::Index j = 0; j < right.cols(); ++j) {
      const std::int64_t at = first + i * pitch + j;
      estimates.set(at, estimate(row, columns[j], dots(j, i), masses(j, i), addends[at]));
    }
  }
}

}  // namespace

void estimate_products(const ProductForm& form, const Vectors<double>& left,
                       const Vectors<double>& right, const Reals& addends, std::int64_t first,
                       std::int64_t pitch, Estimates& estimates) {
  in_higher_precision(form.dtype, [&]<class T>(T) {
    estimate_products_in<T>(form, left, right, addends, first, pitch, estimates);
  });
}

}  // namespace opcert
