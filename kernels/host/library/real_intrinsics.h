// CUDA's conversions and arithmetic in each rounding mode, and the math that the C library lacks.
#pragma once

#include <opcert/kernels/host/intrinsics.h>

#include <cfenv>
#include <limits>

namespace opcert::host {

// The volatile copies keep the compiler from moving the work out of the mode.
template <class Result, class T, class Function>
Result in_rounding_mode(int mode, Function function, T a, T b = 0, T c = 0) {
  const volatile T operands[] = {a, b, c};  // NOLINT(modernize-avoid-c-arrays)
  const int previous = std::fegetround();
  std::fesetround(mode);
  const volatile auto result = static_cast<Result>(function(operands[0], operands[1], operands[2]));
  std::fesetround(previous);
  return result;
}

// As a GPU converts a whole number: to the nearest that T has. NaN gives 0, or the top bit if
// either type has 64.
template <class T, class Real>
T saturated(Real value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value))
    return sizeof(T) == 8 || sizeof(Real) == 8 ? T{1} << (8 * sizeof(T) - 1) : 0;
  if (value >= static_cast<Real>(Limits::max())) return Limits::max();
  return value <= static_cast<Real>(Limits::min()) ? Limits::min() : static_cast<T>(value);
}

inline constexpr long double long_pi = 3.14159265358979323846264338327950288L;

// Exact at whole and half turns, which x * pi is not.
inline long double sin_pi(long double x) {
  const long double rest = std::remainder(x, 2.0L);
  if (std::fabs(rest) == 1) return std::copysign(0.0L, x);
  return std::sin(long_pi * (std::fabs(rest) > 0.5L ? std::copysign(1.0L, rest) - rest : rest));
}
inline long double cos_pi(long double x) {
  return sin_pi(0.5L - std::fabs(std::remainder(x, 2.0L)));
}

// Newton's method on the logarithm, which is concave, from above the root.
inline long double inverse_erfc(long double y) {
  if (!(y > 0 && y <= 1)) return y == 0 ? HUGE_VALL : y > 1 && y <= 2 ? -inverse_erfc(2 - y) : NAN;
  long double x = std::sqrt(-std::log(y));
  for (int step = 0; step < 12; ++step) {
    const long double value = std::erfc(x);
    x += std::log(value / y) * value * std::exp(x * x) * std::sqrt(long_pi) / 2;
  }
  return x;
}
inline long double inverse_erf(long double y) {
  if (!(std::fabs(y) < 0.5L)) return std::copysign(inverse_erfc(1 - std::fabs(y)), y);
  long double x = y;
  for (int step = 0; step < 6 && y != 0; ++step)
    x -= (std::erf(x) - y) * std::exp(x * x) * std::sqrt(long_pi) / 2;
  return x;
}
inline long double scaled_erfc(long double x) {
  if (!(x > 100)) return std::exp(x * x) * std::erfc(x);
  const long double t = 1 / (2 * x * x);
  return (1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t)))) / (x * std::sqrt(long_pi));
}

}  // namespace opcert::host

// NOLINTBEGIN: the names and signatures are CUDA's.
#define CUDART_INF_F __builtin_inff()
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_MAX_NORMAL_F 3.402823466e38F
#define CUDART_PI_F 3.141592654F
#define CUDART_L2E_F 1.442695041F
#define CUDART_LN2_F 0.693147181F
#define CUDART_SQRT_HALF_F 0.707106781F
#define CUDART_SQRT_TWO_F 1.414213562F
#define CUDART_SQRT_2_OVER_PI_F 0.797884561F
#define CUDART_INF __builtin_inf()
#define CUDART_NAN __builtin_nan("")
#define CUDART_PI 3.141592653589793

namespace opcert::host_cuda {

#define OPCERT_ROUNDED(name, Result, T, mode, value, parameters, ...)                            \
  OPCERT_BUILTIN Result name parameters {                                                        \
    const auto function = [](T a, [[maybe_unused]] T b, [[maybe_unused]] T c) { return value; }; \
    return host::in_rounding_mode<Result, T>(mode, function, __VA_ARGS__);                       \
  }
#define OPCERT_UNARY(name, Result, T, mode, value) \
  OPCERT_ROUNDED(name, Result, T, mode, value, (T x), x)
#define OPCERT_BINARY(name, T, mode, value) \
  OPCERT_ROUNDED(name, T, T, mode, value, (T x, T y), x, y)
#define OPCERT_FMA(name, T, mode) \
  OPCERT_ROUNDED(name, T, T, mode, std::fma(a, b, c), (T x, T y, T z), x, y, z)
#define OPCERT_ARITHMETIC(prefix, T, suffix, mode)   \
  OPCERT_BINARY(prefix##add##suffix, T, mode, a + b) \
  OPCERT_BINARY(prefix##sub##suffix, T, mode, a - b) \
  OPCERT_BINARY(prefix##mul##suffix, T, mode, a* b)  \
  OPCERT_BINARY(prefix##div##suffix, T, mode, a / b) \
  OPCERT_UNARY(prefix##rcp##suffix, T, T, mode, 1 / a)
#define OPCERT_CONVERT(name, T, suffix, mode, whole)                                          \
  OPCERT_BUILTIN T __float2##name##suffix(float x) { return host::saturated<T>(whole(x)); }   \
  OPCERT_BUILTIN T __double2##name##suffix(double x) { return host::saturated<T>(whole(x)); } \
  OPCERT_UNARY(__##name##2float##suffix, float, T, mode, a)                                   \
  OPCERT_UNARY(__##name##2double##suffix, double, T, mode, a)
#define OPCERT_MODE(suffix, mode, whole)                            \
  OPCERT_CONVERT(int, int, suffix, mode, whole)                     \
  OPCERT_CONVERT(uint, unsigned, suffix, mode, whole)               \
  OPCERT_CONVERT(ll, long long, suffix, mode, whole)                \
  OPCERT_CONVERT(ull, unsigned long long, suffix, mode, whole)      \
  OPCERT_UNARY(__double2float##suffix, float, double, mode, a)      \
  OPCERT_UNARY(__fsqrt##suffix, float, float, mode, std::sqrt(a))   \
  OPCERT_UNARY(__dsqrt##suffix, double, double, mode, std::sqrt(a)) \
  OPCERT_ARITHMETIC(__d, double, suffix, mode)                      \
  OPCERT_FMA(__fma##suffix, double, mode)
// intrinsics.h has these to nearest.
#define OPCERT_DIRECTED_MODE(suffix, mode, whole) \
  OPCERT_MODE(suffix, mode, whole)                \
  OPCERT_ARITHMETIC(__f, float, suffix, mode)     \
  OPCERT_FMA(__fmaf##suffix, float, mode)
OPCERT_MODE(_rn, FE_TONEAREST, std::rint)
OPCERT_DIRECTED_MODE(_rz, FE_TOWARDZERO, std::trunc)
OPCERT_DIRECTED_MODE(_ru, FE_UPWARD, std::ceil)
OPCERT_DIRECTED_MODE(_rd, FE_DOWNWARD, std::floor)
#undef OPCERT_DIRECTED_MODE
#undef OPCERT_MODE
#undef OPCERT_CONVERT
#undef OPCERT_ARITHMETIC
#undef OPCERT_FMA
#undef OPCERT_BINARY
#undef OPCERT_UNARY
#undef OPCERT_ROUNDED

OPCERT_BUILTIN float __frsqrt_rn(float x) { return rsqrtf(x); }
OPCERT_BUILTIN float fdividef(float a, float b) { return a / b; }
OPCERT_BUILTIN int __double2loint(double x) { return host::bit_cast<int2>(x).x; }
OPCERT_BUILTIN int __double2hiint(double x) { return host::bit_cast<int2>(x).y; }
OPCERT_BUILTIN double __hiloint2double(int high, int low) {
  return host::bit_cast<double>(int2{low, high});
}

#define OPCERT_MATH_OF(name, T, value) \
  OPCERT_BUILTIN T name(T argument) {  \
    const long double x = argument;    \
    return static_cast<T>(value);      \
  }
#define OPCERT_MATH(name, value)      \
  OPCERT_MATH_OF(name, double, value) \
  OPCERT_MATH_OF(name, float, value)  \
  OPCERT_MATH_OF(name##f, float, value)
OPCERT_MATH(sinpi, host::sin_pi(x))
OPCERT_MATH(cospi, host::cos_pi(x))
OPCERT_MATH(rcbrt, 1 / std::cbrt(x))
OPCERT_MATH(erfinv, host::inverse_erf(x))
OPCERT_MATH(erfcinv, host::inverse_erfc(x))
OPCERT_MATH(erfcx, host::scaled_erfc(x))
OPCERT_MATH(normcdf, std::erfc(-x / std::sqrt(2.0L)) / 2)
OPCERT_MATH(normcdfinv, -std::sqrt(2.0L) * host::inverse_erfc(2 * x))
#undef OPCERT_MATH
#undef OPCERT_MATH_OF

template <class T>
OPCERT_INLINE void sincospi(host::Given<T> x, T* sine, T* cosine) {
  *sine = sinpi(x);
  *cosine = cospi(x);
}
OPCERT_BUILTIN void sincospif(float x, float* sine, float* cosine) { sincospi(x, sine, cosine); }
OPCERT_BUILTIN void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
OPCERT_BUILTIN double rhypot(double x, double y) { return static_cast<double>(1 / hypotl(x, y)); }
OPCERT_BUILTIN float rhypotf(float x, float y) { return static_cast<float>(rhypot(x, y)); }
OPCERT_BUILTIN double norm3d(double x, double y, double z) {
  return static_cast<double>(hypotl(hypotl(x, y), z));
}
OPCERT_BUILTIN float norm3df(float x, float y, float z) {
  return static_cast<float>(norm3d(x, y, z));
}
OPCERT_BUILTIN float rnorm3df(float x, float y, float z) {
  return static_cast<float>(1 / norm3d(x, y, z));
}

}  // namespace opcert::host_cuda
// NOLINTEND
