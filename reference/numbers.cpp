#include <opcert/reference/numbers.h>

#include <opcert/specs/error.h>

#include <bit>
#include <cmath>

namespace opcert {
namespace {

// Eigen's 16-bit types convert from double through float, which rounds twice. Rounding to odd on
// the way keeps a trace of what was cut off, so the second rounding alone decides.
float rounded_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const std::uint32_t toward_zero =
      std::bit_cast<std::uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | 1U);
}

template <class Half>
void store_16(Array& array, const Reals& values) {
  writable_map_as<Half>(array) =
      values.unaryExpr([](double value) { return Half(rounded_to_odd(value)); });
}

template <class Half>
Reals load_16(const Array& array) {
  return map_as<Half>(array).unaryExpr([](Half x) -> double { return static_cast<float>(x); });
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
    case i16: store<std::int16_t>(array, values); break;
    case i32: store<std::int32_t>(array, values); break;
    case i64: store<std::int64_t>(array, values); break;
    default: refuse(dtype, "an integer");
  }
  return array;
}

Reals to_reals(const Array& array) {
  switch (part_of(array.dtype())) {
    case f16: return load_16<Eigen::half>(array);
    case bf16: return load_16<Eigen::bfloat16>(array);
    case f32: return map_as<float>(array).cast<double>();
    case f64: return map_as<double>(array);
    default: return to_wholes(array).cast<double>();
  }
}

Array from_reals(DType dtype, const Reals& values) {
  Array array(dtype, values.size() / (is_complex(dtype) ? 2 : 1));
  switch (part_of(dtype)) {
    case f16: store_16<Eigen::half>(array, values); break;
    case bf16: store_16<Eigen::bfloat16>(array, values); break;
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
  const double least_normal = std::ldexp(1.0, 2 - info(dtype).max_exponent);
  return (values.abs() < least_normal).select(values * 0.0, values);
}

}  // namespace opcert
