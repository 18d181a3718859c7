// The matchers of results, against an op's reference or a test's own values, and how GoogleTest
// prints opcert's types.
#pragma once

#include <opcert/harness/gtest/tables.h>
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

  // A failure then shows this slice, such as "0, 4:8", and not the one around the worst element.
  MatchesReference showing(std::string slice) const;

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
  std::string slice_;
};

// Matches a Tensor as check_values does. A wrong count or shape of values throws Error.
class MatchesValues {
 public:
  using is_gtest_matcher = void;

  // In logical row-major order.
  explicit MatchesValues(const std::vector<double>& expected, Tolerance tolerance = {});
  // As it is now, in any layout and dtype.
  explicit MatchesValues(const Tensor& expected, Tolerance tolerance = {});
  // A reference function, from an element's position to its value.
  explicit MatchesValues(std::function<double(const Dims&)> expected, Tolerance tolerance = {});

  MatchesValues showing(std::string slice) const;

  bool MatchAndExplain(const Tensor& result, std::ostream* explanation) const;
  void DescribeTo(std::ostream* stream) const;
  void DescribeNegationTo(std::ostream* stream) const;

 private:
  std::function<Array(const Tensor& result)> expected_;
  Tolerance tolerance_;
  std::string slice_;
};

// "f32[2,2] strides (1,2) [[0, 2], [1, 3]]"; of a larger tensor, its first table.
void PrintTo(const Tensor& tensor, std::ostream* stream);
void PrintTo(const Outcome& outcome, std::ostream* stream);
void PrintTo(const Dims& dims, std::ostream* stream);
void PrintTo(DType dtype, std::ostream* stream);

}  // namespace opcert
