#include <opcert/harness/host_compiler/tokens.h>

#include <algorithm>
#include <cctype>

namespace opcert {
namespace {

bool is_word_part(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' ||
         (c & 0x80) != 0;
}
bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::size_t past(std::string_view text, std::string_view end, std::size_t from) {
  const std::size_t at = text.find(end, from);
  return at == std::string_view::npos ? text.size() : at + end.size();
}

// Of the token that `text` starts with.
std::size_t token_length(std::string_view text) {
  std::size_t end = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (end < text.size() && text[end] != text[0]) end += text[end] == '\\' ? 2 : 1;
    return std::min(end + 1, text.size());
  }
  if (!is_word_part(text[0])) return text.starts_with("::") || text.starts_with("->") ? 2 : 1;
  const auto goes_on = [&](char c) { return is_word_part(c) || (is_digit(text[0]) && c == '\''); };
  while (end < text.size() && goes_on(text[end])) ++end;
  if (text[end - 1] != 'R' || !text.substr(end).starts_with('"')) return end;
  const std::size_t body = past(text, "(", end);
  return past(text, ')' + std::string(text.substr(end + 1, body - end - 2)) + '"', body);
}

// Without line markers and pragmas, which may stand in the middle of a statement.
std::vector<std::string_view> tokenise(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    std::size_t length = 1;
    if (text[0] == '#') {
      length = past(text, "\n", 0);
    } else if (std::isspace(static_cast<unsigned char>(text[0])) == 0) {
      length = token_length(text);
      tokens.push_back(text.substr(0, length));
    }
    text.remove_prefix(length);
  }
  return tokens;
}

}  // namespace

Tokens::Tokens(std::string_view source) : source_(source), tokens_(tokenise(source)) {}

bool Tokens::is_word(Index i) const { return !at(i).empty() && is_word_part(at(i)[0]); }

bool Tokens::spells(Index i, std::string_view text) const {
  return !at(i).empty() && source_.substr(at(i).data() - source_.data()).starts_with(text);
}

std::string Tokens::text(Index begin, Index end) const {
  std::string text;
  for (Index i = begin; i < end; ++i) {
    const bool adjacent = i > begin && at(i - 1).data() + at(i - 1).size() == at(i).data();
    text.append(adjacent ? "" : " ").append(at(i));
  }
  return text;
}

Tokens::Index Tokens::closing(Index i) const {
  for (int depth = 0; i < size(); ++i) {
    const std::string_view token = at(i);
    if (token == "(" || token == "[" || token == "{") ++depth;
    if ((token == ")" || token == "]" || token == "}") && --depth == 0) break;
  }
  return i;
}

Tokens::Index Tokens::opening(Index i) const {
  const std::string_view close = at(i);
  const std::string_view open = close == ")" ? "(" : close == "]" ? "[" : "<";
  for (--i; i >= 0 && at(i) != ";"; --i) {
    if (at(i) == open) return i;
    if (at(i) == close || at(i) == ")") i = opening(i);
  }
  return nowhere;
}

void Tokens::remove(Index begin, Index end) {
  for (Index i = begin; i < end; ++i) replace(i, "");
}

std::string Tokens::edited() const {
  std::string result;
  std::size_t copied = 0;
  for (const auto& [index, edit] : edits_) {
    if (index >= size()) break;
    const std::size_t begin = at(index).data() - source_.data();
    result.append(source_.substr(copied, begin - copied)).append(edit.before);
    result.append(edit.text ? *edit.text : at(index)).append(edit.after);
    copied = begin + at(index).size();
  }
  return result.append(source_.substr(copied));
}

}  // namespace opcert
