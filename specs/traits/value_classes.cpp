#include <opcert/specs/traits/value_classes.h>

#include <algorithm>
#include <cmath>

namespace opcert {
namespace {

consteval std::uint32_t bit(std::string_view name) {
  return 1U << (std::ranges::find(value_classes, name, &ValueClass::name) - value_classes.begin());
}

std::uint32_t classify(double value, double least_normal, double tie_unit) {
  if (std::isnan(value)) return bit("nan") | (std::signbit(value) ? bit("negative-nan") : 0);
  std::uint32_t classes = value < 0 ? bit("negative") : 0;
  if (std::isinf(value)) return classes | bit("infinity");
  if (value == 0) return std::signbit(value) ? bit("negative-zero") | bit("zero") : bit("zero");
  const double units = std::abs(value) / tie_unit;
  if (std::abs(value) < least_normal) classes |= bit("subnormal");
  if (static_cast<float>(value) != value) classes |= bit("beyond-f32");
  if (units - std::floor(units) == 0.5) classes |= bit("tie");
  if (value != std::floor(value)) classes |= bit("fraction");
  return classes;
}

}  // namespace

void ValueSummary::add(const Array& values, double tie_unit) {
  const DType dtype = values.dtype();
  if (is_packed(dtype)) return add(values.unpacked(), tie_unit);
  const double least_normal = is_inexact(dtype) ? std::ldexp(1.0, min_exponent(dtype)) : 0;
  const auto add_real = [&](double value) {
    classes |= classify(value, least_normal, tie_unit);
    if (std::isfinite(value)) magnitude = std::max(magnitude, std::abs(value));
  };
  for (std::int64_t i = 0; i < values.size(); ++i) {
    const Scalar value = values.get(i);
    add_real(to_double(value));
    if (dtype == boolean && std::to_integer<int>(*values.at(i)) > 1) classes |= bit("bool-byte");
    const auto* complex = std::get_if<std::complex<double>>(&value);
    if (complex == nullptr || complex->imag() == 0) continue;
    classes |= bit("imaginary");
    add_real(complex->imag());
  }
}

}  // namespace opcert
