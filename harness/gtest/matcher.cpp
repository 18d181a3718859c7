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

std::string type_text(const Tensor& tensor) {
  const Tensor stored = tensor.stored();
  const std::string view = format_view(stored.dtype(), stored.layout());
  return stored == tensor ? view
                          : format_type(tensor.dtype(), tensor.shape()) + " stored as " + view;
}

std::string tolerance_text(Tolerance tolerance) {
  if (tolerance.absolute == 0 && tolerance.relative == 0) return "";
  return strfmt(", within {} + {} * |expected|", tolerance.absolute, tolerance.relative);
}

std::string argument_text(const Argument& argument) {
  return std::visit(
      []<class T>(const T& value) -> std::string {
        if constexpr (std::is_same_v<T, Tensor>) {
          return type_text(value);
        } else if constexpr (std::is_same_v<T, std::nullopt_t>) {
          return "None";
        } else {
          return to_string(Scalar(value));
        }
      },
      argument);
}

std::string first_wrong(const Mismatch& mismatch) {
  return strfmt("  first at [{}]: got {}, allowed {}\n", to_string(mismatch.first), mismatch.got,
                mismatch.allowed);
}

bool explain(const Outcome& outcome, const Compared& compared, std::string_view slice,
             std::ostream* stream) {
  if (outcome.passed() || stream == nullptr) return outcome.passed();
  *stream << name(outcome.kind) << ": " << outcome.message << '\n';
  if (outcome.mismatch) *stream << first_wrong(*outcome.mismatch);
  if (!compared.wrong.empty()) *stream << detail::format_comparison(compared, slice);
  return false;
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
  Compared compared;
  const Outcome outcome = check_results(*op_, results, inputs_, attrs_, accuracy_,
                                        explanation != nullptr ? &compared : nullptr);
  return explain(outcome, compared, slice_, explanation);
}

MatchesReference MatchesReference::showing(std::string slice) const {
  MatchesReference copy = *this;
  copy.slice_ = std::move(slice);
  return copy;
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

MatchesValues::MatchesValues(const std::vector<double>& expected, Tolerance tolerance)
    : tolerance_(tolerance) {
  Array values(f64, std::ssize(expected));
  std::ranges::copy(expected, values.as<double>().begin());
  expected_ = [values](const Tensor& /*result*/) { return values; };
}

MatchesValues::MatchesValues(const Tensor& expected, Tolerance tolerance) : tolerance_(tolerance) {
  expected_ = [values = expected.numbers(), shape = expected.shape()](const Tensor& result) {
    if (result.shape() == shape) return values;
    throw Error(strfmt("the result has shape [{}], and the expected tensor [{}]",
                       to_string(result.shape()), to_string(shape)));
  };
}

MatchesValues::MatchesValues(std::function<double(const Dims&)> expected, Tolerance tolerance)
    : tolerance_(tolerance) {
  expected_ = [function = std::move(expected)](const Tensor& result) {
    Dims shape = result.shape();
    if (!shape.empty()) shape.back() *= info(result.dtype()).lanes;
    Array values(f64, shape.product());
    for (std::int64_t i = 0; i < values.size(); ++i) values.set(i, function(unravel(i, shape)));
    return values;
  };
}

MatchesValues MatchesValues::showing(std::string slice) const {
  MatchesValues copy = *this;
  copy.slice_ = std::move(slice);
  return copy;
}

bool MatchesValues::MatchAndExplain(const Tensor& result, std::ostream* explanation) const {
  Compared compared;
  const Outcome outcome = check_values(result, expected_(result), tolerance_, &compared);
  return explain(outcome, compared, slice_, explanation);
}

void MatchesValues::DescribeTo(std::ostream* stream) const {
  *stream << "has the expected values" << tolerance_text(tolerance_);
}

void MatchesValues::DescribeNegationTo(std::ostream* stream) const {
  *stream << "does not have the expected values" << tolerance_text(tolerance_);
}

void PrintTo(const Tensor& tensor, std::ostream* stream) {
  *stream << type_text(tensor);
  try {
    if (tensor.numel() > most_elements_in_line) {
      *stream << '\n' << table(tensor);
    } else {
      *stream << ' ' << format_values(Values(tensor.shape(), tensor.read()));
    }
  } catch (const Error& error) {
    *stream << " (cannot be read: " << error.what() << ')';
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
  *stream << '\n' << first_wrong(mismatch) << format_region(region_of(mismatch), /*colour=*/false);
}

void PrintTo(const Dims& dims, std::ostream* stream) { *stream << '[' << to_string(dims) << ']'; }

void PrintTo(DType dtype, std::ostream* stream) { *stream << name(dtype); }

}  // namespace opcert
