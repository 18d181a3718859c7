// What can be said of a case in words and numbers: the vocabulary of diagnoses and of known
// failures. It is plain data, usable where the op's spec is not at hand.
#pragma once

#include <opcert/specs/op_spec.h>

#include <map>
#include <set>
#include <string>
#include <vector>

namespace opcert {

struct Traits {
  DType dtype = f32;                             // main_dtype()
  std::set<std::string> features;                // "out:non-contiguous", "values:nan", "decimals<0"
  std::map<std::string, std::int64_t> measures;  // "rank", "elements", "axis-length", ...
};

// Looks at the values too, so it costs about as much as generating them.
Traits traits_of(const OpSpec& op, const Case& test);

// A set of cases: those of these dtypes that meet every condition. A condition is a feature's name,
// or a bound on a measure such as "axis-length>1024".
struct Scope {
  DTypeSet dtypes = known_dtypes;
  std::vector<std::string> conditions;

  bool covers(const Traits& traits) const;
  // Drops conditions and adds the dtype until it does.
  void widen_to(const Traits& traits);
  bool operator==(const Scope&) const = default;
};

// Whether a run of some dtypes may lack the cases that meet it, even for those dtypes.
bool may_need_a_second_dtype(const std::string& condition);

// Throws Error, with the nearest name, for a condition that no case of this op can meet.
void validate_condition(const OpSpec& op, const std::string& condition);

}  // namespace opcert
