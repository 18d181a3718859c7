#include <opcert/harness/judge/typical.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace opcert {
namespace {

// Right kernels score a root mean square of up to about 0.9, and next to no bias. The second number
// of each pair is the room for chance, which falls with the root of the number of samples.
constexpr double most_spread = 1.5;
constexpr double spread_by_chance = 4;
constexpr double most_bias = 0.3;
constexpr double bias_by_chance = 5;
// Generous, since an element's typical error may itself be estimated from few runs.
constexpr double most_score = 24;

// A reference may let an element be something else than its true value with rounding errors.
bool is_let_off(const Array& got, const Expected& expected, std::int64_t at) {
  // Without drifts, the sizes cover all that is admitted, and hold where no worst case is known.
  // To leave out what equals an alternative would keep only the larger errors.
  if (expected.typical.drifts.empty()) return false;
  const Leeway own = expected.element_leeway.empty() ? leeway::none : expected.element_leeway[at];
  if (((expected.leeway | own) & leeway::unspecified) != 0) return true;
  return std::ranges::any_of(expected.alternatives, [&](const Array& other) {
    return std::memcmp(other.at(at), got.at(at), size_of(got.dtype())) == 0;
  });
}

}  // namespace

double score_of(double error, const TypicalError& typical, std::size_t at) {
  const double drift = typical.drifts.empty() ? 0 : typical.drifts[at];
  return std::copysign(std::max(std::abs(error) - drift, 0.0), error) / typical.sizes[at];
}

void Scores::add(const Array& got, const Expected& expected, std::int64_t begin) {
  const std::vector<double>& sizes = expected.typical.sizes;
  if (sizes.empty()) return;
  const Array wide = got.converted(f64);
  const std::span<const double> values = wide.as<double>();
  samples_ += expected.typical.samples;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const double score = score_of(values[i] - expected.exact[i], expected.typical, i);
    if (!std::isfinite(score)) continue;
    if (score != 0 && is_let_off(got, expected, static_cast<std::int64_t>(i))) continue;
    if (std::abs(score) > worst_) {
      worst_ = std::abs(score);
      worst_index_ = begin + static_cast<std::int64_t>(i);
    }
    ++count_;
    squares_ += score * score;
    upward_ += score;
    outward_ += score * (1 - 2 * static_cast<int>(expected.exact[i] < 0));  // a branch would miss
  }
}

void Scores::add(const Scores& later) {
  count_ += later.count_;
  samples_ += later.samples_;
  squares_ += later.squares_;
  upward_ += later.upward_;
  outward_ += later.outward_;
  if (later.worst_ <= worst_) return;
  worst_ = later.worst_;
  worst_index_ = later.worst_index_;
}

std::optional<std::string> Scores::fault() const {
  if (count_ == 0 || samples_ <= 0) return std::nullopt;
  const double chance = 1 / std::sqrt(samples_);
  const double spread = std::sqrt(squares_ / count_);
  if (const double limit = most_spread + spread_by_chance * chance; spread > limit) {
    return strfmt("the errors are {:.3g} times a right kernel's typical ones; the limit is {:.3g}",
                  spread, limit);
  }
  const bool is_scaled = std::abs(outward_) >= std::abs(upward_);
  const double bias = (is_scaled ? outward_ : upward_) / count_;
  if (const double limit = most_bias + bias_by_chance * chance; std::abs(bias) > limit) {
    const std::array<std::string_view, 4> sides{"low", "high", "near zero", "far from zero"};
    return strfmt(
        "on average the elements are too {}, by {:.2g} typical errors; the limit is {:.2g}",
        sides.at((is_scaled ? 2 : 0) + (bias > 0 ? 1 : 0)), std::abs(bias), limit);
  }
  if (worst_ <= most_score) return std::nullopt;
  return strfmt("an element's error is {:.3g} times a right kernel's typical one; the limit is {}",
                worst_, most_score);
}

}  // namespace opcert
