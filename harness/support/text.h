// Small tools for showing text, above all text that backends and files supply.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// Valid UTF-8 that neither a terminal nor an XML parser acts on: control characters, marks that
// reorder text and stray bytes are written as \xNN. The second keeps newlines and tabs.
std::string printable(std::string_view text);
std::string printable_lines(std::string_view text);

// One word of a shell command, which is printable too.
std::string shell_quote(std::string_view word);

std::string grouped(std::int64_t number);                         // "12,345"
std::string counted(std::int64_t number, std::string_view noun);  // "1 case", "1,200 cases"

enum class Colour : std::uint8_t { red = 31, green = 32, yellow = 33 };
std::string painted(std::string_view text, Colour colour, bool enabled);

// Rows as lines, in columns two spaces apart. `align` has 'l' or 'r' for each column.
std::string format_table(const std::vector<std::vector<std::string>>& rows, std::string_view align);

}  // namespace opcert
