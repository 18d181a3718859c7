// Between an enum and a table of its names.
#pragma once

#include <opcert/specs/error.h>

#include <cstddef>
#include <span>
#include <string_view>

namespace opcert {

template <class Enum>
constexpr std::string_view name_in(std::span<const std::string_view> names, Enum value) {
  return names[static_cast<std::size_t>(value)];
}

// Throws Error, with the nearest name, if `text` is none of them.
template <class Enum>
Enum parse_name(std::string_view what, std::span<const std::string_view> names,
                std::string_view text) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == text) return static_cast<Enum>(i);
  }
  throw Error(unknown_name(what, text, {names.begin(), names.end()}));
}

}  // namespace opcert
