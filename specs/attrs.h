// The arguments of a call that are not tensors, by PyTorch's keyword names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace opcert {

using Integers = std::vector<std::int64_t>;

// std::monostate is Python's None. A dtype is text: its short name.
using Attr = std::variant<std::monostate, bool, std::int64_t, double, std::string, Integers>;

// As Python writes it: None, True, 3, 0.5, 'tanh', [0, 1].
std::string to_string(const Attr& value);

class Attrs {
 public:
  using Entry = std::pair<std::string, Attr>;

  Attrs() = default;
  Attrs(std::initializer_list<Entry> entries) : entries_(entries) {}

  void set(std::string_view name, Attr value);
  void erase(std::string_view name);
  const Attr* find(std::string_view name) const;
  bool has(std::string_view name) const;  // present, and not None

  // These throw Error if the attribute is missing or of another type.
  bool flag(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  double number(std::string_view name) const;  // a bool or an integer too
  const std::string& text(std::string_view name) const;
  Integers integers(std::string_view name) const;  // one integer too; empty for None

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }
  bool empty() const { return entries_.empty(); }

 private:
  std::vector<Entry> entries_;
};

}  // namespace opcert
