#include <opcert/harness/judge/outcome.h>

#include <opcert/specs/names.h>

#include <array>

namespace opcert {
namespace {

constexpr auto kind_names = std::to_array<std::string_view>(
    {"crash", "hang", "stray_write", "stray_read", "input_modified", "result_aliases_input",
     "reference_mismatch", "wrong_stream", "unstable", "wrong_shape", "wrong_dtype",
     "unwritten_output", "wrong_value", "refused_valid", "inaccurate", "wrong_zero_sign",
     "accepted_invalid"});
constexpr auto severity_names =
    std::to_array<std::string_view>({"memory", "value", "refusal", "pedantic"});

}  // namespace

Severity severity(Kind kind) {
  if (kind <= Kind::result_aliases_input) return Severity::memory;
  if (kind <= Kind::wrong_value) return Severity::value;
  return kind == Kind::refused_valid ? Severity::refusal : Severity::pedantic;
}

std::string_view name(Kind kind) { return name_in(kind_names, kind); }
std::string_view name(Severity severity) { return name_in(severity_names, severity); }
Kind parse_kind(std::string_view text) { return parse_name<Kind>("kind", kind_names, text); }
Severity parse_severity(std::string_view text) {
  return parse_name<Severity>("severity", severity_names, text);
}

}  // namespace opcert
