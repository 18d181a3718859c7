#include <opcert/specs/array.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace opcert {
namespace {

template <class T>
T load(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
void store(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

std::int64_t to_integer(DType dtype, const Scalar& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return *integer;
  const double real = to_double(value);
  if (std::isnan(real)) return 0;
  const auto high = std::get<std::int64_t>(highest(dtype));
  const auto low = std::get<std::int64_t>(lowest(dtype));
  if (real >= static_cast<double>(high)) return high;
  return real <= static_cast<double>(low) ? low : static_cast<std::int64_t>(real);
}

}  // namespace

Array::Array(DType dtype, std::int64_t size) : size_(size), dtype_(dtype) {
  if (size == 0) return;
  // Blocks keep the elements aligned for every dtype, in one allocation with the count of owners.
  struct alignas(16) Block {
    std::array<std::byte, 16> bytes;
  };
  const std::size_t blocks = (size_bytes() + sizeof(Block) - 1) / sizeof(Block);
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  const auto owner = std::make_shared_for_overwrite<Block[]>(blocks);
  data_ = {owner, reinterpret_cast<std::byte*>(owner.get())};
}

Array Array::of(DType dtype, std::span<const Scalar> values) {
  Array array(dtype, std::ssize(values));
  for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, values[i]);
  return array;
}

Array Array::of(DType dtype, std::initializer_list<double> values) {
  Array array(dtype, std::ssize(values));
  for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, values.begin()[i]);
  return array;
}

Scalar Array::get(std::int64_t index) const {
  const std::byte* element = at(index);
  switch (dtype_) {
    case boolean: return load<std::uint8_t>(element) != 0;
    case u8: return std::int64_t{load<std::uint8_t>(element)};
    case i8: return std::int64_t{load<std::int8_t>(element)};
    case i16: return std::int64_t{load<std::int16_t>(element)};
    case i32: return std::int64_t{load<std::int32_t>(element)};
    case i64: return load<std::int64_t>(element);
    case f16:
    case bf16: return decode_16(dtype_, load<std::uint16_t>(element));
    case f32: return double{load<float>(element)};
    case f64: return load<double>(element);
    case c64: return std::complex<double>(load<float>(element), load<float>(element + 4));
    case c128: break;
  }
  return std::complex<double>(load<double>(element), load<double>(element + 8));
}

void Array::set(std::int64_t index, const Scalar& value) {
  std::byte* element = at(index);
  const auto* complex = std::get_if<std::complex<double>>(&value);
  const double imaginary = complex != nullptr ? complex->imag() : 0;
  const auto* real = std::get_if<double>(&value);
  const double number = real != nullptr ? *real : to_double(value);
  switch (dtype_) {
    case boolean: store<std::uint8_t>(element, number != 0 || imaginary != 0 ? 1 : 0); break;
    case u8:
    case i8: store(element, static_cast<std::uint8_t>(to_integer(dtype_, value))); break;
    case i16: store(element, static_cast<std::uint16_t>(to_integer(dtype_, value))); break;
    case i32: store(element, static_cast<std::uint32_t>(to_integer(dtype_, value))); break;
    case i64: store(element, to_integer(dtype_, value)); break;
    case f16:
    case bf16: store(element, encode_16(dtype_, number)); break;
    case f32: store(element, static_cast<float>(number)); break;
    case f64: store(element, number); break;
    case c64: store(element, std::complex<float>(std::complex<double>(number, imaginary))); break;
    case c128: store(element, std::complex<double>(number, imaginary)); break;
  }
}

Array Array::slice(std::int64_t begin, std::int64_t count) const {
  Array part;
  part.dtype_ = dtype_;
  part.size_ = count;
  if (count > 0) part.data_ = {data_, data_.get() + begin * size_of(dtype_)};
  return part;
}

Array Array::clone() const {
  Array copy(dtype_, size_);
  std::copy_n(data(), size_bytes(), copy.data());
  return copy;
}

Array Array::converted(DType dtype) const {
  if (dtype == dtype_) return *this;
  Array result(dtype, size_);
  for (std::int64_t i = 0; i < size_; ++i) result.set(i, get(i));
  return result;
}

bool Array::operator==(const Array& other) const {
  return dtype_ == other.dtype_ && size_ == other.size_ &&
         (size_ == 0 || std::memcmp(data(), other.data(), size_bytes()) == 0);
}

}  // namespace opcert
