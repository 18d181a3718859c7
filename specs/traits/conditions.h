// What can be said of a case in words and numbers: the vocabulary of diagnoses and of known
// failures. It is plain data, usable where the op's spec is not at hand.
#pragma once

#include <opcert/specs/dtype.h>

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

struct Traits {
  DType dtype = f32;                             // main_dtype()
  std::set<std::string> features;                // "out:non-contiguous", "values:nan"
  std::map<std::string, std::int64_t> measures;  // "rank", "axis-length", a named dim, ...
};

// A condition is a feature's name, or a comparison of measures: "axis-length>1024", "keys%16!=0",
// "queries<keys", "head_size:power-of-two". A leading '!' turns it round. A case that lacks a
// measure meets no comparison of it.
bool meets(const Traits& traits, std::string_view condition);

// Whether it is certain that all of a set of cases meet the condition. `least` has the features
// that all of them have and the lower end of each measure, and `most` any one's and the upper ends.
bool all_meet(const Traits& least, const Traits& most, std::string_view condition);

// None for a feature.
std::vector<std::string> measures_in(std::string_view condition);

// Whether it says that something is as it mostly is: contiguous, at its default, of a low rank.
bool is_plain_condition(std::string_view condition);

// A set of cases: those of these dtypes that meet every condition.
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

}  // namespace opcert
