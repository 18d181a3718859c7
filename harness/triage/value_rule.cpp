#include <opcert/harness/triage/value_rule.h>

#include <opcert/specs/random.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/value_classes.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace opcert {
namespace {

// From here on a value is large; up to there a threshold is told exactly.
constexpr double least_large = 16;
constexpr double most_exact = 70000;

struct Trial {
  Array value;
  Traits traits;
  Effect effect;

  double real() const { return to_double(value.get(0)); }
};

class ValueSearch {
 public:
  ValueSearch(const Array& failing, double tie_unit,
              const std::function<Effect(const Scalar&)>& effect_of)
      : dtype_(failing.dtype()), tie_unit_(tie_unit), effect_of_(effect_of) {
    note(failing, Effect::stays);
  }

  ValueFindings run() {
    ValueFindings found;
    const std::vector<Scalar> values = telling_values(dtype_, tie_unit_);
    for (int i = 0; i < std::ssize(values); ++i) {
      if (ask(values[i]) == Effect::stays) found.failing.push_back(i);
    }
    found.rule = narrowed_rule();
    if (!found.rule || found.rule->is_rare) return found;
    ask_fresh_values();
    found.rule = narrowed_rule();
    if (found.rule && !is_borne_out(*found.rule)) found.rule.reset();
    return found;
  }

 private:
  void note(const Array& value, Effect effect) {
    ValueSummary summary;
    summary.add(value, tie_unit_);
    summary.describe("", trials_.emplace_back(Trial{value, {}, effect}).traits);
  }

  // Unknown too for a value that was tried before.
  Effect ask(const Scalar& scalar) {
    if (!holds(dtype_, scalar)) return Effect::unknown;
    const Array value = Array::of(dtype_, {&scalar, 1});
    if (std::ranges::count(trials_, value, &Trial::value) > 0) return Effect::unknown;
    note(value, effect_of_(scalar));
    return trials_.back().effect;
  }

  std::optional<ValueRule> narrowed_rule() {
    std::optional<ValueRule> rule = best_rule();
    for (int round = 0; round < 24 && rule && narrow(*rule); ++round) rule = best_rule();
    return rule;
  }

  // Around the value that was found, since a rounding goes wrong only here and there.
  void ask_fresh_values() {
    const double found = trials_[0].real();
    Random random(0);
    for (const int binades : {-3, -2, -1, 0, 0, 1, 2, 3}) {
      const double value = std::ldexp(found * random.uniform(0.75, 1.5), binades);
      ask(is_integer(dtype_) ? Scalar(whole(value) | 1) : Scalar(value));
    }
  }

  // Many values inside fail, and far fewer outside.
  bool is_borne_out(const ValueRule& rule) const {
    const auto count = [&](bool inside, Effect effect) {
      return std::ranges::count_if(trials_, [&](const Trial& trial) {
        return trial.effect == effect && rule.covers(trial.traits) == inside;
      });
    };
    const std::int64_t borne_out = count(true, Effect::stays);
    return 2 * borne_out > count(true, Effect::gone) && borne_out > 3 * count(false, Effect::stays);
  }

  static std::int64_t whole(double value) {
    return static_cast<std::int64_t>(std::clamp(value, -0x1p62, 0x1p62));
  }

  // The rules that have this failing value at their edge.
  static void add_thresholds(double value, std::vector<ValueRule>& rules) {
    if (!std::isfinite(value) || value == 0) return;
    const double size = std::abs(value);
    const int exponent = std::ilogb(size);
    const std::int64_t power = whole(std::ldexp(1.0, std::min(exponent, 62))) - 1;
    const std::string large = strfmt("value, from about 2^{}", exponent);
    if (size >= least_large) {
      rules.push_back({"magnitude", strfmt(">{}", power), "a large " + large});
      rules.push_back({"abs-value", strfmt(">{}", power), "a large " + large + ", or an infinity"});
    }
    const bool exact = size <= most_exact;
    const std::int64_t limit = exact ? whole(std::ceil(size)) - 1 : power;
    if (value > 0) {
      rules.push_back({"greatest-value", strfmt(">{}", limit),
                       exact ? strfmt("a value above {}", limit) : "a large positive " + large});
    } else {
      rules.push_back({"least-value", strfmt("<{}", -limit),
                       exact ? strfmt("a value below {}", -limit) : "a large negative " + large});
    }
    if (exponent < 0) {
      rules.push_back({"least-exponent", strfmt("<{}", exponent + 1),
                       strfmt("a value nearer to 0 than 2^{}", exponent + 1)});
    }
    if (exponent < 0 && value < 0) {
      rules.push_back({"least-exponent", strfmt("<{}", exponent + 1),
                       strfmt("a negative value nearer to 0 than 2^{}", exponent + 1), false,
                       true});
    }
  }

  // A failure that is left out costs more than a pass that is taken in, but may be another fault's.
  std::optional<ValueRule> best_rule() const {
    std::vector<ValueRule> rules;
    for (int i = 0; i < std::ssize(value_classes); ++i) {
      rules.push_back({std::string(value_classes[i].name), "", std::string(value_classes[i].words),
                       i < rare_classes});
    }
    for (const Trial& trial : trials_) {
      if (trial.effect == Effect::stays) add_thresholds(trial.real(), rules);
    }
    std::optional<ValueRule> best;
    std::int64_t least_cost = 2 * std::ranges::count(trials_, Effect::gone, &Trial::effect);
    for (const ValueRule& rule : rules) {
      if (!rule.covers(trials_[0].traits)) continue;
      std::int64_t cost = int{!rule.bound.empty()} + int{rule.is_negative};
      for (const Trial& trial : trials_) {
        const bool inside = rule.covers(trial.traits);
        if (trial.effect == (inside ? Effect::gone : Effect::stays)) cost += inside ? 2 : 6;
      }
      if (cost >= least_cost) continue;
      least_cost = cost;
      best = rule;
    }
    return best;
  }

  // Asks about a value between the last that fails and the first that does not.
  bool narrow(const ValueRule& rule) {
    if (rule.bound.empty()) return false;
    const bool tiny = rule.property == "least-exponent";
    const auto further = [&](double a, double b) {
      return tiny ? std::abs(a) < std::abs(b) : std::abs(a) > std::abs(b);
    };
    double fails = trials_[0].real();
    for (const Trial& trial : trials_) {
      const bool counts = trial.effect == Effect::stays && rule.covers(trial.traits);
      if (counts && further(fails, trial.real())) fails = trial.real();
    }
    double passes = tiny ? 1 : 0;
    for (const Trial& trial : trials_) {
      const double value = trial.real();
      if (value * fails > 0 && further(fails, value) && further(value, passes)) passes = value;
    }
    const double low = std::min(std::abs(fails), std::abs(passes));
    const double high = std::max(std::abs(fails), std::abs(passes));
    const bool exact = !tiny && rule.property.ends_with("t-value") && high <= most_exact;
    if (!std::isfinite(high) || (exact ? high - low <= 1 : high <= 1.2 * low)) return false;
    const double middle = exact && high < 4 * low + 4
                              ? (low + high) / 2
                              : std::sqrt(std::max(low, tiny ? 0.0 : 1.0)) * std::sqrt(high);
    // Odd, since a value that a narrower type holds may pass at any size.
    const Scalar value = tiny || middle > 0x1p62
                             ? Scalar(std::copysign(middle, fails))
                             : Scalar((whole(middle) | (exact ? 0 : 1)) * (fails < 0 ? -1 : 1));
    return ask(value) != Effect::unknown;
  }

  DType dtype_;
  double tie_unit_;
  const std::function<Effect(const Scalar&)>& effect_of_;
  std::vector<Trial> trials_;  // the first is the value that was found
};

}  // namespace

std::vector<std::string> ValueRule::conditions(const std::string& input) const {
  std::vector<std::string> all{value_term(input, property) + bound};
  if (is_negative) all.push_back(value_term(input, "negative"));
  return all;
}

std::vector<Scalar> telling_values(DType dtype, double tie_unit) {
  const double subnormal = is_inexact(dtype) ? std::ldexp(1.5, min_exponent(dtype) - 2) : 0;
  std::vector<Scalar> values;
  for (const int sign : {1, -1}) {
    for (const double size : {0.0,
                              subnormal,
                              1.3e-12,
                              1.3e-4,
                              0.013,
                              0.3,
                              0.5 * tie_unit,
                              1.0,
                              1.3,
                              1.5 * tie_unit,
                              2.0,
                              2.5 * tie_unit,
                              7.0,
                              21.3,
                              101.0,
                              1001.0,
                              40001.0,
                              1.3e30,
                              std::numeric_limits<double>::infinity(),
                              std::numeric_limits<double>::quiet_NaN()}) {
      values.emplace_back(std::copysign(size, sign));
    }
    // A narrower type rounds each of these to a tie.
    for (const double size : {0.5 + 0x1p-40, 1.5 - 0x1p-40, 2.5 + 0x1p-40}) {
      values.emplace_back(sign * size * tie_unit);
    }
    for (const int bits : {20, 27, 35, 57})
      values.emplace_back(sign * ((std::int64_t{1} << bits) + 1));
    values.push_back(sign > 0 ? highest(dtype) : lowest(dtype));
  }
  return values;
}

ValueFindings find_value_rule(const Array& failing, double tie_unit,
                              const std::function<Effect(const Scalar&)>& effect_of) {
  return ValueSearch(failing, tie_unit, effect_of).run();
}

}  // namespace opcert
