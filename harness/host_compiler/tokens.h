// Preprocessed C++ as a list of tokens, with edits that keep every line where it is.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// Punctuation is one character, but for :: and ->. Line markers and pragmas are no tokens.
class Tokens {
 public:
  using Index = std::ptrdiff_t;
  static constexpr Index nowhere = -1;

  explicit Tokens(std::string_view source);

  Index size() const { return std::ssize(tokens_); }
  std::string_view at(Index i) const { return i >= 0 && i < size() ? tokens_[i] : ""; }
  bool is_word(Index i) const;
  // Whether the source goes on with `text` from this token.
  bool spells(Index i, std::string_view text) const;
  // The tokens [begin, end) on one line.
  std::string text(Index begin, Index end) const;

  // The bracket that closes the (, [ or { at `i`, or size().
  Index closing(Index i) const;
  // The bracket that the ), ] or > at `i` closes within its statement, or nowhere.
  Index opening(Index i) const;

  void replace(Index i, std::string text) { edits_[i].text = std::move(text); }
  void remove(Index begin, Index end);
  void insert_before(Index i, const std::string& text) { edits_[i].before += text; }
  void insert_after(Index i, const std::string& text) { edits_[i].after += text; }
  std::string edited() const;

 private:
  struct Edit {
    std::string before;
    std::optional<std::string> text;
    std::string after;
  };

  std::string_view source_;
  std::vector<std::string_view> tokens_;
  std::map<Index, Edit> edits_;
};

}  // namespace opcert
