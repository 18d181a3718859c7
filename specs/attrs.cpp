#include <opcert/specs/attrs.h>

#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

template <class T>
const T& typed(const Attrs& attrs, std::string_view name, std::string_view wanted) {
  const Attr* value = attrs.find(name);
  if (value == nullptr) throw Error(strfmt("attribute \"{}\" is missing", name));
  if (const T* held = std::get_if<T>(value)) return *held;
  throw Error(strfmt("attribute \"{}\" must be {}, not {}", name, wanted, to_string(*value)));
}

}  // namespace

std::string to_string(const Attr& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "True" : "False";
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return std::to_string(*integer);
  if (const auto* text = std::get_if<std::string>(&value)) return "'" + *text + "'";
  if (const auto* real = std::get_if<double>(&value)) {
    const std::string digits = strfmt("{}", *real);
    return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
  }
  if (const auto* list = std::get_if<Integers>(&value)) {
    std::vector<std::string> parts;
    for (const std::int64_t item : *list) parts.push_back(std::to_string(item));
    return "[" + join(parts, ", ") + "]";
  }
  return "None";
}

void Attrs::set(std::string_view name, Attr value) {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  if (entry == entries_.end()) {
    entries_.emplace_back(name, std::move(value));
  } else {
    entry->second = std::move(value);
  }
}

void Attrs::erase(std::string_view name) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
}

const Attr* Attrs::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  return entry == entries_.end() ? nullptr : &entry->second;
}

bool Attrs::has(std::string_view name) const {
  const Attr* value = find(name);
  return value != nullptr && !std::holds_alternative<std::monostate>(*value);
}

bool Attrs::flag(std::string_view name) const { return typed<bool>(*this, name, "true or false"); }

std::int64_t Attrs::integer(std::string_view name) const {
  return typed<std::int64_t>(*this, name, "an integer");
}

double Attrs::number(std::string_view name) const {
  const Attr* value = find(name);
  if (const auto* held = std::get_if<std::int64_t>(value)) return static_cast<double>(*held);
  if (const auto* held = std::get_if<bool>(value)) return *held ? 1 : 0;
  return typed<double>(*this, name, "a number");
}

const std::string& Attrs::text(std::string_view name) const {
  return typed<std::string>(*this, name, "a string");
}

Integers Attrs::integers(std::string_view name) const {
  const Attr* value = find(name);
  if (std::get_if<std::monostate>(value) != nullptr) return {};
  // A word that stands for integers, as "same" does for a padding, names none.
  if (std::get_if<std::string>(value) != nullptr) return {};
  if (const auto* held = std::get_if<std::int64_t>(value)) return {*held};
  return typed<Integers>(*this, name, "an integer or a list of integers");
}

}  // namespace opcert
