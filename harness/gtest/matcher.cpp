#include <opcert/harness/gtest/matcher.h>

#include <opcert/harness/report/text/tensor_text.h>
#include <opcert/specs/strfmt.h>

#include <ostream>

namespace opcert {
namespace {

const Op& builtin_op(std::string_view name) {
  static const Catalogue builtin = Catalogue::builtin();
  return builtin.at(name);
}

std::string argument_text(const Argument& argument) {
  return std::visit(
      []<class T>(const T& value) -> std::string {
        if constexpr (std::is_same_v<T, Tensor>) {
          return format_view(value.dtype(), value.layout());
        } else if constexpr (std::is_same_v<T, std::nullopt_t>) {
          return "None";
        } else {
          return to_string(Scalar(value));
        }
      },
      argument);
}

}  // namespace

MatchesReference::MatchesReference(std::string_view op, std::vector<Argument> inputs, Attrs attrs,
                                   Accuracy accuracy)
    : MatchesReference(builtin_op(op), std::move(inputs), std::move(attrs), accuracy) {}

MatchesReference::MatchesReference(Op op, std::vector<Argument> inputs, Attrs attrs,
                                   Accuracy accuracy)
    : op_(std::make_shared<const Op>(std::move(op))),
      inputs_(std::move(inputs)),
      attrs_(std::move(attrs)),
      accuracy_(accuracy) {}

bool MatchesReference::MatchAndExplain(const Tensor& result, std::ostream* explanation) const {
  return MatchAndExplain(std::vector{result}, explanation);
}

bool MatchesReference::MatchAndExplain(const std::vector<Tensor>& results,
                                       std::ostream* explanation) const {
  const Outcome outcome = check_results(*op_, results, inputs_, attrs_, accuracy_);
  if (explanation != nullptr && !outcome.passed()) PrintTo(outcome, explanation);
  return outcome.passed();
}

std::string MatchesReference::call_text() const {
  std::vector<std::string> words;
  words.reserve(inputs_.size());
  for (const Argument& input : inputs_) words.push_back(argument_text(input));
  for (const auto& [key, value] : attrs_) words.push_back(key + "=" + to_string(value));
  return strfmt("{}({})", op_->spec.name, join(words, ", "));
}

void MatchesReference::DescribeTo(std::ostream* stream) const {
  *stream << "is a right result of " << call_text();
}

void MatchesReference::DescribeNegationTo(std::ostream* stream) const {
  *stream << "is no right result of " << call_text();
}

void PrintTo(const Tensor& tensor, std::ostream* stream) {
  *stream << format_view(tensor.dtype(), tensor.layout()) << ' ';
  try {
    *stream << format_values(Values(tensor.shape(), tensor.read()));
  } catch (const Error& error) {
    *stream << "(cannot be read: " << error.what() << ')';
  }
}

void PrintTo(const Outcome& outcome, std::ostream* stream) {
  if (!outcome.failed()) {
    *stream << (outcome.passed() ? "passed" : "not run: " + outcome.message);
    return;
  }
  *stream << name(outcome.kind) << ": " << outcome.message;
  if (!outcome.mismatch) return;
  const Mismatch& mismatch = *outcome.mismatch;
  *stream << strfmt("\n  first at [{}]{}: got {}, allowed {}\n", to_string(mismatch.first),
                    mismatch.result == 0 ? "" : strfmt(" of result {}", mismatch.result),
                    mismatch.got, mismatch.allowed)
          << format_region(region_of(mismatch), /*colour=*/false);
}

void PrintTo(const Dims& dims, std::ostream* stream) { *stream << '[' << to_string(dims) << ']'; }

void PrintTo(DType dtype, std::ostream* stream) { *stream << name(dtype); }

}  // namespace opcert
