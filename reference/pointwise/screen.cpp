#include <opcert/reference/pointwise/screen.h>

#include <opcert/reference/pointwise/rule.h>

#include <array>
#include <bit>

namespace opcert::pointwise {
namespace {

// All but the input. Of the ways to read an attribute this is the nearest f32, which every Expected
// admits.
std::optional<Element<double>> settings_of(const Call& call) {
  Element<double> element{};
  element.dtype = call.inputs[0].dtype();
  element.fast = call.accuracy == Accuracy::fast;
  element.absent = element.single = 0b1110;
  const std::array operands{&element.y, &element.z, &element.w};
  std::size_t next = 0;
  for (const auto& [attr, value] : call.attrs) {
    if (std::holds_alternative<std::string>(value)) continue;
    if (next++ == operands.size()) return std::nullopt;
    if (!call.attrs.has(attr)) continue;
    const auto* const whole = std::get_if<std::int64_t>(&value);
    *operands[next - 1] =
        whole != nullptr ? static_cast<float>(*whole) : static_cast<float>(call.attrs.number(attr));
    element.absent &= ~(1U << next);
  }
  return element;
}

// Without a branch, so that a loop of it runs on vectors.
bool is_value(double exact, float got, std::uint32_t poison) {
  const auto bits = std::bit_cast<std::uint32_t>(got);
  const auto value = static_cast<float>(exact);
  const bool got_nan = std::isnan(got);
  const bool owed_nan = std::isnan(value);
  const bool same = bits == std::bit_cast<std::uint32_t>(value);
  const bool written = bits != poison;
  return ((got_nan & owed_nan & written) | same) != 0;
}

bool is_near(const Allowed& allowed, float got) {
  const auto low = static_cast<float>(allowed.low);
  const auto high = static_cast<float>(allowed.high);
  if (low < high && low <= got && got <= high) return true;
  return got == 0 && allowed.value == 0 && (allowed.leeway & leeway::zero_sign) != 0;
}

}  // namespace

std::optional<Screen> Screen::of(const Reference& reference, const Call& call) {
  const auto* const by_rules = reference.expect.target<ByRules>();
  if (by_rules == nullptr || call.inputs.size() != 1) return std::nullopt;
  const Rules rules = by_rules->rules_for(call.attrs);
  const DType dtype = call.inputs[0].dtype();
  const DType result = rules.predicate ? boolean : dtype;
  const std::optional<Element<double>> settings = settings_of(call);
  if (!is_floating(dtype) || dtype == f64 || call.results[0].dtype != result ||
      call.stored[0] != result || rules.real.for_f32 == nullptr || !settings) {
    return std::nullopt;
  }
  return Screen{[rule = rules.real, fixed = *settings](
                    std::span<const float> inputs, std::span<const float> got, std::uint32_t poison,
                    std::span<double> exact, std::vector<int>& doubtful) {
    rule.values(fixed, inputs, exact.data());
    doubtful.clear();
    unsigned others = 0;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      others += is_value(exact[i], got[i], poison) ? 0 : 1;

    Element<double> element = fixed;
    for (std::size_t i = 0; others > 0; ++i) {
      if (is_value(exact[i], got[i], poison)) continue;
      --others;
      element.x = inputs[i];
      if (!is_near(rule.for_f32(element), got[i])) doubtful.push_back(static_cast<int>(i));
    }
  }};
}

}  // namespace opcert::pointwise
