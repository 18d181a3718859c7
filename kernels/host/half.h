// CUDA's __half and __nv_bfloat16, their pairs, conversions and arithmetic.
#pragma once

#include <opcert/kernels/host/float16.h>
#include <opcert/kernels/host/types.h>

#include <cstdint>
#include <type_traits>

// NOLINTBEGIN: the names and the implicit conversions are CUDA's.
namespace opcert::host::numbers {

template <class Format>
struct alignas(2) Float16Raw {
  unsigned short x;
};
template <class Format>
struct alignas(4) Float16PairRaw {
  unsigned short x, y;
};

// Comparisons go through the conversion to float. Arithmetic in float and one more rounding is
// correctly rounded, since float has over twice the digits.
template <class Format>
struct Float16 {
  Float16() = default;
  Float16(float value) : bits(Format::encode(value)) {}
  Float16(double value) : Float16(host::round_to_odd(value)) {}
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0>
  Float16(T value) : Float16(static_cast<double>(value)) {}
  constexpr Float16(Float16Raw<Format> raw) : bits(raw.x) {}
  template <class Other>
  explicit Float16(Float16<Other> other) : Float16(float{other}) {}
  template <class = void>
  Float16(const volatile Float16& other) : bits(other.bits) {}
  template <class = void>
  void operator=(Float16 other) volatile {
    bits = other.bits;
  }
  operator float() const { return Format::decode(bits); }
  operator float() const volatile { return Format::decode(bits); }
  operator Float16Raw<Format>() const { return {bits}; }

  friend Float16 operator+(Float16 a, Float16 b) { return float{a} + float{b}; }
  friend Float16 operator-(Float16 a, Float16 b) { return float{a} - float{b}; }
  friend Float16 operator*(Float16 a, Float16 b) { return float{a} * float{b}; }
  friend Float16 operator/(Float16 a, Float16 b) { return float{a} / float{b}; }
  friend Float16 operator-(Float16 a) { return -float{a}; }
  friend Float16& operator+=(Float16& a, Float16 b) { return a = a + b; }
  friend Float16& operator-=(Float16& a, Float16 b) { return a = a - b; }
  friend Float16& operator*=(Float16& a, Float16 b) { return a = a * b; }
  friend Float16& operator/=(Float16& a, Float16 b) { return a = a / b; }
  friend Float16& operator++(Float16& a) { return a += 1; }
  friend Float16& operator--(Float16& a) { return a -= 1; }

  std::uint16_t bits;
};

template <class Format>
struct alignas(4) Float16Pair {
  using Pair = Float16Pair;
  Float16Pair() = default;
  constexpr Float16Pair(Float16<Format> low, Float16<Format> high) : x(low), y(high) {}
  Float16Pair(Float16PairRaw<Format> raw) : Pair(host::bit_cast<Pair>(raw)) {}
  operator Float16PairRaw<Format>() const { return {x.bits, y.bits}; }

  friend Pair operator+(Pair a, Pair b) { return {a.x + b.x, a.y + b.y}; }
  friend Pair operator-(Pair a, Pair b) { return {a.x - b.x, a.y - b.y}; }
  friend Pair operator*(Pair a, Pair b) { return {a.x * b.x, a.y * b.y}; }
  friend Pair operator/(Pair a, Pair b) { return {a.x / b.x, a.y / b.y}; }
  friend Pair operator-(Pair a) { return {-a.x, -a.y}; }
  friend Pair& operator+=(Pair& a, Pair b) { return a = a + b; }
  friend Pair& operator-=(Pair& a, Pair b) { return a = a - b; }
  friend Pair& operator*=(Pair& a, Pair b) { return a = a * b; }
  friend Pair& operator/=(Pair& a, Pair b) { return a = a / b; }
  friend bool operator==(Pair a, Pair b) { return a.x == b.x && a.y == b.y; }

  Float16<Format> x, y;
};

}  // namespace opcert::host::numbers

namespace opcert::host_cuda {

using __half = host::numbers::Float16<host::HalfFormat>;
using __half2 = host::numbers::Float16Pair<host::HalfFormat>;
using __half_raw = host::numbers::Float16Raw<host::HalfFormat>;
using __half2_raw = host::numbers::Float16PairRaw<host::HalfFormat>;
using half = __half;
using half2 = __half2;
using __nv_half = __half;
using __nv_half2 = __half2;
using __nv_bfloat16 = host::numbers::Float16<host::BFloatFormat>;
using __nv_bfloat162 = host::numbers::Float16Pair<host::BFloatFormat>;
using __nv_bfloat16_raw = host::numbers::Float16Raw<host::BFloatFormat>;
using __nv_bfloat162_raw = host::numbers::Float16PairRaw<host::BFloatFormat>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

// The most common functions; library/half_math.h has the rest.
#define OPCERT_HALF_FUNCTIONS(name, T)                                                   \
  OPCERT_BUILTIN float __##name##2float(T x) { return x; }                               \
  OPCERT_BUILTIN T __float2##name(float x) { return x; }                                 \
  OPCERT_BUILTIN T __float2##name##_rn(float x) { return x; }                            \
  OPCERT_BUILTIN T __double2##name(double x) { return x; }                               \
  OPCERT_BUILTIN unsigned short __##name##_as_ushort(T x) { return x.bits; }             \
  OPCERT_BUILTIN T __ushort_as_##name(unsigned short x) { return host::bit_cast<T>(x); } \
  OPCERT_BUILTIN float2 __##name##22float2(T##2 a) { return {a.x, a.y}; }                \
  OPCERT_BUILTIN T##2 __floats2##name##2_rn(float x, float y) { return {x, y}; }         \
  OPCERT_BUILTIN T##2 __float22##name##2_rn(float2 a) { return {a.x, a.y}; }             \
  OPCERT_BUILTIN T##2 __float2##name##2_rn(float x) { return {x, x}; }                   \
  OPCERT_BUILTIN T __hadd(T a, T b) { return a + b; }                                    \
  OPCERT_BUILTIN T __hsub(T a, T b) { return a - b; }                                    \
  OPCERT_BUILTIN T __hmul(T a, T b) { return a * b; }                                    \
  OPCERT_BUILTIN T __hdiv(T a, T b) { return a / b; }                                    \
  OPCERT_BUILTIN T __hneg(T a) { return -a; }                                            \
  OPCERT_BUILTIN T __habs(T a) { return std::fabs(float{a}); }                           \
  OPCERT_BUILTIN T __hmax(T a, T b) { return std::fmax(float{a}, float{b}); }            \
  OPCERT_BUILTIN T __hmin(T a, T b) { return std::fmin(float{a}, float{b}); }            \
  OPCERT_BUILTIN bool __hisnan(T a) { return std::isnan(float{a}); }                     \
  OPCERT_BUILTIN T##2 __hadd2(T##2 a, T##2 b) { return a + b; }                          \
  OPCERT_BUILTIN T##2 __hsub2(T##2 a, T##2 b) { return a - b; }                          \
  OPCERT_BUILTIN T##2 __hmul2(T##2 a, T##2 b) { return a * b; }                          \
  OPCERT_BUILTIN float __low2float(T##2 a) { return a.x; }                               \
  OPCERT_BUILTIN float __high2float(T##2 a) { return a.y; }
OPCERT_HALF_FUNCTIONS(half, __half)
OPCERT_HALF_FUNCTIONS(bfloat16, __nv_bfloat16)
#undef OPCERT_HALF_FUNCTIONS

}  // namespace opcert::host_cuda
// NOLINTEND
