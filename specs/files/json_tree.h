// Parsed JSON that keeps each value's place and each number's digits, for readers that must say
// where a file is wrong and must not round. Internal to specs.
#pragma once

#include <opcert/specs/error.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

enum class JsonType : std::uint8_t { null, boolean, number, string, list, object };

// An Error whose message already has its place.
class PlacedError : public Error {
 public:
  using Error::Error;
};

class JsonValue;

class JsonTree {
 public:
  // Takes UTF-8 with or without a BOM; and NaN, Infinity and -Infinity as numbers. Throws
  // PlacedError for broken JSON, a duplicate key or deeper nesting. The texts must outlive the
  // tree.
  JsonTree(std::string_view text, std::string_view file_name, int most_nesting);
  JsonValue root() const;

 private:
  friend class JsonValue;
  class Builder;

  // Nodes lie in the order of the text. An object's children are its keys and values in turn.
  struct Node {
    std::uint32_t offset = 0;
    std::uint32_t next = 0;  // the first node that is not inside this one
    std::uint32_t size = 0;  // children of a list or object; index of a string; else characters
    JsonType type = JsonType::null;
  };

  std::string path_to(std::uint32_t node) const;
  [[noreturn]] void fail(std::size_t offset, std::string_view path, std::string_view cause) const;

  std::string_view text_;
  std::string_view file_name_;
  std::vector<Node> nodes_;
  std::vector<std::string> strings_;
};

// A member that wants a value of another type fails as `fail` does.
class JsonValue {
 public:
  JsonValue(const JsonTree* tree, std::uint32_t node) : tree_(tree), node_(node) {}

  bool is(JsonType type) const { return node().type == type; }
  void require(JsonType type) const;
  std::string_view token() const;  // a number, boolean or null, as it is written
  const std::string& string() const;
  std::string describe() const;  // for messages: `3.5`, `"abc"`, `a list`

  // A list, as a range of its items.
  std::int64_t size() const;
  JsonValue begin() const;
  JsonValue end() const { return {tree_, node().next}; }
  JsonValue operator*() const { return *this; }
  JsonValue& operator++() { return *this = end(); }
  bool operator==(const JsonValue&) const = default;

  // An object. A member that is null counts as left out, except in `members`.
  std::vector<std::pair<std::string_view, JsonValue>> members() const;
  std::optional<JsonValue> find(std::string_view key) const;
  JsonValue at(std::string_view key) const;
  void allow_only(std::span<const std::string_view> keys) const;
  void allow_only(std::initializer_list<std::string_view> keys) const {
    allow_only(std::span(keys));
  }

  // Throws PlacedError: `file:line:column: cases[0].op: cause`.
  [[noreturn]] void fail(std::string_view cause) const;

  // Gives this place to an Error that `work` throws.
  template <class Work>
  auto blame(const Work& work) const {
    try {
      return work();
    } catch (const PlacedError&) {
      throw;
    } catch (const Error& error) {
      fail(error.what());
    }
  }

 private:
  const JsonTree::Node& node() const { return tree_->nodes_[node_]; }

  const JsonTree* tree_;
  std::uint32_t node_;
};

// `text` as a JSON string.
std::string json_string(std::string_view text);

}  // namespace opcert
