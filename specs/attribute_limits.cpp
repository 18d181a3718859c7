#include <opcert/specs/attribute_limits.h>

#include <opcert/specs/op_spec.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <ranges>

namespace opcert {
namespace {

using Choice = AttributeLimit::Choice;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string_view> pieces_of(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> pieces;
  for (const auto piece : std::views::split(text, separator)) {
    pieces.push_back(trimmed({piece.begin(), piece.end()}));
  }
  return pieces;
}

template <class Number>
std::optional<Number> read_whole_of(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

bool is_word(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  });
}

Attr parse_value(std::string_view text) {
  if (text == "None") return {};
  if (text == "True" || text == "true") return true;
  if (text == "False" || text == "false") return false;
  if (const auto whole = read_whole_of<std::int64_t>(text)) return *whole;
  if (const auto real = read_whole_of<double>(text)) return *real;
  if (!is_word(text)) throw Error(strfmt("\"{}\" is no number and no word", text));
  return std::string(text);
}

std::optional<double> number_in(const Attr& value) {
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return static_cast<double>(*whole);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? 1 : 0;
  const auto* real = std::get_if<double>(&value);
  return real != nullptr ? std::optional(*real) : std::nullopt;
}

Choice parse_choice(std::string_view text) {
  const std::vector<std::string_view> ends = pieces_of(text, "..");
  if (ends.size() < 2) return {parse_value(text)};
  const Choice range{parse_value(ends[0]), number_in(parse_value(ends[1]))};
  const std::optional<double> first = number_in(range.first);
  if (ends.size() > 2 || !first || !range.last || !(*first <= *range.last)) {
    throw Error(strfmt("\"{}\" is no range from a number to a larger one", text));
  }
  return range;
}

bool choice_holds(const Choice& choice, const Attr& value) {
  const std::optional<double> first = number_in(choice.first);
  const std::optional<double> number = number_in(value);
  if (!first || !number) return choice.first == value;
  return *first <= *number && *number <= choice.last.value_or(*first);
}

std::string listed(const std::vector<Choice>& choices, std::string_view to,
                   std::string_view separator) {
  std::vector<std::string> parts;
  for (const Choice& choice : choices) {
    const auto* word = std::get_if<std::string>(&choice.first);
    parts.push_back(word != nullptr ? *word : to_string(choice.first));
    if (choice.last) parts.back() += strfmt("{}{}", to, *choice.last);
  }
  return join(parts, separator);
}

// A value of the choice, of the parameter's type. An open range is drawn near its end.
Attr draw_from(const Choice& choice, const Param& param, Random& random) {
  const std::optional<double> first = number_in(choice.first);
  if (!first) return choice.first;
  if (!choice.last) return param.type == ParamType::flag ? Attr(*first != 0) : choice.first;
  constexpr double reach = 8;
  const double low = std::isfinite(*first) ? *first : std::min(*choice.last, 0.0) - reach;
  const double high = std::isfinite(*choice.last) ? *choice.last : std::max(low, 0.0) + reach;
  const double share = random.chance(0.5) ? random.pick({0.0, 1.0}) : random.uniform(0, 1);
  const double number = std::lerp(low, high, share);
  if (param.type == ParamType::number) return number;
  if (param.type == ParamType::flag) return number >= 0.5;
  return static_cast<std::int64_t>(std::llround(number));
}

// Nothing if the call lacks a required attribute.
const Attr* value_in(const OpSpec& op, const Attrs& given, const std::string& name) {
  if (const Attr* value = given.find(name)) return value;
  const Param* param = op.find_param(name);
  return param != nullptr && param->fallback ? &*param->fallback : nullptr;
}

bool suits_param(const Choice& choice, const Param& param) {
  if (std::holds_alternative<std::monostate>(choice.first)) return param.optional;
  if (const auto* word = std::get_if<std::string>(&choice.first)) {
    if (param.type == ParamType::dtype) return name(parse_dtype(*word)) == *word;
    return std::ranges::count(param.choices, *word) > 0 ||
           (param.type == ParamType::text && param.choices.empty());
  }
  if (param.type == ParamType::text || param.type == ParamType::dtype) return false;
  return param.type == ParamType::number || choice.last ||
         !std::holds_alternative<double>(choice.first);
}

}  // namespace

bool AttributeLimit::admits(const Attr& value) const {
  const auto holds = [&](const Attr& one) {
    return std::ranges::any_of(choices,
                               [&](const Choice& choice) { return choice_holds(choice, one); });
  };
  const auto* list = std::get_if<Integers>(&value);
  return list != nullptr ? std::ranges::all_of(*list, holds) : holds(value);
}

bool AttributeLimit::implies(const AttributeLimit& other) const {
  return name == other.name && std::ranges::all_of(choices, [&](const Choice& own) {
           return std::ranges::any_of(other.choices, [&](const Choice& wider) {
             return choice_holds(wider, own.first) && (!own.last || choice_holds(wider, *own.last));
           });
         });
}

std::string AttributeLimit::text() const { return name + " = " + listed(choices, "..", " | "); }

std::string AttributeLimit::words() const { return name + " = " + listed(choices, " to ", " or "); }

std::vector<AttributeLimit> parse_attribute_limits(std::string_view text) {
  std::vector<AttributeLimit> limits;
  for (const std::string_view clause : pieces_of(text, ";")) {
    if (clause.empty()) continue;
    const std::vector<std::string_view> sides = pieces_of(clause, "=");
    if (sides.size() != 2 || !is_word(sides[0]) || sides[1].empty()) {
      throw Error(strfmt("\"{}\" is not of the form NAME = VALUE | LOW..HIGH", clause));
    }
    AttributeLimit& limit = limits.emplace_back(AttributeLimit{std::string(sides[0])});
    for (const std::string_view choice : pieces_of(sides[1], "|")) {
      limit.choices.push_back(parse_choice(choice));
    }
  }
  return limits;
}

void check_attribute_limits(std::string_view text, const OpSpec& op) {
  std::vector<std::string> names;
  for (const Param& param : op.params) {
    if (!param.is_input()) names.push_back(param.name);
  }
  for (const AttributeLimit& limit : parse_attribute_limits(text)) {
    if (std::ranges::count(names, limit.name) == 0) {
      throw Error(
          strfmt("the domain of {}: {}", op.name, unknown_name("attribute", limit.name, names)));
    }
    for (const Choice& choice : limit.choices) {
      if (suits_param(choice, *op.find_param(limit.name))) continue;
      throw Error(strfmt("the domain of {}: {} cannot be {}", op.name, limit.name,
                         listed({choice}, "..", "")));
    }
  }
}

std::optional<std::string> attribute_outside(std::string_view text, const OpSpec& op,
                                             const Attrs& given) {
  for (const AttributeLimit& limit : parse_attribute_limits(text)) {
    const Attr* value = value_in(op, given, limit.name);
    if (value != nullptr && !limit.admits(*value)) return limit.name;
  }
  return std::nullopt;
}

void fit_attributes(std::string_view text, const OpSpec& op, Attrs& given, Random random) {
  for (const AttributeLimit& limit : parse_attribute_limits(text)) {
    const Attr* value = value_in(op, given, limit.name);
    const Param* param = op.find_param(limit.name);
    if (param == nullptr || value == nullptr || limit.admits(*value)) continue;
    const auto draw = [&] { return draw_from(random.pick(limit.choices), *param, random); };
    Attr fitted = draw();
    // A list keeps its length, and the items that fit.
    if (const auto* list = std::get_if<Integers>(value); list != nullptr && number_in(fitted)) {
      Integers items = *list;
      for (std::int64_t& item : items) {
        if (!limit.admits(item)) item = std::llround(number_in(draw()).value_or(0));
      }
      fitted = std::move(items);
    }
    given.set(limit.name, std::move(fitted));
  }
}

std::string both_attribute_limits(const std::string& first, std::string_view second) {
  std::string both = first;
  const std::vector<AttributeLimit> known = parse_attribute_limits(first);
  for (const AttributeLimit& limit : parse_attribute_limits(second)) {
    if (std::ranges::any_of(known, [&](const auto& one) { return one.implies(limit); })) continue;
    both += (both.empty() ? "" : "; ") + limit.text();
  }
  return both;
}

}  // namespace opcert
