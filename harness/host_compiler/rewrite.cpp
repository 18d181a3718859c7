#include <opcert/harness/host_compiler/rewrite.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <vector>

namespace opcert {
namespace {

using Index = std::ptrdiff_t;
constexpr Index nowhere = -1;

bool is_word_part(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' ||
         (c & 0x80) != 0;
}
bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::size_t past(std::string_view text, std::string_view end, std::size_t from) {
  const std::size_t at = text.find(end, from);
  return at == std::string_view::npos ? text.size() : at + end.size();
}

// Of the token that `text` starts with. Punctuation is one character, but for :: and ->.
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

class Rewriter {
 public:
  explicit Rewriter(std::string_view source) : source_(source), tokens_(tokenise(source)) {}

  std::string run() {
    for (Index i = 0; i < std::ssize(tokens_); ++i) {
      if (is_triple(i, "<<<") && at(i - 1) != "operator") rewrite_launch(i);
      if (at(i) == "extern") rewrite_shared(i);
    }
    std::string result;
    std::size_t copied = 0;
    for (const auto& [index, text] : replacements_) {
      const std::size_t begin = tokens_[index].data() - source_.data();
      result.append(source_.substr(copied, begin - copied)).append(text);
      copied = begin + tokens_[index].size();
    }
    return result.append(source_.substr(copied));
  }

 private:
  std::string_view at(Index i) const { return i >= 0 && i < std::ssize(tokens_) ? tokens_[i] : ""; }

  bool is_triple(Index i, std::string_view triple) const {
    return at(i).size() == 1 && source_.substr(at(i).data() - source_.data()).starts_with(triple);
  }

  bool is_name(Index i) const {
    constexpr auto keywords = std::to_array<std::string_view>(
        {"else", "do", "return", "if", "for", "while", "switch", "constexpr"});
    return !at(i).empty() && is_word_part(at(i)[0]) && std::ranges::count(keywords, at(i)) == 0;
  }

  // The bracket that the one at `i` closes.
  Index opening(Index i) const {
    const std::string_view close = at(i);
    const std::string_view open = close == ")" ? "(" : close == "]" ? "[" : "<";
    for (--i; i >= 0 && at(i) != ";"; --i) {
      if (at(i) == open) return i;
      if (at(i) == close || at(i) == ")") i = opening(i);
    }
    return nowhere;
  }

  // The first token of the expression that names the kernel, given its last.
  Index kernel_start(Index last) const {
    if (at(last) == ">" || at(last) == "]" || at(last) == ")") {
      const Index open = opening(last);
      if (open == nowhere) return nowhere;
      const bool stands_alone = at(last) == ")" && !is_name(open - 1) && at(open - 1) != ">";
      return stands_alone ? open : kernel_start(open - 1);
    }
    if (!is_name(last)) return nowhere;
    const Index link = at(last - 1) == "template" ? last - 2 : last - 1;
    if (at(link) == "." || at(link) == "->") return kernel_start(link - 1);
    if (at(link) != "::") return last;
    return is_name(link - 1) || at(link - 1) == ">" ? kernel_start(link - 1) : link;
  }

  Index closing_triple(Index i) const {
    for (int depth = 0; i < std::ssize(tokens_) && at(i) != ";"; ++i) {
      depth += at(i) == "(" ? 1 : at(i) == ")" ? -1 : 0;
      if (depth == 0 && is_triple(i, ">>>") && at(i + 3) == "(") return i;
    }
    return nowhere;
  }

  // k<<<shape>>>(arguments) becomes launch_syntax(address of k, call of k, shape)(arguments).
  void rewrite_launch(Index open) {
    const Index start = kernel_start(open - 1);
    const Index close = closing_triple(open + 3);
    if (start == nowhere || close == nowhere) return;
    std::string kernel;
    for (Index i = start; i < open; ++i) {
      const bool adjacent = i > start && at(i - 1).data() + at(i - 1).size() == at(i).data();
      kernel.append(adjacent ? "" : " ").append(at(i));
      replacements_[i] = "";
    }
    replacements_[open] =
        " ::opcert::host::launch_syntax([&](auto opcert_tag) -> "
        "decltype(::opcert::host::kernel_address(opcert_tag," +
        kernel + ")) { return" + kernel + "; }, [&](auto&... opcert_arguments) {" + kernel +
        "(opcert_arguments...); }, ";
    replacements_[close] = ")";
    for (const Index i : {open + 1, open + 2, close + 1, close + 2}) replacements_[i] = "";
  }

  // __shared__ has become `static thread_local`, which C++ does not allow beside `extern`.
  void rewrite_shared(Index keyword) {
    bool shared = at(keyword - 1) == "thread_local" && at(keyword - 2) == "static";
    for (Index i = keyword; i < std::ssize(tokens_) && at(i) != ";" && at(i) != "{"; ++i) {
      shared = shared || (at(i) == "static" && at(i + 1) == "thread_local");
      if (!shared || at(i + 1) != "[" || at(i + 2) != "]") continue;
      Index end = i;
      while (end < std::ssize(tokens_) && at(end) != ";") ++end;
      if (at(end) != ";") return;
      replacements_[keyword] = "";
      replacements_[i] = "* const " + std::string(at(i));
      replacements_[i + 1] = replacements_[i + 2] = "";
      replacements_[end] = " = ::opcert::host::ExternShared{};";
      return;
    }
  }

  std::string_view source_;
  std::vector<std::string_view> tokens_;
  std::map<Index, std::string> replacements_;
};

}  // namespace

std::string rewrite_cuda_syntax(std::string_view source) { return Rewriter(source).run(); }

}  // namespace opcert
