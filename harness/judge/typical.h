// Judges a whole result by its typical errors, which on random data are far below the worst case.
#pragma once

#include <opcert/reference/expected.h>

#include <cstdint>
#include <optional>
#include <string>

namespace opcert {

// An element's error, less its drift, over its typical error. Not finite if that is unknown.
double score_of(double error, const TypicalError& typical, std::size_t at);

class Scores {
 public:
  // A range of the result that starts at element `begin`, and whose elements all are admitted.
  void add(const Array& got, const Expected& expected, std::int64_t begin);

  // Those of a later range.
  void add(const Scores& later);

  // Why no right kernel is likely to give these. One does now and then, so a failure counts only
  // if it comes again on fresh data.
  std::optional<std::string> fault() const;

  std::int64_t worst_index() const { return worst_index_; }

 private:
  double count_ = 0;
  double samples_ = 0;
  double squares_ = 0;
  double upward_ = 0;   // the sum of the scores
  double outward_ = 0;  // the same, with an error towards zero as negative
  double worst_ = 0;
  std::int64_t worst_index_ = 0;
};

}  // namespace opcert
