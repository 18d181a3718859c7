#include <opcert/specs/traits/value_classes.h>

#include <algorithm>
#include <cmath>

namespace opcert {
namespace {

consteval std::uint32_t bit(std::string_view name) {
  return 1U << (std::ranges::find(value_classes, name, &ValueClass::name) - value_classes.begin());
}

std::uint32_t classify(double value, double least_normal, double tie_unit) {
  if (std::isnan(value)) {
    return bit("nan") | bit("non-finite") | (std::signbit(value) ? bit("negative-nan") : 0);
  }
  std::uint32_t classes = value < 0 ? bit("negative") : 0;
  if (std::isinf(value)) return classes | bit("infinity") | bit("non-finite");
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
    if (std::isnan(value)) return;
    if (value != 0) least_magnitude = std::min(least_magnitude, std::abs(value));
    least = std::min(least, value);
    greatest = std::max(greatest, value);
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

void ValueSummary::add(const ValueSummary& other) {
  classes |= other.classes;
  magnitude = std::max(magnitude, other.magnitude);
  least_magnitude = std::min(least_magnitude, other.least_magnitude);
  least = std::min(least, other.least);
  greatest = std::max(greatest, other.greatest);
}

void ValueSummary::describe(const std::string& input, Traits& traits) const {
  for (std::size_t i = 0; i < value_classes.size(); ++i) {
    if ((classes >> i & 1U) != 0) traits.features.insert(value_term(input, value_classes[i].name));
  }
  const auto note = [&](std::string_view measure, double value) {
    traits.measures[value_term(input, measure)] =
        static_cast<std::int64_t>(std::clamp(value, -0x1p62, 0x1p62));
  };
  note("magnitude", magnitude);
  if (std::isfinite(least_magnitude)) note("least-exponent", std::ilogb(least_magnitude));
  if (least > greatest) return;
  note("abs-value", std::max(-least, greatest));
  note("least-value", std::floor(least));
  note("greatest-value", std::ceil(greatest));
}

std::string value_term(const std::string& input, std::string_view name) {
  const bool is_measure = std::ranges::count(value_measures, name) > 0;
  return (input.empty() ? "" : input + ':') + (is_measure ? "" : "values:") + std::string(name);
}

std::string_view value_property(std::string_view condition) {
  const std::string_view term = condition.substr(0, condition.find_first_of("<>"));
  const std::string_view name = term.substr(term.rfind(':') + 1);
  const bool is_class = term.find("values:") != std::string_view::npos;
  return is_class || std::ranges::count(value_measures, name) > 0 ? name : "";
}

}  // namespace opcert
