// The matcher of results against an op's reference, and how GoogleTest prints opcert's types.
#pragma once

#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/tensor.h>

#include <iosfwd>
#include <memory>

namespace opcert {

// Matches a Tensor, or a std::vector of them for an op with several results, as check_results does.
// A call that the op does not have throws Error, so that it fails a test under Not() too.
class MatchesReference {
 public:
  using is_gtest_matcher = void;

  MatchesReference(std::string_view op, std::vector<Argument> inputs, Attrs attrs = {},
                   Accuracy accuracy = Accuracy::strict);
  MatchesReference(Op op, std::vector<Argument> inputs, Attrs attrs = {},
                   Accuracy accuracy = Accuracy::strict);

  bool MatchAndExplain(const Tensor& result, std::ostream* explanation) const;
  bool MatchAndExplain(const std::vector<Tensor>& results, std::ostream* explanation) const;
  void DescribeTo(std::ostream* stream) const;
  void DescribeNegationTo(std::ostream* stream) const;

 private:
  std::string call_text() const;

  std::shared_ptr<const Op> op_;
  std::vector<Argument> inputs_;
  Attrs attrs_;
  Accuracy accuracy_;
};

// "f32[2,2] strides (1,2) [[0, 2], [1, 3]]"; of a large tensor only the ends.
void PrintTo(const Tensor& tensor, std::ostream* stream);
void PrintTo(const Outcome& outcome, std::ostream* stream);
void PrintTo(const Dims& dims, std::ostream* stream);
void PrintTo(DType dtype, std::ostream* stream);

}  // namespace opcert
