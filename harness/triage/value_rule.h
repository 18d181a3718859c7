// The values at one place of an input that show a fault: a class, or those beyond a threshold.
#pragma once

#include <opcert/harness/triage/diagnoser.h>

#include <optional>
#include <string>
#include <vector>

namespace opcert {

struct ValueRule {
  std::string property;      // a class or measure of value_classes.h
  std::string bound;         // of a measure: ">88"
  std::string words;         // "... holds " and this
  bool is_rare = false;      // ordinary data never has such a value
  bool is_negative = false;  // the value is that too

  std::vector<std::string> conditions(const std::string& input) const;
  bool covers(const Traits& traits) const {
    return Scope{.conditions = conditions("")}.covers(traits);
  }
};

// Values from all over the number line. The same place in the list of another dtype holds the like
// there, such as its own subnormal; not every dtype holds all.
std::vector<Scalar> telling_values(DType dtype, double tie_unit);

struct ValueFindings {
  std::optional<ValueRule> rule;  // none if there is no rule that its values bear out
  std::vector<int> failing;       // places in telling_values
};

// Tries those values in the place of `failing`, and gives the rule that tells best which fail.
ValueFindings find_value_rule(const Array& failing, double tie_unit,
                              const std::function<Effect(const Scalar&)>& effect_of);

}  // namespace opcert
