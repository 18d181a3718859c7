// Reading the values of a JsonTree, and naming their places.
#include <opcert/specs/files/json_tree.h>

#include <opcert/specs/names.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>

namespace opcert {
namespace {

constexpr auto type_names = std::to_array<std::string_view>(
    {"null", "true or false", "a number", "a string", "a list", "an object"});

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; }

std::string shortened(std::string_view text) {
  std::size_t length = 60;
  if (text.size() <= length) return std::string(text);
  while (length > 0 && continues_character(text[length])) --length;
  return std::string(text.substr(0, length)) + "...";
}

// A file's text must not be able to steer a terminal.
std::string without_controls(std::string_view text) {
  std::string plain;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    plain += byte < 0x20 || byte == 0x7f ? strfmt("\\x{:02x}", unsigned{byte}) : std::string(1, c);
  }
  return plain;
}

}  // namespace

JsonValue JsonTree::root() const { return {this, 0}; }

std::string JsonTree::path_to(std::uint32_t node) const {
  std::string path;
  for (std::uint32_t parent = 0; parent != node;) {
    std::uint32_t child = parent + 1;
    std::uint32_t previous = parent;
    std::int64_t position = 0;
    for (; nodes_[child].next <= node; child = nodes_[child].next, ++position) previous = child;
    if (nodes_[parent].type == JsonType::list) {
      path += strfmt("[{}]", position);
    } else if (position % 2 == 1) {
      path += (path.empty() ? "" : ".") + shortened(strings_[nodes_[previous].size]);
    }
    parent = child;
  }
  return path;
}

void JsonTree::fail(std::size_t offset, std::string_view path, std::string_view cause) const {
  std::int64_t line = 1;
  std::int64_t column = 1;
  for (std::size_t i = 0; i < std::min(offset, text_.size()); ++i) {
    const bool lone_return = text_[i] == '\r' && text_.substr(i + 1, 1) != "\n";
    if (text_[i] == '\n' || lone_return) {
      ++line;
      column = 1;
    } else if (!continues_character(text_[i])) {
      ++column;
    }
  }
  throw PlacedError(without_controls(
      strfmt("{}:{}:{}: {}{}{}", file_name_, line, column, path, path.empty() ? "" : ": ", cause)));
}

void JsonValue::fail(std::string_view cause) const {
  tree_->fail(node().offset, tree_->path_to(node_), cause);
}

void JsonValue::require(JsonType type) const {
  if (!is(type)) fail(strfmt("must be {}, not {}", name_in(type_names, type), describe()));
}

std::string_view JsonValue::token() const {
  if (node().type > JsonType::number) return {};
  return tree_->text_.substr(node().offset, node().size);
}

const std::string& JsonValue::string() const {
  require(JsonType::string);
  return tree_->strings_[node().size];
}

std::string JsonValue::describe() const {
  if (is(JsonType::string)) return json_string(shortened(string()));
  if (node().type > JsonType::string) return std::string(name_in(type_names, node().type));
  return shortened(token());
}

std::int64_t JsonValue::size() const {
  require(JsonType::list);
  return node().size;
}

JsonValue JsonValue::begin() const {
  require(JsonType::list);
  return {tree_, node_ + 1};
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::members() const {
  require(JsonType::object);
  std::vector<std::pair<std::string_view, JsonValue>> all;
  for (JsonValue key{tree_, node_ + 1}; key != end(); key = key.end().end()) {
    all.emplace_back(key.string(), key.end());
  }
  return all;
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  require(JsonType::object);
  for (JsonValue given{tree_, node_ + 1}; given != end(); given = given.end().end()) {
    if (given.string() == key && !given.end().is(JsonType::null)) return given.end();
  }
  return std::nullopt;
}

JsonValue JsonValue::at(std::string_view key) const {
  const std::optional<JsonValue> value = find(key);
  if (!value) fail(strfmt("\"{}\" is missing", key));
  return *value;
}

void JsonValue::allow_only(std::span<const std::string_view> keys) const {
  require(JsonType::object);
  for (JsonValue key{tree_, node_ + 1}; key != end(); key = key.end().end()) {
    if (std::ranges::find(keys, key.string()) != keys.end()) continue;
    key.fail(unknown_name("key", key.string(), {keys.begin(), keys.end()}));
  }
}

}  // namespace opcert
