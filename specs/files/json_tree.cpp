// nlohmann/json checks the syntax and decodes strings; a cursor follows it through the text to note
// where each value stands.
#include <opcert/specs/files/json_tree.h>

#include <opcert/specs/strfmt.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>

namespace opcert {
namespace {

using Json = nlohmann::json;

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }
bool is_separator(char c) { return is_space(c) || c == ',' || c == ':'; }
bool is_word(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '.' ||
         c == '+' || c == '-';
}

std::size_t word_end(std::string_view text, std::size_t at) {
  while (at < text.size() && is_word(text[at])) ++at;
  return at;
}

std::size_t string_end(std::string_view text, std::size_t quote) {
  std::size_t at = quote + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return at + 1;
}

// The text with a number of the same length in place of each NaN and Infinity, which Python writes
// and JSON lacks. Tokens are read from the original.
std::string as_strict_json(std::string_view text) {
  std::string strict(text);
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = text[at] == '"' ? string_end(text, at) : word_end(text, at);
    const std::string_view word = text.substr(at, end - at);
    if (word == "NaN" || word == "Infinity" || word == "-Infinity") {
      std::fill_n(&strict[at], word.size(), '1');
    }
    at = std::max(end, at + 1);
  }
  return strict;
}

// The usual slips of JSON written by hand or printed by Python. `at` is where the bad token starts.
std::string_view likely_cause(std::string_view text, std::size_t at, bool after_comma) {
  const std::string_view rest = text.substr(at);
  const auto starts = [&](std::initializer_list<std::string_view> starts_of) {
    return std::ranges::any_of(starts_of, [&](auto start) { return rest.starts_with(start); });
  };
  if (rest.empty()) return "the file ends too soon";
  if (after_comma && starts({"]", "}"})) return "a comma must be followed by a value";
  if (starts({"//", "/*", "#"})) return "comments are not allowed";
  if (starts({"```"})) return "remove the Markdown fence";
  if (starts({"'", "\u201c", "\u201d", "\u2018"})) return "strings take plain double quotes";
  if (starts({"True", "False", "None"})) return "write true, false and null";
  if (starts({"nan", "inf", "-inf"})) return R"(write "nan", "inf" and "-inf" in quotes)";
  if (starts({"\u00a0"})) return "this is a no-break space";
  return {};
}

}  // namespace

// The members are those of nlohmann's SAX interface.
class JsonTree::Builder {
 public:
  Builder(JsonTree& tree, int most_nesting) : tree_(tree), most_nesting_(most_nesting) {}

  bool null() { return word(JsonType::null); }
  bool boolean(bool /*value*/) { return word(JsonType::boolean); }
  bool number_integer(std::int64_t /*value*/) { return word(JsonType::number); }
  bool number_unsigned(std::uint64_t /*value*/) { return word(JsonType::number); }
  bool number_float(double /*value*/, const std::string& /*text*/) {
    return word(JsonType::number);
  }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool key(std::string& value) { return string(value); }
  bool start_array(std::size_t /*size*/) { return open(JsonType::list); }
  bool start_object(std::size_t /*size*/) { return open(JsonType::object); }
  bool end_array() { return close(); }

  bool string(std::string& value) {
    add(JsonType::string).size = static_cast<std::uint32_t>(tree_.strings_.size());
    tree_.strings_.push_back(value);
    cursor_ = string_end(tree_.text_, cursor_);
    return true;
  }

  bool end_object() {
    const std::vector<Node>& nodes = tree_.nodes_;
    keys_.clear();
    for (std::uint32_t key = open_.back() + 1; key < nodes.size(); key = nodes[key + 1].next) {
      keys_.emplace_back(tree_.strings_[nodes[key].size], key);
    }
    std::ranges::sort(keys_);
    const auto twice = std::ranges::adjacent_find(keys_, {}, &Key::first);
    if (twice == keys_.end()) return close();
    while (!open_.empty()) close_node();
    const JsonValue second(&tree_, std::next(twice)->second);
    second.fail(strfmt("the key {} is given twice", second.describe()));
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) {
    const std::size_t before = cursor_;
    skip_separators();
    const std::string_view skipped = tree_.text_.substr(before, cursor_ - before);
    const std::size_t at = std::min(cursor_, std::max<std::size_t>(position, 1) - 1);
    constexpr int number_overflow = 406;
    if (error.id == number_overflow) tree_.fail(at, "", "the number is too large for any dtype");
    const std::string_view slip =
        likely_cause(tree_.text_, at, skipped.find(',') != std::string_view::npos);
    if (!slip.empty()) tree_.fail(at, "", strfmt("broken JSON: {}", slip));
    // It ends in the token, which may be of any length.
    tree_.fail(at, "", strfmt("broken JSON, or not UTF-8: {:.240}", error.what()));
  }

  // nlohmann takes a zero byte for the end of its input.
  void finish() {
    skip_separators();
    if (cursor_ < tree_.text_.size()) tree_.fail(cursor_, "", "broken JSON: a zero byte");
  }

 private:
  using Key = std::pair<std::string_view, std::uint32_t>;

  void skip_separators() {
    while (cursor_ < tree_.text_.size() && is_separator(tree_.text_[cursor_])) ++cursor_;
  }

  Node& add(JsonType type) {
    skip_separators();
    if (!open_.empty()) ++tree_.nodes_[open_.back()].size;
    const auto next = static_cast<std::uint32_t>(tree_.nodes_.size() + 1);
    return tree_.nodes_.emplace_back(Node{static_cast<std::uint32_t>(cursor_), next, 0, type});
  }

  bool word(JsonType type) {
    Node& node = add(type);
    cursor_ = word_end(tree_.text_, cursor_);
    node.size = static_cast<std::uint32_t>(cursor_ - node.offset);
    return true;
  }

  bool open(JsonType type) {
    open_.push_back(add(type).next - 1);
    if (std::ssize(open_) > most_nesting_) {
      tree_.fail(cursor_, "", strfmt("the nesting is deeper than the limit of {}", most_nesting_));
    }
    ++cursor_;
    return true;
  }

  void close_node() {
    tree_.nodes_[open_.back()].next = static_cast<std::uint32_t>(tree_.nodes_.size());
    open_.pop_back();
  }

  bool close() {
    close_node();
    skip_separators();
    ++cursor_;
    return true;
  }

  JsonTree& tree_;
  int most_nesting_;
  std::size_t cursor_ = 0;  // just past the last token
  std::vector<std::uint32_t> open_;
  std::vector<Key> keys_;
};

JsonTree::JsonTree(std::string_view text, std::string_view file_name, int most_nesting)
    : text_(text), file_name_(file_name) {
  // nlohmann would skip one too, and leave the cursor behind.
  constexpr std::string_view bom = "\xef\xbb\xbf";
  while (text_.starts_with(bom)) text_.remove_prefix(bom.size());
  if (text_.size() >= std::numeric_limits<std::uint32_t>::max())
    fail(0, "", "the text is too long");

  Builder builder(*this, most_nesting);
  const std::string strict = as_strict_json(text_);
  Json::sax_parse(strict.data(), strict.data() + strict.size(), &builder);
  builder.finish();
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace opcert
