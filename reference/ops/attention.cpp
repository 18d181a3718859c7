// scaled_dot_product_attention. A result is a mean of values, whose weights are off by the errors
// of their scores; docs/reference/accuracy.md has the bound.
#include <opcert/reference/arrays/matrices.h>
#include <opcert/reference/arrays/rearrange.h>
#include <opcert/reference/bounds/statistics.h>
#include <opcert/reference/families.h>

namespace opcert {
namespace {

// What a right kernel may lose, by the call's dtype and accuracy.
template <class T>
struct AttentionErrors {
  using P = Precision<T>;

  AttentionErrors(DType dtype, Accuracy accuracy, std::int64_t depth)
      : narrow(narrow_rounding(dtype, 1.0)),
        fast_narrow(narrow_unit(dtype, accuracy)),
        least_factor(dtype == f16 ? 0x1p-14 : static_cast<double>(P::least_normal)) {
    // An f32 product may be made of three in TF32, and under `fast` of one.
    if (dtype == f32) product = accuracy == Accuracy::fast ? 0x1p-9 : 32 * u;
    score = 2 * (depth + 4) * u + product + 2 * fast_narrow;
  }

  static constexpr double u = P::unit;
  // From here on, a rounding of a score changes its weight severalfold.
  static constexpr double largest_score = 1 / (16 * u);

  double narrow;        // of one rounding to the inputs' dtype, if that has 16 bits
  double fast_narrow;   // the same, for the roundings that only `fast` admits
  double least_factor;  // tensor cores count a subnormal factor as this large
  double product = 0;
  double score = 0;  // relative to the sum of the sizes of its terms
};

// The weights of one query's keys, and what its results share.
template <class T>
class AttentionRow {
 public:
  // `scores` has the mask in it, and becomes the weights. `slacks` has the errors of the scores,
  // and becomes what each value's size adds to the error of a result.
  AttentionRow(const AttentionErrors<T>& errors, std::span<T> scores, std::span<double> slacks) {
    constexpr double u = AttentionErrors<T>::u;
    const auto top = std::ranges::max_element(scores) - scores.begin();
    const T most = scores.empty() ? -infinity : scores[top];
    if (most == -infinity) {
      std::ranges::fill(scores, 0);
      std::ranges::fill(slacks, 0);
      return;
    }
    const auto size = static_cast<double>(std::abs(most));
    if (size > errors.largest_score) leeway = leeway::unspecified;
    const auto counts = [&](T score) { return most - score < RowExponentials<T>::vanishing; };
    const auto n = static_cast<double>(std::ranges::count_if(scores, counts));

    // Only the ratios of weights matter, so the largest counts as exact and the others bear its
    // error. The maximum may be scaled apart from the score, and each rise of it rescales the sums.
    const double shared = slacks[top] + (12 + 8 * size + 2 * n) * u;
    T sum = 0;
    double least_sum = 0;
    for (std::int64_t j = 0; j < std::ssize(scores); ++j) {
      const auto below = static_cast<double>(most - scores[j]);
      const double slack = slacks[j] + shared + (3.4 * u + errors.fast_narrow) * below;
      const bool vanishes = !(below - slack < RowExponentials<T>::vanishing);
      scores[j] = vanishes ? 0 : std::exp(scores[j] - most);
      const auto weight = static_cast<double>(scores[j]);
      slacks[j] = vanishes || j == top ? 0
                  : slack < 1          ? weight * slack * (1 + slack)
                                       : std::exp(slack - below);
      // A weight that underflows, here or in a kernel, can still count beside a huge value.
      if (j != top && below - slack < 3 * RowExponentials<T>::vanishing) {
        slacks[j] += static_cast<double>(Precision<T>::least_normal);
      }
      sum += scores[j];
      least_sum += j == top ? 1 : vanishes ? 0 : weight * std::max(1 - slack, 0.0);
    }

    // The sum of the values on tensor cores; weights, and the results of split keys, in 16 bits;
    // and the weight of a split from its logsumexp.
    const double summing = 2 * (n + 2) * u + errors.product;
    const double splitting = 8 * (size + std::log(n) + 2) * u;
    const double relative =
        summing + splitting * (1 + splitting) + 2 * errors.narrow + 2 * errors.fast_narrow;
    const double underflow =
        errors.least_factor * (errors.least_factor < 0x1p-14 ? 1 : errors.narrow + summing);
    own_error = (2 * n + 8) * u;
    for (std::int64_t j = 0; j < std::ssize(scores); ++j) {
      scores[j] /= sum;
      const double shift = std::min(slacks[j] / least_sum, 1.0);
      const double highest = static_cast<double>(scores[j]) + shift;
      const double lost = std::min(underflow, highest);
      slacks[j] = shift + relative * highest + lost;
      own_error += shift + lost;
    }
  }

  double own_error = 0;  // relative to a result
  Leeway leeway = leeway::none;

 private:
  static constexpr T infinity = std::numeric_limits<T>::infinity();
};

// The keys and values of one head.
template <class T>
class AttentionHead {
 public:
  AttentionHead(const Call& call, std::int64_t keys_from, std::int64_t values_from)
      : errors_(call.results[0].dtype, call.accuracy, call.inputs[0].shape().back()),
        scale_(call.attrs.has("scale")
                   ? call.attrs.number("scale")
                   : 1 / std::sqrt(static_cast<T>(call.inputs[0].shape().back()))),
        causal_(call.attrs.flag("is_causal")) {
    const Eigen::MatrixXd keys = matrix(call.inputs[1], keys_from);
    keys_ = keys.cast<T>();
    key_sizes_ = sizes(keys);
    given_values_ = matrix(call.inputs[2], values_from).transpose();
    values_ = given_values_.unaryExpr([](double x) -> T { return std::isfinite(x) ? x : 0; });
    value_sizes_ = sizes(given_values_);
    value_masses_ = value_sizes_.colwise().sum();
    for (Eigen::Index c = 0; c < values_.cols(); ++c) {
      finite_values_.push_back(given_values_.col(c).array().isFinite().all());
    }
    largest_key_ = keys.size() > 0 ? key_sizes_.maxCoeff() : 0;
  }

  // `queries` are those from number `first` on; `masks` is empty, or has an addend for each score.
  void attend(const Eigen::MatrixXd& queries, std::int64_t first, const Reals& masks,
              std::int64_t at, Estimates& estimates) const {
    const Eigen::MatrixXd query_sizes = sizes(queries);
    Matrix weights = dot_products(Vectors<T>(keys_), Vectors<T>(queries.cast<T>()));
    Eigen::MatrixXd slacks =
        dot_products(Vectors<double>(key_sizes_), Vectors<double>(query_sizes));
    const std::int64_t keys = weights.rows();
    std::vector<AttentionRow<T>> rows;
    std::vector<Estimate<T>> specials;
    for (Eigen::Index i = 0; i < queries.cols(); ++i) {
      const std::span<T> own(weights.data() + i * keys, keys);
      const std::span<double> own_slacks(slacks.data() + i * keys, keys);
      const double largest = std::max(largest_key_, query_sizes.col(i).maxCoeff());
      specials.push_back(to_scores(own, own_slacks, causal_ ? first + i + 1 : keys,
                                   masks.size() > 0 ? masks.data() + i * keys : nullptr, largest));
      rows.emplace_back(errors_, own, own_slacks);
    }
    const Matrix means = dot_products(Vectors<T>(values_), Vectors<T>(weights));
    const Eigen::MatrixXd errors =
        dot_products(Vectors<double>(value_sizes_), Vectors<double>(slacks));
    for (Eigen::Index i = 0; i < queries.cols(); ++i) {
      for (Eigen::Index c = 0; c < means.rows(); ++c, ++at) {
        Estimate<T> result{means(c, i) + specials[i].value,
                           errors(c, i) + rows[i].own_error * std::abs(means(c, i)),
                           static_cast<Leeway>(rows[i].leeway | specials[i].leeway)};
        // The terms may underflow, and so may their errors above.
        if (value_masses_[c] > 0 && rows[i].own_error > 0) {
          result.error += (keys + 2) * P::least_normal;
        }
        // Weights are not yet normalised in the sum, and a lazy rescaling lets them pass 1.
        if (256 * value_masses_[c] > P::largest) result.leeway |= overflowed;
        if (!finite_values_[c]) add_non_finite(result, weights.col(i), c);
        estimates.set(at, result);
      }
    }
  }

 private:
  using P = Precision<T>;
  using Matrix = Eigen::MatrixX<T>;
  static constexpr T infinity = std::numeric_limits<T>::infinity();

  static Eigen::MatrixXd matrix(const Values& input, std::int64_t index) {
    const std::int64_t rows = input.shape()[input.shape().size() - 2];
    const std::int64_t length = input.shape().back();
    return to_reals(input.read(index * rows * length, rows * length)).reshaped(length, rows);
  }

  Eigen::MatrixXd sizes(const Eigen::MatrixXd& values) const {
    return values.unaryExpr([&](double x) {
      return x == 0 || !std::isfinite(x) ? 0 : std::max(std::abs(x), errors_.least_factor);
    });
  }

  // From dot products and their masses to scores and their errors. Returns NaN or 0, to be added to
  // each result, and their leeway. A kernel may skip a masked key, or add minus infinity to it.
  Estimate<T> to_scores(std::span<T> scores, std::span<double> slacks, std::int64_t visible,
                        const double* masks, double largest_factor) const {
    const auto scale = static_cast<double>(std::abs(scale_));
    Estimate<T> special;
    if (2 * std::max(scale, 1.0) * largest_factor > P::largest)
      special.leeway = leeway::unspecified;
    bool any_open = false;
    bool any_finite = false;
    for (std::int64_t j = 0; j < std::ssize(scores); ++j) {
      const T product = scale_ * scores[j];
      const double mask = masks != nullptr ? masks[j] : 0;
      const double mass = scale * slacks[j];
      const bool overflows = 2 * std::max(mass, slacks[j]) > P::largest;
      if (overflows || !std::isfinite(product)) special.leeway |= leeway::or_nan;
      scores[j] = -infinity;
      slacks[j] = 0;
      if (j >= visible || mask == -infinity) {
        if (!(mask < infinity)) special.leeway |= leeway::or_nan;
        continue;
      }
      any_open = true;
      if (overflows || mass > errors_.largest_score) special.leeway |= leeway::unspecified;
      if (!(product + mask < infinity)) special.value = not_a_number<T>;
      if (!std::isfinite(product + mask)) continue;
      any_finite = true;
      scores[j] = product + mask;
      slacks[j] = errors_.score * mass + (4 * errors_.u + errors_.fast_narrow) * std::abs(mask);
    }
    if (any_open && !any_finite && special.value == 0) special.leeway |= leeway::unspecified;
    return special;
  }

  // A weight of zero, or one that becomes zero in 16 bits, may be multiplied or skipped.
  void add_non_finite(Estimate<T>& result, const Eigen::Ref<const Eigen::VectorX<T>>& weights,
                      Eigen::Index c) const {
    result.leeway |= leeway::or_nan;
    double sure = 0;
    for (Eigen::Index j = 0; j < weights.size(); ++j) {
      const double value = given_values_(j, c);
      if (std::isfinite(value)) continue;
      if (weights[j] > 0x1p-14) {
        sure += value;
      } else if (std::isinf(value)) {
        result.leeway |= leeway::or_infinity;
      }
    }
    result.value += sure;
  }

  AttentionErrors<T> errors_;
  T scale_;
  bool causal_;
  Matrix keys_;  // a column for each key
  Eigen::MatrixXd key_sizes_;
  double largest_key_;
  Eigen::MatrixXd given_values_;  // a row for each key
  Matrix values_;                 // the finite ones
  Eigen::MatrixXd value_sizes_;
  Eigen::RowVectorXd value_masses_;
  std::vector<bool> finite_values_;
};

// What the mask adds to a range of the scores.
Reals mask_addends(const Values& mask, const Dims& scores, const Range& range) {
  if (mask.is_absent() || range.count == 0) return {};
  Reals given = to_reals(broadcast(mask, scores, range));
  if (mask.dtype() != boolean) return given;
  return given.unaryExpr(
      [](double x) { return x != 0 ? 0 : -std::numeric_limits<double>::infinity(); });
}

template <class T>
Expected expect_attention_in(const Call& call, const Range& range) {
  constexpr std::int64_t most_scores = 1 << 16;
  const Dims& shape = call.results[0].shape;
  const Dims batch(std::span(shape.data(), shape.size() - 2));
  const std::int64_t queries = shape[shape.size() - 2];
  const std::int64_t width = shape.back();
  const std::int64_t depth = call.inputs[0].shape().back();
  Dims scores = shape;
  const std::int64_t keys = scores.back() =
      call.inputs[1].shape()[call.inputs[1].shape().size() - 2];

  Estimates estimates(call, range.count);
  const std::int64_t end = (range.begin + range.count) / width;
  for (std::int64_t row = range.begin / width; row < end;) {
    const std::int64_t index = row / queries;
    const auto serving = [&](int input) {
      return serving_matrix(call.inputs[input].shape(), batch, index);
    };
    const AttentionHead<T> head(call, serving(1), serving(2));
    const std::int64_t last = std::min(end, (index + 1) * queries);
    for (std::int64_t count = 0; row < last; row += count) {
      count = std::min(last - row, 1 + most_scores / (keys + 1));
      const std::int64_t first = row % queries;
      const Reals some =
          to_reals(call.inputs[0].read((serving(0) * queries + first) * depth, count * depth));
      const Range masked{.begin = row * keys, .count = count * keys};
      head.attend(some.reshaped(depth, count), first, mask_addends(call.inputs[3], scores, masked),
                  row * width - range.begin, estimates);
    }
  }
  return estimates.expected();
}

Expected expect_attention(const Call& call, const Range& range) {
  return in_higher_precision(call.results[0].dtype,
                             [&]<class T>(T) { return expect_attention_in<T>(call, range); });
}

std::int64_t value_size(const Call& call, int result) { return call.results[result].shape.back(); }

}  // namespace

std::vector<Reference> attention_references() {
  return {{"scaled_dot_product_attention", expect_attention, value_size}};
}

}  // namespace opcert
