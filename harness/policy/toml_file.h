// A TOML file as plain data in which every value knows its line, so that errors can name it.
#pragma once

#include <opcert/specs/error.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

struct TomlValue {
  enum class Type : std::uint8_t { string, number, boolean, array, table, date };

  Type type = Type::table;
  std::string key;               // in its table, or that of its array
  std::string place;             // "known.toml:12"
  std::string text;              // of a string, a number or a boolean
  std::vector<TomlValue> items;  // of an array or a table

  const TomlValue* find(std::string_view name) const;

  // These throw Error for a value of another type.
  const std::string& string() const;
  bool boolean() const;
  std::vector<std::string> strings() const;  // one string too

  // Calls `read`, and puts this value's place in front of any Error from it.
  template <class Read>
  void at_place(Read read) const {
    try {
      read();
    } catch (const Error& error) {
      throw Error(place + ": " + error.what());
    }
  }
};

// These throw Error with the file, the line and the cause.
std::string read_toml_text(const std::filesystem::path& path);
TomlValue parse_toml(std::string_view text, const std::string& file_name);

// Throws Error if the table has a `format` other than 1.
void check_toml_format(const TomlValue& root);

// `text` as a TOML string, quotes included.
std::string toml_string(std::string_view text);
// The same in single quotes where they will do, so that double ones need no escape.
std::string toml_line(std::string_view text);

}  // namespace opcert
