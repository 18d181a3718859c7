#include <opcert/reference/arrays/numbers.h>

#include <opcert/specs/error.h>
#include <opcert/specs/float_format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>

namespace opcert {
namespace {

// The loops below have no branches, so that the compiler can vectorise them; and are compiled for
// wider vectors too, where the program can choose as it starts. Every choice gives the same bits.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_ADDRESS__)
#define OPCERT_WIDE __attribute__((target_clones("avx2", "default")))
#else
#define OPCERT_WIDE
#endif

std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
float float_of(std::uint32_t bits) { return std::bit_cast<float>(bits); }
std::uint32_t pick(bool first, std::uint32_t a, std::uint32_t b) {
  const std::uint32_t mask = 0U - static_cast<std::uint32_t>(first);
  return (a & mask) | (b & ~mask);
}

// From double through float would round twice. Rounding to odd on the way keeps a trace of what was
// cut off, so the second rounding alone decides.
inline std::uint32_t rounded_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto away = static_cast<std::uint32_t>(std::abs(nearest) > std::abs(value));
  const auto short_of = static_cast<std::uint32_t>(std::abs(nearest) < std::abs(value));
  return (bits_of(nearest) - away) | away | short_of;
}

constexpr std::uint32_t f32_infinity = 0x7f800000;

OPCERT_WIDE void store_f16(const double* values, std::uint16_t* halves, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint32_t bits = rounded_to_odd(values[i]);
    const std::uint32_t size = bits & 0x7fffffffU;
    // One half has steps of 2^-24, as the subnormals of f16 do.
    const std::uint32_t subnormal = bits_of(float_of(size) + 0.5F) - bits_of(0.5F);
    const std::uint32_t normal = (size - (112U << 23U) + 0xfffU + (size >> 13U & 1U)) >> 13U;
    const std::uint32_t finite = pick(size < 113U << 23U, subnormal, std::min(normal, 0x7c00U));
    halves[i] = (bits >> 16U & 0x8000U) | pick(size > f32_infinity, 0x7e00, finite);
  }
}

OPCERT_WIDE void store_bf16(const double* values, std::uint16_t* halves, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint32_t bits = rounded_to_odd(values[i]);
    const std::uint32_t rounded = (bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U;
    halves[i] =
        pick((bits & 0x7fffffffU) > f32_infinity, (bits >> 16U & 0x8000U) | 0x7fc0U, rounded);
  }
}

OPCERT_WIDE void load_f16(const std::uint16_t* halves, double* values, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint32_t size = halves[i] & 0x7fffU;
    const std::uint32_t subnormal = bits_of(static_cast<float>(static_cast<int>(size)) * 0x1p-24F);
    const std::uint32_t other = (size << 13U) + pick(size >= 0x7c00, 224U << 23U, 112U << 23U);
    values[i] = float_of((halves[i] & 0x8000U) << 16U | pick(size < 0x400, subnormal, other));
  }
}

OPCERT_WIDE void load_bf16(const std::uint16_t* halves, double* values, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) values[i] = float_of(std::uint32_t{halves[i]} << 16U);
}

Reals load_16(const Array& array) {
  Reals values(array.size());
  (array.dtype() == f16 ? load_f16 : load_bf16)(array.as<std::uint16_t>().data(), values.data(),
                                                values.size());
  return values;
}

Reals load_8(const Array& array) {
  static const auto tables = [] {
    std::map<DType, std::array<double, 256>> all;
    for (const DType dtype : (fp8_dtypes | DTypeSet{e8m0}).list()) {
      for (int bits = 0; bits < 256; ++bits) all[dtype].at(bits) = FloatFormat(dtype).decode(bits);
    }
    return all;
  }();
  const std::array<double, 256>& table = tables.at(array.dtype());
  return map_as<std::uint8_t>(array).unaryExpr([&](std::uint8_t bits) { return table[bits]; });
}

template <class T>
void store(Array& array, const Wholes& values) {
  writable_map_as<T>(array) = values.cast<T>();
}

[[noreturn]] void refuse(DType dtype, const char* wanted) {
  throw Error("a reference took " + std::string(name(dtype)) + " for " + wanted + " type");
}

}  // namespace

Wholes to_wholes(const Array& array) {
  switch (array.dtype()) {
    case boolean: return (map_as<std::uint8_t>(array) != 0).cast<std::int64_t>();
    case u8: return map_as<std::uint8_t>(array).cast<std::int64_t>();
    case i8: return map_as<std::int8_t>(array).cast<std::int64_t>();
    case i16: return map_as<std::int16_t>(array).cast<std::int64_t>();
    case i32: return map_as<std::int32_t>(array).cast<std::int64_t>();
    case u16: return map_as<std::uint16_t>(array).cast<std::int64_t>();
    case u32: return map_as<std::uint32_t>(array).cast<std::int64_t>();
    case u64:
    case i64: return map_as<std::int64_t>(array);
    default: refuse(array.dtype(), "an integer");
  }
}

Array from_wholes(DType dtype, const Wholes& values) {
  Array array(dtype, values.size());
  switch (dtype) {
    case boolean: writable_map_as<std::uint8_t>(array) = (values != 0).cast<std::uint8_t>(); break;
    case u8: store<std::uint8_t>(array, values); break;
    case i8: store<std::int8_t>(array, values); break;
    case u16:
    case i16: store<std::int16_t>(array, values); break;
    case u32:
    case i32: store<std::int32_t>(array, values); break;
    case u64:
    case i64: store<std::int64_t>(array, values); break;
    default: refuse(dtype, "an integer");
  }
  return array;
}

Reals to_reals(const Array& array) {
  if (is_packed(array.dtype())) return to_reals(array.unpacked());
  if (is_minifloat(array.dtype())) return load_8(array);
  switch (part_of(array.dtype())) {
    case f16:
    case bf16: return load_16(array);
    case f32: return map_as<float>(array).cast<double>();
    case f64: return map_as<double>(array);
    case u64: return map_as<std::uint64_t>(array).cast<double>();
    default: return to_wholes(array).cast<double>();
  }
}

Array from_reals(DType dtype, const Reals& values) {
  Array array(dtype, values.size() / (is_complex(dtype) || is_packed(dtype) ? 2 : 1));
  if (is_minifloat(dtype)) {
    for (std::int64_t i = 0; i < array.size(); ++i) {
      array.set(
          i, is_packed(dtype) ? Scalar(std::complex(values[2 * i], values[2 * i + 1])) : values[i]);
    }
    return array;
  }
  switch (part_of(dtype)) {
    case f16: store_f16(values.data(), array.as<std::uint16_t>().data(), values.size()); break;
    case bf16: store_bf16(values.data(), array.as<std::uint16_t>().data(), values.size()); break;
    case f32: writable_map_as<float>(array) = values.cast<float>(); break;
    case f64: writable_map_as<double>(array) = values; break;
    default: refuse(dtype, "a floating");
  }
  return array;
}

Reals rounded_to(DType dtype, const Reals& values) {
  return dtype == f64 ? values : to_reals(from_reals(dtype, values));
}

Reals flushed(DType dtype, const Reals& values) {
  const double least_normal = std::ldexp(1.0, min_exponent(dtype));
  return (values.abs() < least_normal).select(values * 0.0, values);
}

}  // namespace opcert
