// Judges a tensor against values and a tolerance that the test gives.
#include <opcert/harness/execution/prepared_case.h>
#include <opcert/harness/support/float_mode.h>
#include <opcert/harness/tensor/state.h>
#include <opcert/specs/strfmt.h>

#include <cmath>

namespace opcert {
namespace {

// Wide enough for any integer.
using WideNumber = std::complex<long double>;

WideNumber widened(const Scalar& value) {
  return std::visit(
      []<class T>(T number) -> WideNumber {
        if constexpr (std::is_same_v<T, std::complex<double>>) {
          return {number.real(), number.imag()};
        } else if constexpr (std::is_same_v<T, Huge>) {
          return static_cast<long double>(static_cast<std::uint64_t>(number));
        } else {
          return static_cast<long double>(number);
        }
      },
      value);
}

}  // namespace

class ValueCheck {
 public:
  ValueCheck(const Tensor& result, const Array& expected, Tolerance tolerance)
      : compared{result.shape(), result.numbers(), expected},
        tolerance_(tolerance),
        dtype_(part_of(compared.got.dtype())),
        poison_(is_packed(result.dtype()) ? Array() : result.poison()) {
    if (!(tolerance.absolute >= 0 && tolerance.relative >= 0)) {
      throw Error("a tolerance cannot be negative or NaN");
    }
    if (is_packed(result.dtype())) {
      if (compared.shape.empty()) compared.shape.push_back(1);
      compared.shape.back() *= 2;
    }
    if (expected.size() != compared.got.size()) {
      throw Error(strfmt("{} values are expected of shape [{}]", expected.size(),
                         to_string(compared.shape)));
    }
  }

  Outcome run() {
    std::int64_t wrong = 0;
    std::int64_t unwritten = 0;
    for (std::int64_t i = 0; i < compared.got.size(); ++i) {
      const WideNumber got = widened(compared.got.get(i));
      const WideNumber wanted = widened(compared.expected.get(i));
      const bool is_poison = compared.got.slice(i, 1) == poison_;
      // Only a wide NaN has bits enough to tell the poison from a right answer.
      const bool passes = admits(wanted.real(), got.real()) && admits(wanted.imag(), got.imag()) &&
                          !(is_poison && is_inexact(dtype_) && size_of(dtype_) > 1);
      compared.wrong.push_back(passes ? 0 : 1);
      wrong += passes ? 0 : 1;
      unwritten += !passes && is_poison ? 1 : 0;
    }
    if (wrong == 0) return {};
    const bool never = unwritten == wrong;
    const char* const fault = wrong == 1 ? (never ? "was never written" : "is wrong")
                                         : (never ? "were never written" : "are wrong");
    return Outcome::failure(never ? Kind::unwritten_output : Kind::wrong_value,
                            strfmt("{} of {} elements {}", wrong, compared.got.size(), fault));
  }

  Compared compared;

 private:
  bool admits(long double wanted, long double got) const {
    if (std::isnan(wanted)) return std::isnan(got);
    if (std::isinf(wanted)) return got == wanted;
    if (is_floating(dtype_) && got == round_to(dtype_, static_cast<double>(wanted))) return true;
    return std::abs(got - wanted) <= tolerance_.absolute + tolerance_.relative * std::abs(wanted);
  }

  Tolerance tolerance_;
  DType dtype_;
  Array poison_;
};

Outcome check_values(const Tensor& result, const Array& expected, Tolerance tolerance,
                     Compared* compared) {
  const detail::OwnFloatMode mode;
  ValueCheck check(result, expected, tolerance);
  const Outcome values = check.run();
  if (values.failed() && compared != nullptr) *compared = std::move(check.compared);
  return detail::graver(values, result.check_guards("the result"));
}

}  // namespace opcert
