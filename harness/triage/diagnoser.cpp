#include <opcert/harness/triage/diagnoser.h>

#include <opcert/specs/fingerprint.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/operand_traits.h>

#include <algorithm>

namespace opcert {

Diagnoser::Diagnoser(Experiment& experiment, const Shrunk& shrunk, const Case& original,
                     const std::function<bool()>& expired)
    : base(shrunk.test),
      experiment_(experiment),
      smallest_(shrunk.test),
      original_(original),
      minimal_(shrunk.minimal),
      expired_(expired) {
  traits_ = traits_of(smallest_);
  original_traits_ = traits_of(original);
  observation(smallest_).effect = observation(original).effect = Effect::stays;
}

Observation& Diagnoser::observation(const Case& test) {
  const auto [place, is_new] = observations_.try_emplace(fingerprint(test));
  if (is_new) place->second.traits = opcert::traits_of(op(), test);
  return place->second;
}

std::optional<Case> Diagnoser::changed(const Case& test, const std::vector<Edit>& edits) const {
  std::optional<Case> result = test;
  for (const Edit& edit : edits) {
    if (result) result = simplified(op(), domain(), *result, edit, true);
  }
  return result;
}

Effect Diagnoser::effect_on(const std::optional<Case>& test) {
  constexpr std::int64_t most_kept = 1 << 17;
  if (!test) return Effect::unknown;
  cut_short_ = cut_short_ || expired_();
  if (cut_short_) return Effect::unknown;
  Observation& seen = observation(*test);
  if (seen.effect != Effect::unknown) return seen.effect;
  if (experiment_.shows_fault(*test)) return seen.effect = Effect::stays;
  const Outcome& outcome = experiment_.outcome(*test);
  if (outcome.failed()) return seen.effect = Effect::other_failure;
  if (!outcome.passed()) return Effect::unknown;
  if (element_count(*test) <= most_kept) seen.test = test;
  return seen.effect = Effect::gone;
}

Effect Diagnoser::effect_inside(const std::optional<Case>& test) {
  return test && !cut_short_ && scope().covers(traits_of(*test)) ? effect_on(test)
                                                                 : Effect::unknown;
}

bool Diagnoser::needs(const Edit& edit) {
  const Effect result = effect(edit);
  return result == Effect::gone || result == Effect::other_failure;
}

bool Diagnoser::resists(Simplifier simplifier) {
  Effect most = Effect::unknown;
  for (const Edit& edit : simplifier(op(), smallest_)) {
    most = std::max(most, effect_on(changed(smallest_, {edit})));
    if (most == Effect::stays || cut_short_) return false;
  }
  return most != Effect::unknown;
}

void Diagnoser::conclude(Clause clause) {
  if (std::ranges::count(clauses_, clause.words, &Clause::words) > 0) return;
  std::erase_if(clause.conditions, [&](const std::string& one) { return !meets(traits_, one); });
  clauses_.push_back(std::move(clause));
}

void Diagnoser::conclude(const std::string& condition, const std::string& words) {
  conclude({{condition}, words});
}

void Diagnoser::retract(const std::string& condition) {
  std::erase_if(clauses_, [&](const Clause& clause) {
    return std::ranges::count(clause.conditions, condition) > 0;
  });
}

bool Diagnoser::has_condition_on(const std::string& subject) const {
  return std::ranges::any_of(scope().conditions,
                             [&](const std::string& one) { return one.starts_with(subject); });
}

Scope Diagnoser::scope() const {
  Scope scope{dtypes_, {}};
  for (const Clause& clause : clauses_) {
    for (const std::string& condition : clause.conditions) {
      if (std::ranges::count(scope.conditions, condition) == 0)
        scope.conditions.push_back(condition);
    }
  }
  return scope;
}

Diagnosis Diagnoser::diagnosis() const {
  Diagnosis result{scope(), "fails on the simplest call", fails_in_};
  if (clauses_.empty()) {
    result.finished = minimal_ && !cut_short_;
    if (!result.finished) result.text = "there was no time to find what triggers it";
    // A call that stayed large while others passed is not the simplest.
    constexpr std::int64_t few_elements = 8;
    const auto passed = [](const auto& entry) { return entry.second.effect == Effect::gone; };
    const auto is_large = [](const InputSpec& one) { return one.layout.numel() > few_elements; };
    if (result.finished && std::ranges::any_of(smallest_.inputs, is_large) &&
        std::ranges::any_of(observations_, passed)) {
      result.text = "fails on this call, and no rule was found for which others do";
      result.finished = false;
    }
    return result;
  }
  std::vector<std::string> words;
  for (const Clause& clause : clauses_) words.push_back(clause.words);
  result.text = "fails only when " + listed(words, "and");
  const bool fails_elsewhere = std::ranges::any_of(observations_, [&](const auto& entry) {
    return entry.second.effect == Effect::stays && !result.scope.covers(entry.second.traits);
  });
  if (fails_elsewhere || cut_short_) result.text = without_only(result.text);
  return result;
}

std::string operand_words(const OpSpec& op, const Case& test, int operand) {
  const bool in_list = operand < std::ssize(test.inputs) &&
                       param_of(op, test, operand).type == ParamType::tensor_list;
  return (in_list ? "one of " : "") + subject_of(op, test, operand);
}

std::string attribute_words(const std::string& name, const Attr& value) {
  constexpr std::string_view none = " is None";
  if (!name.ends_with(none)) return name + " is " + to_string(value);
  return value == Attr(true) ? name : name.substr(0, name.size() - none.size()) + " is not None";
}

std::string listed(std::vector<std::string> words, std::string_view conjunction) {
  std::string last = std::move(words.back());
  words.pop_back();
  return words.empty() ? last : strfmt("{} {} {}", join(words, ", "), conjunction, last);
}

Diagnosis diagnose(Experiment& experiment, const Shrunk& shrunk, const Case& original,
                   const std::function<bool()>& expired) {
  const Case& smallest = shrunk.test;
  const Inference inference = infer(experiment.op(), smallest);
  if (inference.validity == Validity::invalid) {
    const bool accepted = experiment.outcome(smallest).kind == Kind::accepted_invalid;
    return {{.conditions = {invalid_feature(inference)}},
            strfmt("{} an invalid call: {}", accepted ? "accepts" : "fails on", inference.reason)};
  }
  Diagnoser diagnoser(experiment, shrunk, original, expired);
  inquire_volume(diagnoser);
  diagnose_operands(diagnoser);
  diagnose_call(diagnoser);
  diagnose_values(diagnoser);
  diagnose_sizes(diagnoser);
  diagnose_dtypes(diagnoser);
  // What follows tests the diagnosis. Without time for that, it stands, but without its "only".
  const bool finished = !diagnoser.is_cut_short();
  drop_needless_clauses(diagnoser);
  add_missing_clauses(diagnoser);
  diagnose_small_sizes(diagnoser);
  Diagnosis diagnosis = diagnoser.diagnosis();
  diagnosis.finished = diagnosis.finished && finished;
  return diagnosis;
}

}  // namespace opcert
