#include <opcert/harness/support/text.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <bit>

namespace opcert {
namespace {

bool is_harmless(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) {
    return code >= first && code <= last;
  };
  const bool control = code < 0x20 || within(0x7f, 0x9f);
  const bool reorders = within(0x2028, 0x202e) || within(0x2066, 0x2069);
  const bool no_character = within(0xd800, 0xdfff) || within(0xfffe, 0xffff) || code > 0x10ffff;
  return !control && !reorders && !no_character;
}

// The bytes in the first character of `text`, or 0 if that is malformed or not harmless.
std::size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return is_harmless(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte >> 6 != 2) return 0;
    code = code << 6 | (byte & 0x3fU);
  }
  constexpr std::array<char32_t, 5> least_of_length{0, 0, 0x80, 0x800, 0x10000};
  return code >= least_of_length[length] && is_harmless(code) ? length : 0;
}

std::string escaped(std::string_view text, std::string_view kept) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length =
        kept.find(text[0]) != std::string_view::npos ? 1 : harmless_length(text);
    if (length == 0) result += strfmt("\\x{:02x}", static_cast<unsigned char>(text[0]));
    result += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return escaped(text, ""); }
std::string printable_lines(std::string_view text) { return escaped(text, "\n\t"); }

std::string shell_quote(std::string_view word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) {
    return std::string(word);
  }
  // Only $'...' can spell a control character without holding it.
  const bool spelled = printable(word) != word;
  std::string inner;
  for (const char c : word) {
    if (c == '\'') {
      inner += spelled ? "\\'" : "'\\''";
    } else {
      inner.append(c == '\\' && spelled ? 2 : 1, c);
    }
  }
  return spelled ? "$'" + printable(inner) + "'" : "'" + inner + "'";
}

std::string grouped(std::int64_t number) {
  std::string digits = std::to_string(number);
  const std::int64_t first = number < 0 ? 1 : 0;
  for (std::int64_t at = std::ssize(digits) - 3; at > first; at -= 3) digits.insert(at, ",");
  return digits;
}

std::string counted(std::int64_t number, std::string_view noun) {
  return strfmt("{} {}{}", grouped(number), noun, number == 1 ? "" : "s");
}

std::string painted(std::string_view text, Colour colour, bool enabled) {
  if (!enabled) return std::string(text);
  return strfmt("\x1b[1;{}m{}\x1b[0m", static_cast<int>(colour), text);
}

std::string format_table(const std::vector<std::vector<std::string>>& rows,
                         std::string_view align) {
  std::vector<std::size_t> widths(align.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      line += (align[i] == 'r' ? gap + row[i] : row[i] + gap) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace opcert
