// Judges the results for a run of inputs by the op's reference, and measures their error.
#pragma once

#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/judge/compare.h>
#include <opcert/harness/measure/jobs.h>
#include <opcert/harness/measure/patterns.h>
#include <opcert/reference/pointwise/screen.h>

#include <optional>
#include <vector>

namespace opcert::sweep {

// For one thread.
class Grader {
 public:
  // `call` is a case of the op, as the reference sees it.
  Grader(const Op& op, const Call& call);

  // `got` is dense, and `poison` is as in Observed.
  measure::Segment grade(Places places, const std::byte* got, const Array& poison);

 private:
  void grade_block(Places places, const std::byte* got, const Array& poison,
                   measure::Segment& segment);
  // Gives `use` the call on these inputs, and its one range.
  template <class Use>
  auto with_call(const Array& inputs, DType result, Accuracy accuracy, Use use) const;
  Expected expect(const Array& inputs, DType result, Accuracy accuracy) const;
  std::vector<Match> verdicts_of(const Array& inputs, const Array& got, const Expected& expected,
                                 const Array& poison) const;
  std::vector<Match> screened_verdicts(const Array& inputs, const Array& got, const Array& poison);
  void find_exact(const Array& inputs, const Expected& expected);
  template <class Real>
  void add_errors(std::int64_t first, std::span<const Real> got, const std::vector<Match>& matches,
                  measure::Segment& segment) const;

  const Op& op_;
  Attrs attrs_;
  Accuracy accuracy_;
  OwnAccuracy own_;
  DType dtype_;
  DType result_;
  int rank_;
  Patterns patterns_;
  std::optional<pointwise::Screen> screen_;

  // Of the block at hand.
  std::vector<double> exact_;
  std::vector<int> doubtful_;
};

}  // namespace opcert::sweep
