#include <opcert/harness/triage/extent_rule.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

namespace opcert {
namespace {

using Form = ExtentRule::Form;

bool is_power(std::int64_t number) { return std::has_single_bit(0ULL + number); }

// Whether a kernel might have it in its source, as 96, 1000 or 5120; an error that fades away does
// so at any other number.
bool is_round(std::int64_t number) {
  return number % 100 == 0 || number >> std::countr_zero(0ULL + number) < 16;
}

// Of the bounds from `low` to `high`, which all say the same, the likeliest: 32768 or 1023.
std::int64_t roundest(std::int64_t low, std::int64_t high) {
  std::int64_t unit = std::int64_t{1} << 62;
  while ((high + 1) / unit * unit < low) unit /= 2;
  return std::min((high + 1) / unit * unit, high);
}

// A form, with what the answers say of the extents that have it.
struct Fit {
  ExtentRule rule;
  std::int64_t passes_below = 0;  // the nearest to the failing ones; 0 if there is none
  std::int64_t passes_above = 0;
  int passes_between = 0;
  int explained = 0;  // passing extents that only the form accounts for

  // In halves of a clause, an upper bound being the least likely one.
  int cost() const {
    return 8 * passes_between + (rule.form == Form::any ? 0 : 2) + (passes_below > 0 ? 2 : 0) +
           (passes_above > 0 ? 3 : 0);
  }
};

class RuleSearch {
 public:
  RuleSearch(const ExtentRange& range, const std::function<Effect(std::int64_t)>& effect_at,
             std::map<std::int64_t, Effect>& answers)
      : range_(range), effect_at_(effect_at), answers_(answers) {}

  ExtentRule run() {
    ask_around();
    constexpr int most_rounds = 80;
    Fit fit = best_fit();
    for (int round = 0; round < most_rounds; ++round, fit = best_fit()) {
      if (challenge_form(fit.rule) || narrow_bounds(fit)) continue;
      if (is_supported(fit)) break;
      refuted_.insert(fit.rule.form);
    }
    return rule_of(is_supported(fit) ? fit : fit_of({}));
  }

 private:
  bool may_ask(std::int64_t extent) const {
    return extent >= 1 && extent <= range_.most && (extent - range_.failing) % range_.step == 0;
  }

  // Whether it was a new question.
  bool ask(std::int64_t extent) {
    if (!may_ask(extent) || answers_.contains(extent)) return false;
    answers_[extent] = effect_at_(extent);
    return true;
  }

  // The first from `start` on, upwards or downwards, that may be asked about and is wanted; or 0.
  std::int64_t next(std::int64_t start, int direction,
                    const std::function<bool(std::int64_t)>& wanted) const {
    constexpr std::int64_t furthest = 1 << 16;
    for (std::int64_t far = 0; far < furthest; ++far) {
      const std::int64_t extent = start + direction * far;
      if (extent < 1 || extent > range_.most) break;
      if (may_ask(extent) && wanted(extent)) return extent;
    }
    return 0;
  }

  std::int64_t next(std::int64_t start, int direction, const ExtentRule& rule) const {
    return next(start, direction, [&](std::int64_t extent) { return rule.has_form(extent); });
  }

  void ask_around() {
    const auto [failing, step, most] = range_;
    answers_[failing] = Effect::stays;
    const auto power = static_cast<std::int64_t>(std::bit_floor(0ULL + most));
    const std::int64_t three = power / 4 * 3 > failing ? power / 4 * 3 : power / 2 * 3;
    for (const std::int64_t extent : {failing - step, failing + step, 2 * failing, 3 * failing}) {
      ask(extent);
    }
    for (const std::int64_t vector : {16, 128}) {
      if (failing > vector) ask((failing / vector + 1) * vector);
    }
    for (const std::int64_t extent : {power, three, power - 5 * step}) {
      if (extent > failing) ask(next(extent, -1, ExtentRule{}));
    }
  }

  Integers with(Effect effect) const {
    Integers extents;
    for (const auto& [extent, answer] : answers_) {
      if (answer == effect) extents.push_back(extent);
    }
    return extents;
  }

  Fit fit_of(const ExtentRule& rule) const {
    const Integers failing = with(Effect::stays);
    Fit fit{rule};
    for (const auto& [extent, answer] : answers_) {
      if (answer == Effect::stays || answer == Effect::unknown) continue;
      if (extent < failing.front()) {
        if (rule.has_form(extent)) fit.passes_below = extent;
      } else if (answer == Effect::other_failure) {
        // The same fault may be judged as another kind here.
      } else if (!rule.has_form(extent)) {
        fit.explained += fit.passes_above == 0 ? 1 : 0;
      } else if (extent < failing.back()) {
        ++fit.passes_between;
      } else if (fit.passes_above == 0) {
        fit.passes_above = extent;
      }
    }
    return fit;
  }

  Fit best_fit() const {
    const Integers failing = with(Effect::stays);
    const Integers passing = with(Effect::gone);
    std::int64_t spacing = 0;
    for (const std::int64_t extent : failing) spacing = std::gcd(spacing, extent - failing.front());
    std::int64_t of_inner = 0;
    std::int64_t of_longer = 0;
    for (const std::int64_t extent : passing) {
      if (extent > failing.front()) of_longer = std::gcd(of_longer, extent);
      if (extent < failing.back()) of_inner = of_longer;
    }
    std::vector<ExtentRule> forms;
    for (const std::int64_t modulus : {of_longer, of_inner}) {
      if (modulus > 1) forms.push_back({Form::no_multiple, modulus});
    }
    if (spacing > 1) forms.push_back({Form::remainder, spacing, failing.front() % spacing});
    forms.insert(forms.end(), {{Form::power}, {Form::no_power}});
    if (!passing.empty() && is_power(passing.front())) {
      forms.push_back({Form::no_power, passing.front()});
    }
    Fit best = fit_of({});
    for (const ExtentRule& form : forms) {
      const auto has_form = [&](std::int64_t extent) { return form.has_form(extent); };
      if (refuted_.contains(form.form) || !std::ranges::all_of(failing, has_form)) continue;
      if (const Fit fit = fit_of(form); fit.cost() < best.cost()) best = fit;
    }
    return best;
  }

  // Asks about one extent at which the form and a finer or coarser one disagree.
  bool challenge_form(const ExtentRule& rule) {
    const std::int64_t least = with(Effect::stays).front();
    const std::int64_t modulus = rule.modulus;
    Integers extents;
    if (rule.form == Form::power || rule.form == Form::no_power) {
      const auto power = static_cast<std::int64_t>(std::bit_ceil(0ULL + std::max(least, modulus)));
      extents = {modulus / 2, power,     2 * power,  3 * power,
                 4 * power,   6 * power, 16 * power, 24 * power};
    } else if (rule.form != Form::any) {
      const bool off = rule.form == Form::no_multiple;
      for (const std::int64_t prime : {2, 3, 5, 7}) {
        const std::int64_t part = modulus / prime;
        if (modulus % prime != 0) continue;
        extents.push_back(!off ? least + part : next(least + 1, 1, [&](std::int64_t extent) {
          return extent % part == 0 && extent % modulus != 0;
        }));
      }
      const std::int64_t start = off ? least / modulus * modulus : least;
      for (const std::int64_t times : {1, 2, 3}) extents.push_back(start + times * modulus);
      for (const int side : {-1, 1}) extents.push_back(start + 2 * modulus + side * range_.step);
    }
    return std::ranges::any_of(extents, [&](std::int64_t extent) { return ask(extent); });
  }

  bool narrow_bounds(const Fit& fit) {
    const Integers failing = with(Effect::stays);
    const auto bisect = [&](std::int64_t fails, std::int64_t passes) {
      const int direction = passes > fails ? 1 : -1;
      const auto is_open = [&](std::int64_t extent) {
        return (passes - extent) * direction > 0 && (extent - fails) * direction > 0 &&
               fit.rule.has_form(extent);
      };
      // Shrinking has mostly found the bound already.
      if (fails == range_.failing && ask(next(fails + direction, direction, is_open))) return true;
      const std::int64_t middle = std::midpoint(fails, passes);
      return ask(next(middle, direction, is_open)) || ask(next(middle, -direction, is_open));
    };
    if (fit.passes_below == 0 &&
        (ask(next(1, 1, fit.rule)) || ask(next(failing.front() - 1, -1, fit.rule)))) {
      return true;
    }
    if (fit.passes_below > 0 && bisect(failing.front(), fit.passes_below)) return true;
    return fit.passes_above > 0 && fit.passes_between == 0 &&
           bisect(failing.back(), fit.passes_above);
  }

  bool is_supported(const Fit& fit) const {
    return fit.rule.form == Form::any ||
           (fit.passes_between == 0 && fit.explained >= 2 && with(Effect::stays).size() >= 3);
  }

  // A bound needs the very next extent to pass; an upper one a second too, and no stray pass.
  ExtentRule rule_of(const Fit& fit) const {
    const Integers failing = with(Effect::stays);
    ExtentRule rule = fit.rule;
    if (fit.passes_below > 0 && fit.passes_below == next(failing.front() - 1, -1, rule)) {
      rule.above =
          range_.step > 1 ? fit.passes_below : roundest(fit.passes_below, failing.front() - 1);
    }
    if (fit.passes_above > 0 && fit.passes_above == next(failing.back() + 1, 1, rule) &&
        fit.passes_between == 0 && with(Effect::gone).back() > fit.passes_above &&
        (is_round(failing.back()) || is_round(fit.passes_above))) {
      rule.below = failing.back() + range_.step;
    }
    return rule;
  }

  ExtentRange range_;
  const std::function<Effect(std::int64_t)>& effect_at_;
  std::map<std::int64_t, Effect>& answers_;
  std::set<Form> refuted_;
};

}  // namespace

bool ExtentRule::has_form(std::int64_t extent) const {
  switch (form) {
    case Form::no_multiple: return extent % modulus != 0;
    case Form::remainder: return extent % modulus == remainder;
    case Form::power: return is_power(extent);
    case Form::no_power: return extent < modulus || !is_power(extent);
    case Form::any: break;
  }
  return true;
}

ExtentRule ExtentRule::scaled(std::int64_t factor) const {
  const bool has_modulus = form == Form::no_multiple || form == Form::remainder || modulus > 1;
  return {form, has_modulus ? modulus * factor : 1, remainder * factor, above * factor,
          below * factor};
}

std::vector<std::string> ExtentRule::conditions(const std::string& measure) const {
  std::vector<std::string> all;
  if (above > 0) all.push_back(strfmt("{}>{}", measure, above));
  if (below > 0) all.push_back(strfmt("{}<{}", measure, below));
  if (form == Form::no_multiple) all.push_back(strfmt("{}%{}!=0", measure, modulus));
  if (form == Form::remainder) all.push_back(strfmt("{}%{}=={}", measure, modulus, remainder));
  if (form == Form::power) all.push_back(measure + ":power-of-two");
  if (form == Form::no_power) {
    all.push_back(strfmt("!{}{}:power-of-two", measure, modulus > 1 ? strfmt("/{}", modulus) : ""));
  }
  return all;
}

std::string ExtentRule::form_words() const {
  switch (form) {
    case Form::no_multiple: return modulus == 2 ? "odd" : strfmt("no multiple of {}", modulus);
    case Form::remainder:
      return strfmt("{}a multiple of {}", remainder == 0 ? "" : strfmt("{} more than ", remainder),
                    modulus);
    case Form::power: return "a power of two";
    case Form::no_power:
      return modulus == 1 ? "no power of two" : strfmt("no power of two from {} on", modulus);
    case Form::any: break;
  }
  return "";
}

ExtentRule find_rule(const ExtentRange& range, const std::function<Effect(std::int64_t)>& effect_at,
                     std::map<std::int64_t, Effect>& answers) {
  return RuleSearch(range, effect_at, answers).run();
}

}  // namespace opcert
