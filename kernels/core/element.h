// The C++ type of each dtype, and casts between them, chosen at compile time or at run time.
#pragma once

#include <opcert/kernels/core/device.h>

#include <cstdint>
#include <type_traits>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// A stored bool: any byte but 0 is true, which C++'s bool does not allow.
struct Bool {
  std::uint8_t byte;
};

template <class T>
struct Complex {
  T re;
  T im;
};

template <class T>
inline constexpr bool is_complex_type =
    std::is_same_v<T, Complex<float>> || std::is_same_v<T, Complex<double>>;
template <class T>
inline constexpr bool is_16_bit_float =
    std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

template <class T>
struct Tag {
  using Type = T;
};

template <class T>
__device__ __forceinline__ bool is_nan(T value) {
  if constexpr (std::is_integral_v<T>) {
    return false;
  } else {
    return isnan(value);
  }
}

// PyTorch's cast. Where that is undefined, a float saturates to i64 (NaN to 0) and then wraps.
template <class To, class From>
__device__ __forceinline__ To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, Bool>) {
    return convert<To>(value.byte != 0);
  } else if constexpr (is_16_bit_float<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {convert<bool>(value)};
  } else if constexpr (is_complex_type<From> && is_complex_type<To>) {
    return {convert<decltype(To::re)>(value.re), convert<decltype(To::re)>(value.im)};
  } else if constexpr (is_complex_type<From> && std::is_same_v<To, bool>) {
    return value.re != 0 || value.im != 0;
  } else if constexpr (is_complex_type<From>) {
    return convert<To>(value.re);
  } else if constexpr (is_complex_type<To>) {
    return {convert<decltype(To::re)>(value), 0};
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (is_16_bit_float<To> && std::is_integral_v<From>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    constexpr auto limit = static_cast<From>(0x1p63);
    if (value >= limit) return static_cast<To>(INT64_MAX);
    if (value < -limit) return static_cast<To>(INT64_MIN);
    return static_cast<To>(value >= -limit ? static_cast<std::int64_t>(value) : 0);
  } else {
    return static_cast<To>(value);
  }
}

// Calls visit(Tag<T>{}) with the stored type of one of all_dtypes, in device code.
template <class Visit>
__device__ __forceinline__ auto visit_dtype(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::boolean: return visit(Tag<Bool>{});
    case DType::u8: return visit(Tag<std::uint8_t>{});
    case DType::i8: return visit(Tag<std::int8_t>{});
    case DType::i16: return visit(Tag<std::int16_t>{});
    case DType::i32: return visit(Tag<std::int32_t>{});
    case DType::i64: return visit(Tag<std::int64_t>{});
    case DType::f16: return visit(Tag<__half>{});
    case DType::bf16: return visit(Tag<__nv_bfloat16>{});
    case DType::f32: return visit(Tag<float>{});
    case DType::f64: return visit(Tag<double>{});
    case DType::c64: return visit(Tag<Complex<float>>{});
    default: break;
  }
  return visit(Tag<Complex<double>>{});
}

// Element `index` of an array of `dtype`, cast to T.
template <class T>
OPCERT_OUT_OF_LINE T load_as(const void* data, std::int64_t index, DType dtype) {
  return visit_dtype(dtype, [&](auto tag) {
    return convert<T>(static_cast<const typename decltype(tag)::Type*>(data)[index]);
  });
}

template <class T>
OPCERT_OUT_OF_LINE void store_as(void* data, std::int64_t index, DType dtype, T value) {
  visit_dtype(dtype, [&](auto tag) {
    using Stored = typename decltype(tag)::Type;
    static_cast<Stored*>(data)[index] = convert<Stored>(value);
  });
}

// What is left of `value` after it has been stored as `dtype`.
template <class T>
OPCERT_OUT_OF_LINE T narrowed(T value, DType dtype) {
  return visit_dtype(
      dtype, [&](auto tag) { return convert<T>(convert<typename decltype(tag)::Type>(value)); });
}

// `size` bytes that move without being looked at.
struct alignas(16) Bits128 {
  std::uint64_t low;
  std::uint64_t high;
};
template <int size>
using Bits = std::conditional_t<
    size == 1, std::uint8_t,
    std::conditional_t<size == 2, std::uint16_t,
                       std::conditional_t<size == 4, std::uint32_t,
                                          std::conditional_t<size == 8, std::uint64_t, Bits128>>>>;

// Calls visit(Tag<Bits<size>>{}), in host code.
template <class Visit>
void visit_size(int size, Visit visit) {
  switch (size) {
    case 1: return visit(Tag<Bits<1>>{});
    case 2: return visit(Tag<Bits<2>>{});
    case 4: return visit(Tag<Bits<4>>{});
    case 8: return visit(Tag<Bits<8>>{});
    default: return visit(Tag<Bits<16>>{});
  }
}
template <class Visit>
void visit_size(DType dtype, Visit visit) {
  visit_size(size_of(dtype), visit);
}

// The dtypes that are computed in f32, and have kernels of their own.
inline bool is_fast_float(DType dtype) { return dtype == f32 || dtype == f16 || dtype == bf16; }

// Calls visit(Tag<T>{}) with the stored type of one of those, in host code.
template <class Visit>
void visit_fast_float(DType dtype, Visit visit) {
  if (dtype == f32) return visit(Tag<float>{});
  dtype == f16 ? visit(Tag<__half>{}) : visit(Tag<__nv_bfloat16>{});
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
