#include <opcert/harness/policy/toml_file.h>

#include <opcert/specs/files/read_file.h>
#include <opcert/specs/strfmt.h>

#include <sstream>

#define TOML_HEADER_ONLY 1
// toml++ 3.3 asserts on some malformed keys, such as [.a], just before it would report them.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

namespace opcert {
namespace {

constexpr std::int64_t most_toml_bytes = 1 << 20;
constexpr int most_dots_in_line = 1000;

// toml++ limits the nesting of brackets, but follows a dotted key until the stack runs out.
void check_dots(std::string_view text, const std::string& file_name) {
  int line = 1;
  int dots = 0;
  for (const char c : text) {
    if (c == '\n') {
      ++line;
      dots = 0;
    } else if (c == '.' && ++dots > most_dots_in_line) {
      throw Error(strfmt("{}:{}: more than {} dots in a line", file_name, line, most_dots_in_line));
    }
  }
}

TomlValue convert(const toml::node& node, std::string_view key, const std::string& file_name) {
  using enum TomlValue::Type;
  TomlValue value{.type = date,
                  .key = std::string(key),
                  .place = strfmt("{}:{}", file_name, node.source().begin.line)};
  if (const auto* entries = node.as_table()) {
    value.type = table;
    for (const auto& [name, item] : *entries) {
      value.items.push_back(convert(item, name.str(), file_name));
    }
  } else if (const auto* items = node.as_array()) {
    value.type = array;
    for (const toml::node& item : *items) value.items.push_back(convert(item, key, file_name));
  } else if (const auto* text = node.as_string()) {
    value.type = string;
    value.text = text->get();
  } else if (const auto* flag = node.as_boolean()) {
    value.type = boolean;
    value.text = flag->get() ? "true" : "false";
  } else if (node.is_number()) {
    value.type = number;
    value.text = node.is_integer() ? std::to_string(node.as_integer()->get())
                                   : strfmt("{}", node.as_floating_point()->get());
  }
  return value;
}

std::string formatted(std::string_view text, toml::format_flags flags) {
  std::ostringstream stream;
  stream << toml::toml_formatter(toml::value<std::string>(text), flags);
  return stream.str();
}

}  // namespace

const TomlValue* TomlValue::find(std::string_view name) const {
  for (const TomlValue& item : items) {
    if (item.key == name) return &item;
  }
  return nullptr;
}

const std::string& TomlValue::string() const {
  if (type != Type::string) throw Error(strfmt("\"{}\" takes text in quotes", key));
  return text;
}

bool TomlValue::boolean() const {
  if (type != Type::boolean) throw Error(strfmt("\"{}\" takes true or false, unquoted", key));
  return text == "true";
}

std::vector<std::string> TomlValue::strings() const {
  if (type != Type::array) return {string()};
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const TomlValue& item : items) texts.push_back(item.string());
  return texts;
}

std::string read_toml_text(const std::filesystem::path& path) {
  return read_file(path, most_toml_bytes);
}

TomlValue parse_toml(std::string_view text, const std::string& file_name) {
  check_dots(text, file_name);
  try {
    return convert(toml::parse(text), "", file_name);
  } catch (const toml::parse_error& error) {
    const toml::source_position& position = error.source().begin;
    throw Error(
        strfmt("{}:{}:{}: {}", file_name, position.line, position.column, error.description()));
  }
}

void check_toml_format(const TomlValue& root) {
  const TomlValue* format = root.find("format");
  if (format == nullptr) return;
  if (format->type != TomlValue::Type::number) {
    throw Error(format->place + ": \"format\" takes a number: format = 1");
  }
  if (format->text != "1") {
    throw Error(strfmt("{}: the file has format {}, and this opcert reads format 1", format->place,
                       format->text));
  }
}

std::string toml_string(std::string_view text) {
  return formatted(text, toml::format_flags::allow_unicode_strings);
}

std::string toml_line(std::string_view text) {
  return formatted(text, toml::format_flags::allow_literal_strings);
}

}  // namespace opcert
