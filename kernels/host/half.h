// CUDA's __half and __nv_bfloat16, their pairs, conversions and arithmetic.
#pragma once

#include <opcert/kernels/host/float16.h>
#include <opcert/kernels/host/types.h>

#include <concepts>
#include <cstdint>

// NOLINTBEGIN: the names and the implicit conversions are CUDA's.
namespace opcert::host_cuda {

// Comparisons go through the conversion to float. Arithmetic in float and one more rounding is
// correctly rounded, since float has over twice the digits.
template <class Format>
struct Float16 {
  Float16() = default;
  Float16(float value) : bits(Format::encode(value)) {}
  Float16(double value) : Float16(host::round_to_odd(value)) {}
  Float16(std::integral auto value) : Float16(static_cast<double>(value)) {}
  operator float() const { return Format::decode(bits); }

  friend Float16 operator+(Float16 a, Float16 b) { return float{a} + float{b}; }
  friend Float16 operator-(Float16 a, Float16 b) { return float{a} - float{b}; }
  friend Float16 operator*(Float16 a, Float16 b) { return float{a} * float{b}; }
  friend Float16 operator/(Float16 a, Float16 b) { return float{a} / float{b}; }
  friend Float16 operator-(Float16 a) { return -float{a}; }
  friend Float16& operator+=(Float16& a, Float16 b) { return a = a + b; }
  friend Float16& operator-=(Float16& a, Float16 b) { return a = a - b; }
  friend Float16& operator*=(Float16& a, Float16 b) { return a = a * b; }
  friend Float16& operator/=(Float16& a, Float16 b) { return a = a / b; }

  friend Float16 __hadd(Float16 a, Float16 b) { return a + b; }
  friend Float16 __hsub(Float16 a, Float16 b) { return a - b; }
  friend Float16 __hmul(Float16 a, Float16 b) { return a * b; }
  friend Float16 __hdiv(Float16 a, Float16 b) { return a / b; }
  friend Float16 __hneg(Float16 a) { return -a; }
  friend Float16 __habs(Float16 a) { return std::fabs(float{a}); }
  friend Float16 __hmax(Float16 a, Float16 b) { return std::fmax(float{a}, float{b}); }
  friend Float16 __hmin(Float16 a, Float16 b) { return std::fmin(float{a}, float{b}); }
  friend bool __hisnan(Float16 a) { return std::isnan(float{a}); }

  std::uint16_t bits;
};

template <class T>
struct alignas(4) Float16Pair {
  using Pair = Float16Pair;
  friend Pair operator+(Pair a, Pair b) { return {a.x + b.x, a.y + b.y}; }
  friend Pair operator-(Pair a, Pair b) { return {a.x - b.x, a.y - b.y}; }
  friend Pair operator*(Pair a, Pair b) { return {a.x * b.x, a.y * b.y}; }
  friend Pair __hadd2(Pair a, Pair b) { return a + b; }
  friend Pair __hsub2(Pair a, Pair b) { return a - b; }
  friend Pair __hmul2(Pair a, Pair b) { return a * b; }
  friend float __low2float(Pair a) { return a.x; }
  friend float __high2float(Pair a) { return a.y; }

  T x, y;
};

using __half = Float16<host::HalfFormat>;
using __half2 = Float16Pair<__half>;
using half = __half;
using half2 = __half2;
using __nv_bfloat16 = Float16<host::BFloatFormat>;
using __nv_bfloat162 = Float16Pair<__nv_bfloat16>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define OPCERT_CONVERSIONS(name, T)                                             \
  inline float __##name##2float(T x) { return x; }                              \
  inline T __float2##name(float x) { return x; }                                \
  inline T __float2##name##_rn(float x) { return x; }                           \
  inline T __double2##name(double x) { return x; }                              \
  inline unsigned short __##name##_as_ushort(T x) { return x.bits; }            \
  inline T __ushort_as_##name(unsigned short x) { return std::bit_cast<T>(x); } \
  inline float2 __##name##22float2(T##2 a) { return {a.x, a.y}; }               \
  inline T##2 __floats2##name##2_rn(float x, float y) { return {x, y}; }        \
  inline T##2 __float22##name##2_rn(float2 a) { return {a.x, a.y}; }            \
  inline T##2 __float2##name##2_rn(float x) { return {x, x}; }
OPCERT_CONVERSIONS(half, __half)
OPCERT_CONVERSIONS(bfloat16, __nv_bfloat16)
#undef OPCERT_CONVERSIONS

}  // namespace opcert::host_cuda
// NOLINTEND
