// The grammar of conditions, and whether a case meets one.
#include <opcert/specs/traits/conditions.h>

#include <algorithm>
#include <bit>
#include <charconv>

namespace opcert {
namespace {

std::optional<std::int64_t> whole_number(std::string_view text) {
  std::int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

// "keys%16!=0", "queries<keys", "head_size/16:power-of-two".
struct Comparison {
  std::string_view measure;
  char operation = 0;  // '%' or '/' by `divisor`, if any
  std::string_view divisor;
  std::string_view sign;
  std::string_view other;
};

constexpr std::string_view power_sign = ":power-of-two";

std::optional<Comparison> parse_comparison(std::string_view text) {
  for (const std::string_view sign : {power_sign, {"<="}, {">="}, {"=="}, {"!="}, {"<"}, {">"}}) {
    const std::size_t place = text.find(sign);
    if (place == std::string_view::npos) continue;
    Comparison parsed{
        .measure = text.substr(0, place), .sign = sign, .other = text.substr(place + sign.size())};
    if (parsed.other.empty() != (sign == power_sign)) return std::nullopt;
    const std::size_t split = parsed.measure.find_first_of("%/");
    if (split == std::string_view::npos) return parsed;
    parsed.operation = text[split];
    parsed.divisor = parsed.measure.substr(split + 1);
    parsed.measure = parsed.measure.substr(0, split);
    if (parsed.divisor.empty() || whole_number(parsed.divisor).value_or(1) < 1) return std::nullopt;
    return parsed;
  }
  return std::nullopt;
}

// Nothing if the case lacks a measure.
std::optional<bool> compare(const Traits& traits, const Comparison& comparison) {
  const auto value_of = [&](std::string_view term) {
    const auto measure = traits.measures.find(std::string(term));
    return measure == traits.measures.end() ? whole_number(term) : measure->second;
  };
  std::optional<std::int64_t> left = value_of(comparison.measure);
  const std::optional<std::int64_t> right =
      comparison.other.empty() ? 0 : value_of(comparison.other);
  if (!left || !right) return std::nullopt;
  if (comparison.operation != 0) {
    const std::int64_t divisor = value_of(comparison.divisor).value_or(0);
    if (divisor < 1) return std::nullopt;
    if (comparison.operation == '/' && *left % divisor != 0) return false;
    left = comparison.operation == '/' ? *left / divisor : *left % divisor;
  }
  const std::string_view sign = comparison.sign;
  if (sign == power_sign) return *left > 0 && std::has_single_bit(0ULL + *left);
  if (sign == "!=") return *left != *right;
  return *left == *right ? sign.ends_with('=') : sign.starts_with(*left < *right ? '<' : '>');
}

}  // namespace

bool meets(const Traits& traits, std::string_view condition) {
  const bool negated = condition.starts_with('!');
  if (negated) condition.remove_prefix(1);
  if (traits.features.contains(std::string(condition))) return !negated;
  const std::optional<Comparison> comparison = parse_comparison(condition);
  return comparison ? compare(traits, *comparison) == !negated : negated;
}

bool all_meet(const Traits& least, const Traits& most, std::string_view condition) {
  if (!meets(least, condition) || !meets(most, condition)) return false;
  const std::optional<Comparison> parsed = parse_comparison(condition);
  if (!parsed) return true;
  const bool is_bound =
      parsed->operation == 0 && (parsed->sign[0] == '<' || parsed->sign[0] == '>');
  if (is_bound && whole_number(parsed->other)) return true;
  return std::ranges::all_of(measures_in(condition), [&](const std::string& measure) {
    return !least.measures.contains(measure) ||
           least.measures.at(measure) == most.measures.at(measure);
  });
}

std::vector<std::string> measures_in(std::string_view condition) {
  if (condition.starts_with('!')) condition.remove_prefix(1);
  const std::optional<Comparison> parsed = parse_comparison(condition);
  if (!parsed) return {};
  std::vector<std::string> measures{std::string(parsed->measure)};
  for (const std::string_view term : {parsed->divisor, parsed->other}) {
    if (!term.empty() && !whole_number(term)) measures.emplace_back(term);
  }
  return measures;
}

bool is_plain_condition(std::string_view condition) {
  return (condition.starts_with('!') && !condition.ends_with(power_sign)) ||
         condition.ends_with(":contiguous") || condition.ends_with(":default") ||
         condition.starts_with("rank<") || condition == "call=new" || condition == "axis:last" ||
         condition == "axis:first";
}

bool Scope::covers(const Traits& traits) const {
  return dtypes.contains(traits.dtype) &&
         std::ranges::all_of(conditions, [&](const auto& one) { return meets(traits, one); });
}

void Scope::widen_to(const Traits& traits) {
  dtypes = dtypes | DTypeSet{traits.dtype};
  std::erase_if(conditions, [&](const auto& one) { return !meets(traits, one); });
}

bool may_need_a_second_dtype(const std::string& condition) {
  constexpr auto beginnings = std::to_array<std::string_view>(
      {"mixed-dtypes", "out:other-dtype", "result:", "invalid", "dtype=", "dtype:given"});
  return std::ranges::any_of(beginnings, [&](auto one) { return condition.starts_with(one); });
}

}  // namespace opcert
