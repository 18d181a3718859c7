#include <opcert/reference/bounds/random_sum.h>

#include <bit>

namespace opcert {
namespace {

// The most that one rounding to a dtype moves a value of some size.
class HalfUlp {
 public:
  explicit HalfUlp(DType dtype)
      : least_normal_(std::ldexp(1.0, min_exponent(dtype))),
        unit_(std::ldexp(1.0, -info(dtype).digits)) {}

  double operator()(double size) const {
    constexpr std::uint64_t exponent_bits = 0x7ff0000000000000;
    const auto power = std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) & exponent_bits);
    return std::max(power, least_normal_) * unit_;
  }

 private:
  double least_normal_;
  double unit_;
};

}  // namespace

std::optional<Randomness> Randomness::of(std::span<const Values> inputs) {
  std::optional<Randomness> all;
  for (const Values& input : inputs) {
    if (input.is_absent() || input.is_scalar() || !is_inexact(input.dtype())) continue;
    const std::int64_t count = input.random_count();
    if (count == 0 || is_complex(input.dtype())) return std::nullopt;
    if (!all) all.emplace();
    if (count < input.size()) all->period = std::min(all->period, static_cast<double>(count));
    all->narrow = all->narrow || size_of(input.dtype()) <= 2;
  }
  return all;
}

Shares shares_of(const SumOutline& sum, double unit, double period) {
  if (sum.count < least_random_terms || !(sum.mass > 0) || !std::isfinite(sum.mass)) return {};
  // No partial sum is larger, even if the terms are sorted by sign.
  const double top = (sum.mass + std::abs(sum.total)) / 2;
  // If a fraction f of the terms are alike, so are f^2 of the neighbours, and their errors add up
  // to f of the worst case. A few alike terms may have no such neighbour.
  const double repeated = std::max(1 / period - 1 / sum.count, 0.0);
  const double alike = (unit * top * sum.closeness + 0.25) / sum.count + repeated;
  return {top / sum.mass * std::min(1.0, std::sqrt(alike)),
          top / sum.mass / std::sqrt(3 * sum.count)};
}

double truncation_share(const SumOutline& sum, double start) {
  // An addition loses half a last bit on average, which is at most u of the partial sum. That goes
  // from the start to the total. How it strays on the way is chance, and within the size.
  return (std::abs(sum.total) + start) / (2 * sum.mass);
}

void RandomSum::scale(double factor) {
  sum_.total *= factor;
  sum_.mass *= factor;
  last_ *= factor;
  if (sum_.count > 1) sum_.closeness /= factor;
}

Shares RandomSum::shares() const {
  if (!randomness_) return {};
  Shares shares = shares_of(sum_, unit_, randomness_->period);
  if (randomness_->narrow && shares.size > 0) shares.drift += truncation_share(sum_, 0);
  return shares;
}

void add_typical(Expected& expected, const Call& call, int result, const Eigen::ArrayXd& value,
                 const Eigen::ArrayXd& drifts, const Eigen::ArrayXd& sizes, double samples) {
  const DType own = call.results[result].dtype;
  const DType stored = call.stored[result];
  if (!is_floating(own) || !is_floating(stored) || !(sizes > 0).any()) return;
  const double largest = std::min(to_double(highest(own)), to_double(highest(stored)));
  const double flushed = call.accuracy == Accuracy::fast || call.own.flushes
                             ? std::ldexp(1.0, std::max(min_exponent(own), min_exponent(stored)))
                             : 0;
  expected.exact.assign(value.begin(), value.end());
  TypicalError& typical = expected.typical;
  typical = {std::vector<double>(value.size()), samples, std::vector<double>(value.size())};
  const HalfUlp in_own(own);
  const HalfUlp in_f64(f64);
  const HalfUlp in_stored(stored);
  const HalfUlp on_the_way(own == f64 ? f32 : f64);
  for (Eigen::Index i = 0; i < value.size(); ++i) {
    const double spread = drifts[i] + 8 * sizes[i];
    const double reach = std::abs(value[i]) + spread;
    if (!(sizes[i] > 0) || !(reach < largest)) continue;
    typical.sizes[i] = sizes[i];
    // The true value is itself rounded to f64.
    double& drift = typical.drifts[i] = drifts[i] + in_own(reach) + in_f64(reach);
    if (stored != own) drift += in_stored(reach) + on_the_way(reach);
    drift += call.own.error_at(value[i], own);
    if (std::abs(value[i]) - spread < flushed) drift += flushed;
  }
}

}  // namespace opcert
