// What a fault needs of the values in its inputs.
#include <opcert/harness/triage/value_rule.h>

#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/value_classes.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace opcert {
namespace {

// Whether a value that the input holds several times could as well be a plain one, as long as it is
// still repeated.
bool needs_only_equality(Diagnoser& diagnoser, int input) {
  const InputSpec& spec = diagnoser.base.inputs[input];
  if (!spec.is_tensor() || spec.data.kind != DataKind::custom || spec.dtype == boolean)
    return false;
  const Array& values = spec.data.values;
  const Array plain = plain_values(diagnoser.op(), diagnoser.base, input);
  const auto same = [&](const std::byte* a, const std::byte* b) {
    return std::memcmp(a, b, size_of(spec.dtype)) == 0;
  };
  std::int64_t odd = 0;
  while (odd < values.size() && same(values.at(odd), plain.at(odd))) ++odd;
  std::vector<std::int64_t> places;
  for (std::int64_t i = 0; odd < values.size() && i < values.size(); ++i) {
    if (same(values.at(i), values.at(odd))) {
      places.push_back(i);
    } else if (!same(values.at(i), plain.at(i))) {
      return false;
    }
  }
  if (places.size() < 2) return false;
  // It may have to be the least or the largest of its row.
  const auto stays_with = [&](std::int64_t number) {
    Array changed = values.clone();
    for (const std::int64_t place : places) changed.set(place, number);
    return changed == values || diagnoser.effect([&](Case& test) {
      set_data(test, input, DataSpec::custom(changed));
      return true;
    }) == Effect::stays;
  };
  const auto stays_with_either = [&](std::int64_t one, std::int64_t other) {
    return stays_with(one) && stays_with(other);
  };
  return stays_with_either(98, 99) || stays_with_either(0, 1);
}

// Whether it is a mean that is large against the spread, of either sign, that the fault needs.
bool needs_closeness(Diagnoser& diagnoser, int input) {
  const InputSpec& spec = diagnoser.base.inputs[input];
  const Array& values = spec.data.values;
  if (!diagnoser.op().accumulates || !is_floating(spec.dtype) || values.size() < 2) return false;
  const double first = to_double(values.get(0));
  for (std::int64_t i = 1; i < values.size(); ++i) {
    if (!(std::abs(to_double(values.get(i)) - first) < std::abs(first) / 2)) return false;
  }
  const auto effect_of = [&](double factor, double shift) {
    Array changed = values.clone();
    for (std::int64_t i = 0; i < values.size(); ++i) {
      changed.set(i, to_double(values.get(i)) * factor + shift);
    }
    return diagnoser.effect([&](Case& test) {
      set_data(test, input, DataSpec::custom(changed));
      return true;
    });
  };
  return effect_of(-2, 0) == Effect::stays && effect_of(1, -first) == Effect::gone &&
         effect_of(std::ldexp(1.0, -std::ilogb(first)), 0) == Effect::stays;
}

class ValueDiagnoser {
 public:
  ValueDiagnoser(Diagnoser& diagnoser, int input)
      : diagnoser_(diagnoser),
        op_(diagnoser.op()),
        input_(input),
        spec_(diagnoser.base.inputs[input]),
        tie_unit_(op_.tie_unit ? op_.tie_unit(resolve_attrs(op_, diagnoser.base)) : 1),
        words_(operand_words(op_, diagnoser.base, input)) {}

  void run() {
    if (!diagnoser_.needs(spec_.is_tensor() ? use_plain_values(op_, input_) : put(2.0))) return;
    find_culprit();
    if (shows_on_random_data()) return;
    diagnoser_.telling_inputs.insert(input_);
    if (needs_only_equality(diagnoser_, input_)) return say("equal values");
    if (needs_closeness(diagnoser_, input_)) return say("values that lie close together");
    const std::optional<ValueRule> rule = find_rule();
    if (!rule || (!rule->is_rare && needs_only_differences(*rule))) return say("certain values");
    std::vector<std::string> inputs{words_};
    const std::string own = param_of(op_, diagnoser_.base, input_).name;
    for (const int other : inputs_alike())
      inputs.push_back(operand_words(op_, diagnoser_.base, other));
    const bool is_own = has_several_value_inputs(op_) && inputs.size() == 1;
    diagnoser_.conclude({rule->conditions(is_own ? own : ""),
                         strfmt("{} holds {}", listed(inputs, "or"), rule->words),
                         rule->is_rare ? Clause::Basis::firm : Clause::Basis::tentative});
  }

 private:
  void say(const std::string& what) { diagnoser_.conclude({{}, words_ + " holds " + what}); }

  ValueSummary summary_of(const Array& values) const {
    ValueSummary summary;
    summary.add(values, tie_unit_);
    return summary;
  }

  // Of the values that the shrinker could not make plain, the rarest and then the largest.
  void find_culprit() {
    if (!spec_.is_tensor()) culprit_ = Array::of(spec_.dtype, {&spec_.scalar, 1});
    if (!spec_.is_tensor() || spec_.layout.numel() > most_frozen) return;
    const Array values = frozen(spec_);
    const Array plain = plain_values(op_, diagnoser_.base, input_);
    std::pair<int, double> best{-64, 0};
    for (std::int64_t i = 0; i < values.size(); ++i) {
      if (values.slice(i, 1) == plain.slice(i, 1)) continue;
      const ValueSummary one = summary_of(values.slice(i, 1));
      const bool large = one.magnitude >= 128;
      const std::pair rarity(-std::min(std::countr_zero(one.classes), large ? rare_classes : 32),
                             one.magnitude);
      if (rarity > best) culprit_ = values.slice(i, 1);
      best = std::max(best, rarity);
    }
    for (std::int64_t i = 0; i < values.size(); ++i) {
      if (values.slice(i, 1) == culprit_ && culprit_ != plain.slice(i, 1)) places_.push_back(i);
    }
  }

  // In place of the culprit.
  Edit put(const Scalar& value) const {
    return [input = input_, places = places_, value](Case& test) {
      if (input >= std::ssize(test.inputs) || !holds(test.inputs[input].dtype, value)) return false;
      InputSpec& spec = test.inputs[input];
      if (!spec.is_tensor()) {
        spec.scalar = Array::of(spec.dtype, {&value, 1}).get(0);
        return true;
      }
      if (places.empty() || places.back() >= spec.layout.numel()) return false;
      Array values = frozen(spec).clone();
      for (const std::int64_t place : places) values.set(place, value);
      set_data(test, input, DataSpec::custom(values));
      return true;
    };
  }

  // Then it is plain data that hides the fault. Random data has negative values and fractions, so
  // it has to show without those too.
  bool shows_on_random_data() {
    const Case& base = diagnoser_.base;
    const bool is_rare =
        !culprit_.empty() && std::countr_zero(summary_of(culprit_).classes) < rare_classes;
    if (is_rare || !spec_.is_tensor() || spec_.layout.numel() < 2) return false;
    const auto failing = [&](const std::function<void(DataSpec&)>& narrow) {
      for (std::uint64_t seed = 0; seed < 3; ++seed) {
        std::optional<Case> test =
            diagnoser_.changed(base, {[&](Case& one) {
                                 if (!use_ordinary_values(op_, input_, seed)(one)) return false;
                                 DataSpec data = one.inputs[input_].data;
                                 if (data.kind == DataKind::distinct) narrow(data);
                                 set_data(one, input_, data);
                                 return true;
                               }});
        if (diagnoser_.effect_on(test) == Effect::stays) return test;
      }
      return std::optional<Case>();
    };
    const std::optional<Case> ordinary = failing([](DataSpec& /*data*/) {});
    if (!ordinary || !failing([](DataSpec& data) { data.a = std::max(data.a, data.b / 16); })) {
      return false;
    }
    diagnoser_.base = *ordinary;
    diagnoser_.random_inputs.insert(input_);
    return true;
  }

  std::optional<ValueRule> find_rule() {
    if (culprit_.empty()) return std::nullopt;
    const ValueFindings found = find_value_rule(
        culprit_, tie_unit_, [&](const Scalar& value) { return diagnoser_.effect(put(value)); });
    const std::size_t count = found.failing.size();
    for (std::size_t i = 0; i < count; i += (count + 3) / 4) {
      diagnoser_.other_values.emplace_back([*this, place = found.failing[i]](Case& test) {
        return input_ < std::ssize(test.inputs) &&
               put(telling_values(test.inputs[input_].dtype, tie_unit_)[place])(test);
      });
    }
    return found.rule;
  }

  // Whether the fault stays when all values move out of the rule by one distance.
  bool needs_only_differences(const ValueRule& rule) {
    if (!spec_.is_tensor() || spec_.dtype == boolean || is_complex(spec_.dtype)) return false;
    const Array values = frozen(spec_);
    const ValueSummary summary = summary_of(values);
    const std::array distances{1 - std::floor(summary.least), -std::ceil(summary.greatest),
                               tie_unit_ / 4};
    return values.size() > 1 && std::ranges::any_of(distances, [&](double distance) {
             Array moved = values.clone();
             for (std::int64_t i = 0; i < values.size(); ++i) {
               const double value = to_double(values.get(i)) + distance;
               if (!holds(spec_.dtype, value)) return false;
               moved.set(i, value);
             }
             Traits traits;
             summary_of(moved).describe("", traits);
             return !rule.covers(traits) && diagnoser_.effect([&](Case& test) {
               set_data(test, input_, DataSpec::custom(moved));
               return true;
             }) == Effect::stays;
           });
  }

  // Those that show the fault too if they change values with this one.
  std::vector<int> inputs_alike() {
    const Case& base = diagnoser_.base;
    std::vector<int> alike;
    for (int i = 0; i < std::ssize(base.inputs) && has_several_value_inputs(op_); ++i) {
      const InputSpec& other = base.inputs[i];
      if (i == input_ || !other.is_tensor() || !spec_.is_tensor() || other.dtype != spec_.dtype ||
          other.shape() != spec_.shape() || param_of(op_, base, i).role != Role::value) {
        continue;
      }
      const Edit exchange = [&](Case& test) {
        set_data(test, input_, other.data);
        set_data(test, i, spec_.data);
        return true;
      };
      if (diagnoser_.effect(exchange) == Effect::stays) alike.push_back(i);
    }
    return alike;
  }

  Diagnoser& diagnoser_;
  const OpSpec& op_;
  int input_;
  InputSpec spec_;
  double tie_unit_;
  std::string words_;
  Array culprit_;  // one element, or none
  Integers places_;
};

// As where updates of one element race.
void ask_repeated_indices(Diagnoser& diagnoser, int input) {
  const InputSpec& spec = diagnoser.base.inputs[input];
  if (!spec.is_tensor() || spec.layout.numel() > most_frozen) return;
  const Array given = frozen(spec);
  std::set<double> distinct;
  for (std::int64_t i = 0; i < given.size(); ++i) distinct.insert(to_double(given.get(i)));
  if (std::ssize(distinct) == given.size()) return;
  for (const double step : {1, -1}) {
    const double first = step > 0 ? 0 : static_cast<double>(given.size() - 1);
    const Array all = generate(DataSpec::of(DataKind::arange, first, step), spec.dtype,
                               spec.shape(), 0, given.size());
    const Effect effect = diagnoser.effect([&](Case& test) {
      set_data(test, input, DataSpec::custom(all));
      return true;
    });
    if (effect != Effect::gone) return;
  }
  diagnoser.telling_inputs.insert(input);
  diagnoser.conclude(
      {{}, operand_words(diagnoser.op(), diagnoser.base, input) + " holds equal values"});
}

}  // namespace

void diagnose_values(Diagnoser& diagnoser) {
  for (int i = 0; i < std::min<int>(static_cast<int>(diagnoser.base.inputs.size()), 8); ++i) {
    if (param_of(diagnoser.op(), diagnoser.base, i).role == Role::index) {
      ask_repeated_indices(diagnoser, i);
    } else if (diagnoser.base.inputs[i].kind != InputSpec::Kind::absent) {
      ValueDiagnoser(diagnoser, i).run();
    }
  }
}

}  // namespace opcert
