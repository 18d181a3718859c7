// _scaled_mm and _int_mm. Their operands are quantised already, so each has one true answer.
#include <opcert/reference/arrays/minifloats.h>
#include <opcert/reference/bounds/estimates.h>
#include <opcert/reference/families.h>
#include <opcert/specs/ops/scaling.h>

#include <bit>
#include <tuple>

namespace opcert {
namespace {

// The rows of the left factor that a range needs, and all columns of the right one. Each is a
// column here.
struct QuantisedFactors {
  QuantisedFactors(const Call& call, const Range& range)
      : k(call.inputs[0].shape()[1]), n(call.inputs[1].shape()[1]), first_row(range.begin / n) {
    const auto lines = [&](int input, unsigned axis, std::int64_t first, std::int64_t count) {
      const Values& values = call.inputs[input];
      const Reals all =
          RowView(values, 1U << axis, {values.dtype()}).read<double>(first * k, count * k);
      return Eigen::MatrixXd(all.reshaped(k, count));
    };
    left = lines(0, 1, first_row, range.count / n);
    right = lines(1, 0, 0, n);
  }

  std::int64_t k;
  std::int64_t n;
  std::int64_t first_row;
  Eigen::MatrixXd left;
  Eigen::MatrixXd right;
};

// A double holds each sum exactly; i32 wraps.
Expected expect_int_mm(const Call& call, const Range& range) {
  const QuantisedFactors factors(call, range);
  const Eigen::MatrixXd dots = factors.right.transpose() * factors.left;
  return {.value = from_wholes(i32, dots.reshaped().array().cast<std::int64_t>())};
}

// The value of the last bit that is set.
double last_bit_of(double x) {
  if (x == 0 || !std::isfinite(x)) return HUGE_VAL;
  const auto bits = std::bit_cast<std::uint64_t>(x);
  const bool power_of_two = bits << 12U == 0;
  return std::abs(power_of_two ? x : x - std::bit_cast<double>(bits & (bits - 1)));
}

// For each element of a result, over the parts that have a scale of their own.
struct ScaledSums {
  explicit ScaledSums(const Eigen::ArrayXXd& zero)
      : value(zero), mass(zero), grain(zero + HUGE_VAL), cuts(zero), drift(zero), variance(zero) {}

  Eigen::ArrayXXd value;
  Eigen::ArrayXXd mass;   // of the finite terms
  Eigen::ArrayXXd grain;  // every scaled term is a multiple of this
  Eigen::ArrayXXd cuts;   // the most that adding with few bits can lose
  Eigen::ArrayXXd drift;  // of that loss, on random data
  Eigen::ArrayXXd variance;
};

class ScaledProduct {
 public:
  ScaledProduct(const Call& call, const Range& range)
      : call_(call),
        factors_(call, range),
        scaling_(Scaling::of(call.inputs[0].shape()[0], factors_.k, factors_.n,
                             call.inputs[2].dtype(), call.inputs[2].shape(), call.inputs[3].shape())
                     .value_or(Scaling{})),
        left_scales_(to_reals(call.inputs[2].all())),
        right_scales_(to_reals(call.inputs[3].all())),
        bias_(call.inputs[4].is_absent() ? Reals::Zero(factors_.n)
                                         : to_reals(call.inputs[4].all())),
        fast_(call.accuracy == Accuracy::fast),
        run_(std::min({factors_.k, scaling_.depth,
                       fast_ || call.attrs.flag("use_fast_accum") ? factors_.k : promoted_after})),
        randomness_(Randomness::of(call.inputs.first(2))) {}

  Expected expected() const {
    ScaledSums sums(Eigen::ArrayXXd::Zero(factors_.n, factors_.left.cols()));
    for (std::int64_t part = 0; part * scaling_.depth < factors_.k; ++part) add_part(part, sums);

    const Eigen::Index count = sums.value.size();
    Reals value(count);
    Reals error(count);
    Reals drifts(count);
    Reals sizes(count);
    for (Eigen::Index i = 0; i < count; ++i) {
      const Estimate<double> one = estimate(sums, i);
      std::tie(value[i], error[i], drifts[i], sizes[i]) =
          std::tie(one.value, one.error, one.drift, one.size);
    }
    Expected expected = expect_within(call_, 0, value, error);
    expected.leeway |= leeway::zero_sign;
    if (!is_moderate(left_scales_) || !is_moderate(right_scales_))
      expected.leeway |= leeway::unspecified;
    if (is_minifloat(call_.stored[0])) admit_overflow(expected, value - error, value + error);
    const auto samples = static_cast<double>(std::min(factors_.left.cols(), factors_.n));
    add_typical(expected, call_, 0, value, drifts, sizes, samples);
    return expected;
  }

 private:
  using P = Precision<double>;

  // Hopper's and Ada's tensor cores cut each term, and each sum of 16 or 32 terms, to 13 bits below
  // the leading one of the largest. Without fast accumulation, they add into f32 after so many
  // terms.
  static constexpr double narrow_ulp = 0x1p-13;
  static constexpr std::int64_t promoted_after = 128;

  // With other scales, what overflows or underflows depends on when they are applied.
  static bool is_moderate(const Reals& scales) {
    return (scales.abs() >= 0x1p-40 && scales.abs() <= 0x1p32).all();
  }

  // For one part. In its `mass`, a subnormal factor counts as the least normal one, since terms are
  // aligned by their factors' exponents.
  Estimate<double> cuts_of(std::int64_t length, double dot, double mass) const {
    const auto n = static_cast<double>(length);
    const auto run = static_cast<double>(std::min(run_, length));
    // Each term is cut once, and so is the sum after every 16.
    Estimate<double> cuts{.error = (run + std::ceil(run / 16)) * narrow_ulp * mass};
    if (!randomness_ || !(mass > 0)) return cuts;
    // Tensor cores do not order terms by their values. So a run's sum heads for its share of the
    // total, and strays as a random walk does.
    const double share = std::abs(dot) * run / n;
    const double straying = 2 * mass * std::sqrt(run) / n;
    // Cuts go towards zero, so those of the terms cancel as far as their signs do.
    const double one_way = std::min(2 * std::abs(dot) / mass, 1.0) + 1.0 / 16;
    const double repeats = std::max(n / randomness_->period, 1.0);
    cuts.drift = std::min(cuts.error, one_way * n * narrow_ulp * (share / 2 + straying));
    cuts.size = std::sqrt(n * repeats / 3) * narrow_ulp * (share + straying);
    return cuts;
  }

  void add_part(std::int64_t part, ScaledSums& sums) const {
    const std::int64_t begin = part * scaling_.depth;
    const std::int64_t length = std::min(scaling_.depth, factors_.k - begin);
    const Eigen::MatrixXd a = factors_.left.middleRows(begin, length);
    const Eigen::MatrixXd b = factors_.right.middleRows(begin, length);
    const auto sizes = [](const Eigen::MatrixXd& x, double least) -> Eigen::MatrixXd {
      return x.unaryExpr([=](double one) {
        return one == 0 || !std::isfinite(one) ? 0 : std::max(std::abs(one), least);
      });
    };
    const auto least_normal = [&](int input) {
      return std::ldexp(1.0, min_exponent(call_.inputs[input].dtype()));
    };
    const Eigen::MatrixXd dots = b.transpose() * a;
    const Eigen::MatrixXd masses = sizes(b, 0).transpose() * sizes(a, 0);
    const Eigen::MatrixXd lifted =
        sizes(b, least_normal(1)).transpose() * sizes(a, least_normal(0));
    const Eigen::RowVectorXd a_bits = a.unaryExpr(&last_bit_of).colwise().minCoeff();
    const Eigen::RowVectorXd b_bits = b.unaryExpr(&last_bit_of).colwise().minCoeff();
    const Eigen::RowVectorXd a_tops = sizes(a, least_normal(0)).colwise().maxCoeff();
    const Eigen::RowVectorXd b_tops = sizes(b, least_normal(1)).colwise().maxCoeff();

    for (Eigen::Index j = 0; j < b.cols(); ++j) {
      const double right = right_scales_[scaling_.right_at(j, part)];
      for (Eigen::Index i = 0; i < a.cols(); ++i) {
        const double left = left_scales_[scaling_.left_at(factors_.first_row + i, part)];
        const double size = std::abs(left * right);
        sums.value(j, i) += left * right * dots(j, i);
        sums.mass(j, i) += size * masses(j, i);
        const double grain = a_bits[i] * b_bits[j];
        const double top =
            std::min(lifted(j, i), static_cast<double>(run_) * a_tops[i] * b_tops[j]);
        // Else 14 bits hold every partial sum.
        if (top * narrow_ulp >= 2 * grain) {
          const Estimate<double> cuts = cuts_of(length, size * dots(j, i), size * lifted(j, i));
          sums.cuts(j, i) += cuts.error;
          sums.drift(j, i) += cuts.drift;
          sums.variance(j, i) += cuts.size * cuts.size;
        }
        sums.grain(j, i) =
            std::min(sums.grain(j, i), grain * last_bit_of(left) * last_bit_of(right));
      }
    }
  }

  Estimate<double> estimate(const ScaledSums& sums, Eigen::Index at) const {
    const double bias = bias_[at % factors_.n];
    const double mass = sums.mass(at) + (std::isfinite(bias) ? std::abs(bias) : 0);
    Estimate<double> result{sums.value(at) + bias};
    // In f32 as in mm, with the scales applied to the factors or to any partial sums.
    const bool exact = mass <= P::whole_limit * std::min(sums.grain(at), last_bit_of(bias));
    if (!exact) result.error = 2 * static_cast<double>(factors_.k + 4) * P::unit * mass;
    // Factors may be scaled first, and rounded to bf16.
    if (fast_) result.error += 0x1p-7 * mass + (mass > 0 ? P::least_normal : 0);
    if (static_cast<double>(factors_.k) >= least_random_terms) {
      result.drift = result.error + sums.drift(at);
      result.size = std::sqrt(sums.variance(at));
    }
    result.error += sums.cuts(at);
    return result;
  }

  const Call& call_;
  QuantisedFactors factors_;
  Scaling scaling_;
  Reals left_scales_;
  Reals right_scales_;
  Reals bias_;
  bool fast_;
  std::int64_t run_;  // of terms that are added with few bits
  std::optional<Randomness> randomness_;
};

Expected expect_scaled_mm(const Call& call, const Range& range) {
  return ScaledProduct(call, range).expected();
}

std::int64_t result_columns(const Call& call, int result) { return call.results[result].shape[1]; }

}  // namespace

std::vector<Reference> quantised_references() {
  return {{"_scaled_mm", expect_scaled_mm, result_columns},
          {"_int_mm", expect_int_mm, result_columns}};
}

}  // namespace opcert
