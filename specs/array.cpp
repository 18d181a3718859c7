#include <opcert/specs/array.h>

#include <opcert/specs/float_format.h>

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

// The low 64 bits of it.
std::uint64_t to_integer(DType dtype, const Scalar& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return *integer;
  if (const auto* huge = std::get_if<Huge>(&value)) return static_cast<std::uint64_t>(*huge);
  const double real = to_double(value);
  if (std::isnan(real)) return 0;
  if (real >= to_double(highest(dtype))) return to_integer(dtype, highest(dtype));
  if (real <= to_double(lowest(dtype))) return to_integer(dtype, lowest(dtype));
  return real < 0 ? static_cast<std::int64_t>(real) : static_cast<std::uint64_t>(real);
}

std::uint8_t to_minifloat(DType dtype, double value) {
  return FloatFormat(dtype).encode(value,
                                   has_infinity(dtype) ? Overflow::non_finite : Overflow::saturate);
}

constexpr unsigned lane_bits = 4;
constexpr unsigned lane_mask = 0xf;

double from_lane(DType dtype, unsigned bits) {
  return is_floating(dtype) ? FloatFormat(dtype).decode(bits) : static_cast<int>(bits ^ 8U) - 8;
}

std::uint8_t to_lanes(DType dtype, const Scalar& value) {
  const auto lane = [&](const Scalar& one) -> unsigned {
    return is_floating(dtype) ? to_minifloat(dtype, to_double(one))
                              : to_integer(dtype, one) & lane_mask;
  };
  const auto* pair = std::get_if<std::complex<double>>(&value);
  return lane(value) | lane(pair != nullptr ? pair->imag() : value) << lane_bits;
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
    case u16: return std::int64_t{load<std::uint16_t>(element)};
    case u32: return std::int64_t{load<std::uint32_t>(element)};
    case u64: return from_unsigned(load<std::uint64_t>(element));
    case e4m3fn:
    case e5m2:
    case e4m3fnuz:
    case e5m2fnuz:
    case e8m0: return FloatFormat(dtype_).decode(load<std::uint8_t>(element));
    case e2m1x2:
    case i4x2: {
      const unsigned lanes = load<std::uint8_t>(element);
      return std::complex(from_lane(dtype_, lanes & lane_mask),
                          from_lane(dtype_, lanes >> lane_bits));
    }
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
    case u16:
    case i16: store(element, static_cast<std::uint16_t>(to_integer(dtype_, value))); break;
    case u32:
    case i32: store(element, static_cast<std::uint32_t>(to_integer(dtype_, value))); break;
    case u64:
    case i64: store(element, to_integer(dtype_, value)); break;
    case e4m3fn:
    case e5m2:
    case e4m3fnuz:
    case e5m2fnuz:
    case e8m0: store(element, to_minifloat(dtype_, number)); break;
    case e2m1x2:
    case i4x2: store(element, to_lanes(dtype_, value)); break;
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

Array Array::unpacked() const {
  Array lanes(is_floating(dtype_) ? f32 : i8, 2 * size_);
  for (std::int64_t i = 0; i < size_; ++i) {
    const auto pair = std::get<std::complex<double>>(get(i));
    lanes.set(2 * i, pair.real());
    lanes.set(2 * i + 1, pair.imag());
  }
  return lanes;
}

bool Array::operator==(const Array& other) const {
  return dtype_ == other.dtype_ && size_ == other.size_ &&
         (size_ == 0 || std::memcmp(data(), other.data(), size_bytes()) == 0);
}

}  // namespace opcert
