// Finds what a fault depends on, by switching off each feature of the smallest case in turn.
#pragma once

#include <opcert/harness/triage/shrink.h>
#include <opcert/harness/triage/triage.h>
#include <opcert/specs/simplify/simplify.h>

#include <string>
#include <vector>

namespace opcert {

// What became of the fault under a change.
enum class Effect : std::uint8_t {
  unknown,  // the change does not apply, leaves the domain, or there is no time left
  gone,
  stays,
  other_failure,
};

class Diagnoser {
 public:
  Diagnoser(Experiment& experiment, const Shrunk& shrunk, const std::function<bool()>& expired);

  const OpSpec& op() const { return experiment_.op(); }
  const Case& smallest() const { return smallest_; }
  bool is_minimal() const { return minimal_; }
  const Traits& traits() const { return traits_; }

  std::optional<Case> changed(const Case& test, const std::vector<Edit>& edits) const;
  Effect effect_on(const std::optional<Case>& test);
  Effect effect(const Edit& edit) { return effect_on(changed(smallest_, {edit})); }
  // Whether the fault needs what the edit takes away.
  bool needs(const Edit& edit);
  // Whether no step of the simplifier keeps the fault, as a shrinker that finished has shown.
  bool resists(Simplifier simplifier);

  // A condition that is empty, or that the smallest case does not meet, stays out of the scope.
  void conclude(const std::string& condition, const std::string& words);
  bool has_conclusions() const { return !clauses_.empty(); }
  bool has_condition_on(const std::string& subject) const;
  void limit_dtypes(DTypeSet dtypes) { scope_.dtypes = dtypes; }
  void note_failure_in(DType dtype) { fails_in_ = fails_in_ | DTypeSet{dtype}; }
  Diagnosis diagnosis() const;

 private:
  Experiment& experiment_;
  const Case& smallest_;
  bool minimal_;
  const std::function<bool()>& expired_;
  Traits traits_;
  Scope scope_;
  DTypeSet fails_in_;
  std::vector<std::string> clauses_;
  bool cut_short_ = false;
};

// The parts of a diagnosis, in the order in which they are made.
void inquire_volume(Diagnoser& diagnoser);
void diagnose_operands(Diagnoser& diagnoser);
void diagnose_call(Diagnoser& diagnoser);
void inquire_values(Diagnoser& diagnoser);
void inquire_dtypes(Diagnoser& diagnoser, const Case& original);
void diagnose_sizes(Diagnoser& diagnoser);

// `original` is the case that was shrunk.
Diagnosis diagnose(Experiment& experiment, const Shrunk& shrunk, const Case& original,
                   const std::function<bool()>& expired);

}  // namespace opcert
