// fmt::format with its implementation compiled once, instead of in every file that formats.
// Internal: public headers do not include it. Arguments are numbers, characters and strings.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

namespace opcert {

std::string vstrfmt(fmt::string_view pattern, fmt::format_args arguments);

template <class... Arguments>
std::string strfmt(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  return vstrfmt(pattern, fmt::make_format_args(arguments...));
}

std::string join(const std::vector<std::string>& parts, std::string_view separator);

}  // namespace opcert
