// Values as bytes, bit for bit, between two processes of one build. A struct is written member by
// member without being listed here, so a member that is added to Case cannot be left behind.
#pragma once

#include <opcert/specs/array.h>
#include <opcert/specs/attrs.h>
#include <opcert/specs/dims.h>

#include <complex>
#include <cstring>
#include <map>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

namespace opcert::wire {

// The bytes are no message: the sender's memory was damaged, or something else wrote to the socket.
struct Garbled : std::runtime_error {
  Garbled() : std::runtime_error("a garbled message") {}
};

struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor): stands in for a member of any type
};

template <class T, class... Members>
consteval int member_count() {
  if constexpr (requires { T{Members{}..., AnyMember{}}; }) {
    return member_count<T, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

// Calls visit(members...) on a struct.
template <class T, class Visit>
void fields(T& value, Visit& visit) {
  constexpr int count = member_count<std::remove_const_t<T>>();
  static_assert(count <= 14 || count == 22, "add a line below");
#define OPCERT_FIELDS(n, ...)    \
  if constexpr (count == (n)) {  \
    auto& [__VA_ARGS__] = value; \
    visit(__VA_ARGS__);          \
  }
  OPCERT_FIELDS(1, a)
  OPCERT_FIELDS(2, a, b)
  OPCERT_FIELDS(3, a, b, c)
  OPCERT_FIELDS(4, a, b, c, d)
  OPCERT_FIELDS(5, a, b, c, d, e)
  OPCERT_FIELDS(6, a, b, c, d, e, f)
  OPCERT_FIELDS(7, a, b, c, d, e, f, g)
  OPCERT_FIELDS(8, a, b, c, d, e, f, g, h)
  OPCERT_FIELDS(9, a, b, c, d, e, f, g, h, i)
  OPCERT_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  OPCERT_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  OPCERT_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  OPCERT_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  OPCERT_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  OPCERT_FIELDS(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
#undef OPCERT_FIELDS
}

template <class T, template <class...> class Template>
inline constexpr bool is_a = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_enum_v<T> || is_a<T, std::complex> ||
                std::is_same_v<T, DTypeSet>;

class Writer {
 public:
  template <class... T>
  void operator()(const T&... values) {
    (write(values), ...);
  }
  std::string take() { return std::move(bytes_); }

 private:
  void raw(const void* source, std::size_t size) {
    if (size > 0) bytes_.append(static_cast<const char*>(source), size);
  }
  void write(const std::string& text) {
    write(text.size());
    raw(text.data(), text.size());
  }
  void write(const Array& array) {
    (*this)(array.dtype(), array.size());
    raw(array.data(), array.size_bytes());
  }
  template <class T>
  void write(const T& value) {
    if constexpr (Plain<T>) {
      raw(&value, sizeof(T));
    } else if constexpr (is_a<T, std::optional>) {
      write(value.has_value());
      if (value) write(*value);
    } else if constexpr (is_a<T, std::variant>) {
      write(static_cast<std::uint8_t>(value.index()));
      std::visit(*this, value);
    } else if constexpr (is_a<T, std::pair>) {
      (*this)(value.first, value.second);
    } else if constexpr (std::ranges::range<T>) {
      write(static_cast<std::size_t>(std::ranges::distance(value)));
      for (const auto& element : value) write(element);
    } else {
      fields(value, *this);
    }
  }

  std::string bytes_;
};

// Fills default-constructed values. Throws Garbled, before allocating more than the bytes can hold.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class... T>
  void operator()(T&... values) {
    (read(values), ...);
  }
  bool at_end() const { return rest_.empty(); }

 private:
  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }
  void raw(void* target, std::size_t size) {
    if (size > rest_.size()) throw Garbled();
    if (size > 0) std::memcpy(target, rest_.data(), size);
    rest_.remove_prefix(size);
  }
  std::size_t length() {
    const auto count = next<std::size_t>();
    if (count > rest_.size()) throw Garbled();
    return count;
  }

  void read(bool& flag) { flag = next<std::uint8_t>() != 0; }
  void read(DType& dtype) {
    const auto code = next<std::uint8_t>();
    if (code >= dtype_table.size()) throw Garbled();
    dtype = static_cast<DType>(code);
  }
  void read(std::string& text) {
    text.resize(length());
    raw(text.data(), text.size());
  }
  void read(Array& array) {
    const auto dtype = next<DType>();
    const auto size = static_cast<std::int64_t>(length());
    if (size == 0 && dtype == array.dtype()) return;
    array = Array(dtype, size);
    raw(array.data(), array.size_bytes());
  }
  void read(Dims& dims) {
    const std::size_t rank = length();
    if (rank > max_rank) throw Garbled();
    for (std::size_t dim = 0; dim < rank; ++dim) dims.push_back(next<std::int64_t>());
  }
  void read(Attrs& attrs) {
    for (auto& [key, value] : next<std::vector<Attrs::Entry>>()) attrs.set(key, std::move(value));
  }
  template <std::size_t I = 0, class Variant>
  void read_alternative(Variant& value, std::size_t index) {
    if constexpr (I == std::variant_size_v<Variant>) {
      throw Garbled();
    } else if (index == I) {
      read(value.template emplace<I>());
    } else {
      read_alternative<I + 1>(value, index);
    }
  }
  template <class T>
  void read(T& value) {
    if constexpr (Plain<T>) {
      raw(&value, sizeof(T));
    } else if constexpr (is_a<T, std::optional>) {
      if (next<bool>()) value = next<typename T::value_type>();
    } else if constexpr (is_a<T, std::variant>) {
      read_alternative(value, next<std::uint8_t>());
    } else if constexpr (is_a<T, std::pair>) {
      (*this)(value.first, value.second);
    } else if constexpr (is_a<T, std::map>) {
      for (std::size_t left = length(); left > 0; --left) read(value[next<typename T::key_type>()]);
    } else if constexpr (std::ranges::range<T>) {
      value.clear();
      for (std::size_t left = length(); left > 0; --left) {
        value.insert(value.end(), next<typename T::value_type>());
      }
    } else {
      fields(value, *this);
    }
  }

  std::string_view rest_;
};

template <class T>
std::string to_bytes(const T& value) {
  Writer writer;
  writer(value);
  return writer.take();
}

}  // namespace opcert::wire
