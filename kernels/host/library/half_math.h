// <cuda_fp16.h> and <cuda_bf16.h>: the functions on 16-bit floats that half.h does not have.
#pragma once

#include <opcert/kernels/host/library/runtime.h>

namespace opcert::host {

// `mode` is one of <cfenv>.
template <class T>
T narrowed(long double value, int mode) {
  // Rounded to odd, since a 64-bit integer that a double rounds must not land on a tie.
  auto wide = static_cast<double>(value);
  if (wide != value && bit_cast<std::uint64_t>(wide) % 2 == 0) wide = std::nexttoward(wide, value);
  T result = wide;
  const long double nearest = float{result};
  const bool outward = mode == (value > 0 ? FE_UPWARD : FE_DOWNWARD);
  if (mode == FE_TONEAREST || nearest == value || std::isnan(value)) return result;
  if (outward != (std::fabs(nearest) > std::fabs(value))) result.bits += outward ? 1 : -1;
  return result;
}

// The product is exact. A sum that is not gets an odd last bit, so that it is rounded only once.
template <class T>
T fused(T a, T b, T c) {
  const double product = double{a} * double{b};
  const double sum = product + double{c};
  const double part = sum - product;
  const double lost = (product - (sum - part)) + (double{c} - part);
  if (!std::isfinite(sum) || lost == 0 || bit_cast<std::uint64_t>(sum) % 2 == 1) return sum;
  return std::nextafter(sum, lost * HUGE_VAL);
}

}  // namespace opcert::host

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace opcert::host_cuda {

// Each of these is for a type T, and most make a function on its pairs too.
#define OPCERT_UNARY(T, name, pair_name, value) \
  OPCERT_BUILTIN T name(T a) {                  \
    const float x = a;                          \
    return value;                               \
  }                                             \
  OPCERT_BUILTIN T##2 pair_name(T##2 a) { return {name(a.x), name(a.y)}; }
#define OPCERT_PAIRS(T, name, pair_name) \
  OPCERT_BUILTIN T##2 pair_name(T##2 a, T##2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define OPCERT_BINARY(T, name, suffix, value)               \
  OPCERT_BUILTIN T name##suffix(T a, T b) { return value; } \
  OPCERT_PAIRS(T, name##suffix, name##2##suffix)
#define OPCERT_FMA(T, suffix, value)                                       \
  OPCERT_BUILTIN T __hfma##suffix(T a, T b, T c) {                         \
    const T x = host::fused(a, b, c);                                      \
    return value;                                                          \
  }                                                                        \
  OPCERT_BUILTIN T##2 __hfma2##suffix(T##2 a, T##2 b, T##2 c) {            \
    return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)}; \
  }
#define OPCERT_TEST(T, name, value)                                                       \
  OPCERT_BUILTIN bool __h##name(T a, T b) { return value; }                               \
  OPCERT_PAIRS(T, __h##name, __h##name##2)                                                \
  OPCERT_BUILTIN bool __hb##name##2(T##2 a, T##2 b) {                                     \
    return __h##name(a.x, b.x) && __h##name(a.y, b.y);                                    \
  }                                                                                       \
  OPCERT_BUILTIN unsigned __h##name##2_mask(T##2 a, T##2 b) {                             \
    return (__h##name(a.x, b.x) ? 0xFFFFU : 0) | (__h##name(a.y, b.y) ? 0xFFFF0000U : 0); \
  }
#define OPCERT_ORDER(T, name, value) \
  OPCERT_TEST(T, name, value)        \
  OPCERT_TEST(T, name##u, __hisnan(a) || __hisnan(b) || (value))
#define OPCERT_MATH(T, name, value) OPCERT_UNARY(T, h##name, h2##name, value)
#define OPCERT_INTEGER(name, T, integer, Integer, suffix, mode, whole)                            \
  OPCERT_BUILTIN T __##integer##2##name##suffix(Integer x) { return host::narrowed<T>(x, mode); } \
  OPCERT_BUILTIN Integer __##name##2##integer##suffix(T x) {                                      \
    return host::saturated<Integer>(whole(float{x}));                                             \
  }
#define OPCERT_MODE(name, T, ...)                              \
  OPCERT_INTEGER(name, T, short, short, __VA_ARGS__)           \
  OPCERT_INTEGER(name, T, ushort, unsigned short, __VA_ARGS__) \
  OPCERT_INTEGER(name, T, int, int, __VA_ARGS__)               \
  OPCERT_INTEGER(name, T, uint, unsigned, __VA_ARGS__)         \
  OPCERT_INTEGER(name, T, ll, long long, __VA_ARGS__)          \
  OPCERT_INTEGER(name, T, ull, unsigned long long, __VA_ARGS__)
#define OPCERT_DIRECTED_MODE(name, T, suffix, mode, whole) \
  OPCERT_MODE(name, T, suffix, mode, whole)                \
  OPCERT_BUILTIN T __float2##name##suffix(float x) { return host::narrowed<T>(x, mode); }

#define OPCERT_HALF_FUNCTIONS(name, T)                                                     \
  OPCERT_BINARY(T, __hadd, _rn, a + b)                                                     \
  OPCERT_BINARY(T, __hsub, _rn, a - b)                                                     \
  OPCERT_BINARY(T, __hmul, _rn, a* b)                                                      \
  OPCERT_BINARY(T, __hadd, _sat, __saturatef(a + b))                                       \
  OPCERT_BINARY(T, __hsub, _sat, __saturatef(a - b))                                       \
  OPCERT_BINARY(T, __hmul, _sat, __saturatef(a* b))                                        \
  OPCERT_BINARY(T, __hmax, _nan, __hisnan(a) || __hisnan(b) ? T(NAN) : __hmax(a, b))       \
  OPCERT_BINARY(T, __hmin, _nan, __hisnan(a) || __hisnan(b) ? T(NAN) : __hmin(a, b))       \
  OPCERT_PAIRS(T, __hmax, __hmax2)                                                         \
  OPCERT_PAIRS(T, __hmin, __hmin2)                                                         \
  OPCERT_PAIRS(T, __hdiv, __h2div)                                                         \
  OPCERT_FMA(T, , x)                                                                       \
  OPCERT_FMA(T, _sat, __saturatef(x))                                                      \
  OPCERT_FMA(T, _relu, x < 0 ? T(0) : x)                                                   \
  OPCERT_ORDER(T, eq, a == b)                                                              \
  OPCERT_ORDER(T, ne, a<b || a> b)                                                         \
  OPCERT_ORDER(T, lt, a < b)                                                               \
  OPCERT_ORDER(T, le, a <= b)                                                              \
  OPCERT_ORDER(T, gt, a > b)                                                               \
  OPCERT_ORDER(T, ge, a >= b)                                                              \
  OPCERT_MATH(T, sqrt, std::sqrt(x))                                                       \
  OPCERT_MATH(T, rsqrt, rsqrtf(x))                                                         \
  OPCERT_MATH(T, rcp, 1 / x)                                                               \
  OPCERT_MATH(T, exp, std::exp(x))                                                         \
  OPCERT_MATH(T, exp2, std::exp2(x))                                                       \
  OPCERT_MATH(T, exp10, std::pow(10.0F, x))                                                \
  OPCERT_MATH(T, log, std::log(x))                                                         \
  OPCERT_MATH(T, log2, std::log2(x))                                                       \
  OPCERT_MATH(T, log10, std::log10(x))                                                     \
  OPCERT_MATH(T, sin, std::sin(x))                                                         \
  OPCERT_MATH(T, cos, std::cos(x))                                                         \
  OPCERT_MATH(T, tanh, std::tanh(x))                                                       \
  OPCERT_MATH(T, tanh_approx, __tanhf(x))                                                  \
  OPCERT_MATH(T, ceil, std::ceil(x))                                                       \
  OPCERT_MATH(T, floor, std::floor(x))                                                     \
  OPCERT_MATH(T, rint, std::rint(x))                                                       \
  OPCERT_MATH(T, trunc, std::trunc(x))                                                     \
  OPCERT_MODE(name, T, _rn, FE_TONEAREST, std::rint)                                       \
  OPCERT_DIRECTED_MODE(name, T, _rz, FE_TOWARDZERO, std::trunc)                            \
  OPCERT_DIRECTED_MODE(name, T, _ru, FE_UPWARD, std::ceil)                                 \
  OPCERT_DIRECTED_MODE(name, T, _rd, FE_DOWNWARD, std::floor)                              \
  OPCERT_BUILTIN int __hisinf(T a) { return std::isinf(float{a}) ? (a > 0 ? 1 : -1) : 0; } \
  OPCERT_BUILTIN T##2 __hisnan2(T##2 a) { return {__hisnan(a.x), __hisnan(a.y)}; }         \
  OPCERT_BUILTIN T##2 __hneg2(T##2 a) { return -a; }                                       \
  OPCERT_BUILTIN T##2 __habs2(T##2 a) { return {__habs(a.x), __habs(a.y)}; }               \
  OPCERT_BUILTIN short __##name##_as_short(T a) { return a.bits; }                         \
  OPCERT_BUILTIN T __short_as_##name(short bits) { return host::bit_cast<T>(bits); }       \
  OPCERT_BUILTIN T##2 make_##name##2(T low, T high) { return {low, high}; }                \
  OPCERT_BUILTIN T##2 __halves2##name##2(T low, T high) { return {low, high}; }            \
  OPCERT_BUILTIN T##2 __##name##2##name##2(T a) { return {a, a}; }                         \
  OPCERT_BUILTIN T __low2##name(T##2 a) { return a.x; }                                    \
  OPCERT_BUILTIN T __high2##name(T##2 a) { return a.y; }                                   \
  OPCERT_BUILTIN T##2 __low2##name##2(T##2 a) { return {a.x, a.x}; }                       \
  OPCERT_BUILTIN T##2 __high2##name##2(T##2 a) { return {a.y, a.y}; }                      \
  OPCERT_BUILTIN T##2 __lows2##name##2(T##2 a, T##2 b) { return {a.x, b.x}; }              \
  OPCERT_BUILTIN T##2 __highs2##name##2(T##2 a, T##2 b) { return {a.y, b.y}; }             \
  OPCERT_BUILTIN T##2 __lowhigh2highlow(T##2 a) { return {a.y, a.x}; }
OPCERT_HALF_FUNCTIONS(half, __half)
OPCERT_HALF_FUNCTIONS(bfloat16, __nv_bfloat16)
#undef OPCERT_HALF_FUNCTIONS
#undef OPCERT_DIRECTED_MODE
#undef OPCERT_MODE
#undef OPCERT_INTEGER
#undef OPCERT_MATH
#undef OPCERT_ORDER
#undef OPCERT_TEST
#undef OPCERT_FMA
#undef OPCERT_BINARY
#undef OPCERT_PAIRS
#undef OPCERT_UNARY

}  // namespace opcert::host_cuda

#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_ONE_FP16 __ushort_as_half(0x3C00)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7BFF)
#define CUDART_INF_FP16 __ushort_as_half(0x7C00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7FFF)
#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3F80)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7F7F)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7F80)
#define CUDART_NAN_BF16 __ushort_as_bfloat16(0x7FFF)
// NOLINTEND
