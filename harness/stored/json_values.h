// Typed values out of a report's JSON. Each throws Error with the value's place and the cause.
#pragma once

#include <opcert/harness/records/report.h>
#include <opcert/specs/files/json_tree.h>
#include <opcert/specs/strfmt.h>

#include <charconv>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace opcert::stored {

inline constexpr int most_nesting = 16;
// Far above any run, and low enough that no sum of counts overflows.
inline constexpr std::int64_t most_count = std::int64_t{1} << 40;

template <class Integer>
Integer integer(const JsonValue& value, Integer least, Integer most) {
  value.require(JsonType::number);
  const std::string_view text = value.token();
  Integer number{};
  const auto read = std::from_chars(text.data(), text.data() + text.size(), number);
  if (read.ec != std::errc{} || read.ptr != text.data() + text.size() || number < least ||
      number > most) {
    value.fail(
        strfmt("must be a whole number from {} to {}, not {}", least, most, value.describe()));
  }
  return number;
}

inline std::int64_t count(const JsonValue& value) {
  return integer<std::int64_t>(value, 0, most_count);
}

inline double real(const JsonValue& value) {
  value.require(JsonType::number);
  double number = NAN;
  std::from_chars(value.token().data(), value.token().data() + value.token().size(), number);
  if (!std::isfinite(number)) value.fail("must be a finite number");
  return number;
}

inline bool flag(const JsonValue& value) {
  value.require(JsonType::boolean);
  return value.token() == "true";
}

inline std::string text(const JsonValue& value) { return value.string(); }

// Empty if the object lacks the key.
inline std::string optional_text(const JsonValue& object, std::string_view key) {
  const std::optional<JsonValue> value = object.find(key);
  return value ? value->string() : "";
}

inline std::int64_t optional_count(const JsonValue& object, std::string_view key) {
  const std::optional<JsonValue> value = object.find(key);
  return value ? count(*value) : 0;
}

inline bool optional_flag(const JsonValue& object, std::string_view key, bool usual = false) {
  const std::optional<JsonValue> value = object.find(key);
  return value ? flag(*value) : usual;
}

template <class Parse>
auto named(const JsonValue& value, Parse parse) {
  return value.blame([&] { return parse(value.string()); });
}

template <class Read>
auto list(const JsonValue& value, Read read) {
  std::vector<decltype(read(value))> items;
  items.reserve(value.size());
  for (const JsonValue item : value) items.push_back(read(item));
  return items;
}

template <class Parse>
auto names(const JsonValue& value, Parse parse) {
  return list(value, [&](const JsonValue& item) { return named(item, parse); });
}

template <class Read>
auto table(const JsonValue& value, Read read) {
  std::map<std::string, decltype(read(value))> items;
  for (const auto& [key, item] : value.members()) items.emplace(key, read(item));
  return items;
}

// A table whose keys are names, such as dtypes.
template <class Parse, class Read>
auto named_table(const JsonValue& value, Parse parse, Read read) {
  std::map<decltype(parse("")), decltype(read(value))> items;
  for (const auto& member : value.members()) {
    const auto key = member.second.blame([&] { return parse(member.first); });
    // A reader of the file must not see a claim under another name than the one that is checked.
    if (name(key) != member.first) member.second.fail(strfmt("must be called {}", name(key)));
    items.emplace(key, read(member.second));
  }
  return items;
}

inline DTypeSet dtype_set(const JsonValue& value) {
  DTypeSet set;
  for (const DType dtype : names(value, parse_dtype)) set = set | DTypeSet{dtype};
  return set;
}

// A report from before the storage dtypes lists the others for "any dtype".
inline Scope scope(const JsonValue& value) {
  const DTypeSet dtypes = dtype_set(value.at("dtypes"));
  return {dtypes == all_dtypes ? known_dtypes : dtypes, list(value.at("conditions"), text)};
}

Finding finding(const JsonValue& value);

}  // namespace opcert::stored
