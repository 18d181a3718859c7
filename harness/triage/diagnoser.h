// Finds what a fault depends on: it asks the backend about cases near the smallest one, keeps the
// answers, and collects the clauses that they bear out.
#pragma once

#include <opcert/harness/triage/shrink.h>
#include <opcert/harness/triage/triage.h>
#include <opcert/specs/simplify/simplify.h>

#include <map>
#include <set>
#include <string>
#include <vector>

namespace opcert {

// What became of the fault under a change.
enum class Effect : std::uint8_t {
  unknown,  // the change does not apply, leaves the domain, or there is no time left
  other_failure,
  gone,
  stays,
};

struct Observation {
  Traits traits;
  Effect effect = Effect::unknown;
  std::optional<Case> test;  // if it passed, and is small
};

// One thing that the fault needs.
struct Clause {
  enum class Basis : std::uint8_t {
    firm,        // without it, the very same values pass
    tentative,   // what passed had other values too, and may have passed by chance
    plain_path,  // it says that something is plain, such as a contiguous input
  };
  std::vector<std::string> conditions;  // none if the vocabulary cannot say it
  std::string words;
  Basis basis = Basis::firm;
};

class Diagnoser {
 public:
  // `original` is the case that was shrunk.
  Diagnoser(Experiment& experiment, const Shrunk& shrunk, const Case& original,
            const std::function<bool()>& expired);

  const OpSpec& op() const { return experiment_.op(); }
  const Domain& domain() const { return experiment_.domain(); }
  const Case& smallest() const { return smallest_; }
  const Case& original() const { return original_; }
  bool is_minimal() const { return minimal_; }
  bool is_cut_short() const { return cut_short_; }
  const Traits& traits() const { return traits_; }
  const Traits& original_traits() const { return original_traits_; }

  // The failing case that is varied: the smallest, with random data where plain data hides the
  // fault by chance.
  Case base;
  // The inputs of `base` that hold values which the fault needs, and those that hold random ones.
  std::set<int> telling_inputs;
  std::set<int> random_inputs;
  // Each puts another value that shows the fault in the place of one that it needs.
  std::vector<Edit> other_values;
  // Whether a failure on random data is this fault's, and not that of another which most data
  // shows.
  bool trusts_random_data = true;

  std::optional<Case> changed(const Case& test, const std::vector<Edit>& edits) const;
  Effect effect_on(const std::optional<Case>& test);
  Effect effect(const Edit& edit) { return effect_on(changed(base, {edit})); }
  // Unknown too for a case that does not meet the conditions so far.
  Effect effect_inside(const std::optional<Case>& test);
  // Whether the fault needs what the edit takes away.
  bool needs(const Edit& edit);
  // Whether some step of the simplifier loses the fault, and none keeps it.
  bool resists(Simplifier simplifier);
  const Traits& traits_of(const Case& test) { return observation(test).traits; }
  const std::map<std::uint64_t, Observation>& observations() const { return observations_; }

  // A condition that the smallest case does not meet stays out.
  void conclude(Clause clause);
  void conclude(const std::string& condition, const std::string& words);
  // Takes back the clauses that have this condition.
  void retract(const std::string& condition);
  const std::vector<Clause>& clauses() const { return clauses_; }
  bool has_condition_on(const std::string& subject) const;
  Scope scope() const;
  void limit_dtypes(DTypeSet dtypes) { dtypes_ = dtypes; }
  void note_failure_in(DType dtype) { fails_in_ = fails_in_ | DTypeSet{dtype}; }
  Diagnosis diagnosis() const;

 private:
  Observation& observation(const Case& test);

  Experiment& experiment_;
  const Case& smallest_;
  const Case& original_;
  bool minimal_;
  const std::function<bool()>& expired_;
  Traits traits_;
  Traits original_traits_;
  std::map<std::uint64_t, Observation> observations_;  // by fingerprint
  std::vector<Clause> clauses_;
  DTypeSet dtypes_ = known_dtypes;
  DTypeSet fails_in_;
  bool cut_short_ = false;
};

// How clauses name an operand: "input", "one of tensors", "out".
std::string operand_words(const OpSpec& op, const Case& test, int operand);

// "mode is nearest". A flag that is called "bias is None" gives that, or "bias is not None".
std::string attribute_words(const std::string& name, const Attr& value);

// "a, b and c".
std::string listed(std::vector<std::string> words, std::string_view conjunction);

// The parts of a diagnosis, in the order in which they are made.
void inquire_volume(Diagnoser& diagnoser);
void diagnose_operands(Diagnoser& diagnoser);
void diagnose_call(Diagnoser& diagnoser);
void diagnose_values(Diagnoser& diagnoser);
void diagnose_sizes(Diagnoser& diagnoser);
void diagnose_dtypes(Diagnoser& diagnoser);
void drop_needless_clauses(Diagnoser& diagnoser);
void add_missing_clauses(Diagnoser& diagnoser);
void diagnose_small_sizes(Diagnoser& diagnoser);

Diagnosis diagnose(Experiment& experiment, const Shrunk& shrunk, const Case& original,
                   const std::function<bool()>& expired);

}  // namespace opcert
