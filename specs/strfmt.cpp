#define FMT_HEADER_ONLY 1
#include <fmt/format.h>

#include <opcert/specs/strfmt.h>

namespace opcert {

std::string vstrfmt(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

}  // namespace opcert
