#include <opcert/harness/policy/toml_file.h>

#include <opcert/specs/strfmt.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>

#define TOML_HEADER_ONLY 1
// toml++ 3.3 asserts on some malformed keys, such as [.a], just before it would report them.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

namespace opcert {
namespace {

constexpr std::size_t most_toml_bytes = 1 << 20;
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
  std::ifstream file(path, std::ios::binary);
  std::string text(most_toml_bytes + 1, '\0');
  if (file) file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    throw Error(strfmt("{}: cannot read it: {}", path.string(), std::strerror(errno)));
  }
  text.resize(file.gcount());
  if (text.size() > most_toml_bytes)
    throw Error(path.string() + ": larger than the limit of 1 MiB");
  return text;
}

TomlValue parse_toml(std::string_view text, const std::string& file_name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Error(file_name + ": this is UTF-16, and TOML has to be saved as UTF-8");
  }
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
  std::ostringstream stream;
  stream << toml::toml_formatter(toml::value<std::string>(text),
                                 toml::format_flags::allow_unicode_strings);
  return stream.str();
}

}  // namespace opcert
