#include <opcert/harness/triage/diagnoser.h>

#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/operand_traits.h>

#include <algorithm>

namespace opcert {

Diagnoser::Diagnoser(Experiment& experiment, const Shrunk& shrunk,
                     const std::function<bool()>& expired)
    : experiment_(experiment),
      smallest_(shrunk.test),
      minimal_(shrunk.minimal),
      expired_(expired),
      traits_(traits_of(experiment.op(), shrunk.test)) {}

std::optional<Case> Diagnoser::changed(const Case& test, const std::vector<Edit>& edits) const {
  std::optional<Case> result = test;
  for (const Edit& edit : edits) {
    if (result) result = simplified(op(), experiment_.domain(), *result, edit, true);
  }
  return result;
}

Effect Diagnoser::effect_on(const std::optional<Case>& test) {
  if (!test) return Effect::unknown;
  cut_short_ = cut_short_ || expired_();
  if (cut_short_) return Effect::unknown;
  if (experiment_.shows_fault(*test)) return Effect::stays;
  const Outcome& outcome = experiment_.outcome(*test);
  if (outcome.failed()) return Effect::other_failure;
  return outcome.passed() ? Effect::gone : Effect::unknown;
}

bool Diagnoser::needs(const Edit& edit) {
  const Effect result = effect(edit);
  return result == Effect::gone || result == Effect::other_failure;
}

bool Diagnoser::resists(Simplifier simplifier) {
  return minimal_ || std::ranges::none_of(simplifier(op(), smallest_), [&](const Edit& edit) {
           return effect(edit) == Effect::stays || cut_short_;
         });
}

void Diagnoser::conclude(const std::string& condition, const std::string& words) {
  if (!words.empty() && std::ranges::count(clauses_, words) == 0) clauses_.push_back(words);
  if (condition.empty() || std::ranges::count(scope_.conditions, condition) > 0) return;
  if (Scope{.conditions = {condition}}.covers(traits_)) scope_.conditions.push_back(condition);
}

bool Diagnoser::has_condition_on(const std::string& subject) const {
  return std::ranges::any_of(scope_.conditions,
                             [&](const std::string& one) { return one.starts_with(subject); });
}

Diagnosis Diagnoser::diagnosis() const {
  if (clauses_.empty()) {
    return {scope_,
            cut_short_ || !minimal_ ? "there was no time to find what triggers it"
                                    : "fails on the simplest call",
            fails_in_};
  }
  std::vector<std::string> leading(clauses_.begin(), clauses_.end() - 1);
  return {scope_,
          strfmt("fails only when {}{}{}", join(leading, ", "), leading.empty() ? "" : " and ",
                 clauses_.back()),
          fails_in_};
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
  Diagnoser diagnoser(experiment, shrunk, expired);
  inquire_volume(diagnoser);
  diagnose_operands(diagnoser);
  diagnose_call(diagnoser);
  inquire_values(diagnoser);
  inquire_dtypes(diagnoser, original);
  diagnose_sizes(diagnoser);
  return diagnoser.diagnosis();
}

}  // namespace opcert
