// CUDA's fast-math intrinsics, composed as the programming guide says that they are. So they have
// its domains, and errors within its bounds and of their size, though not a GPU's very bits.
#pragma once

#include <opcert/kernels/host/types.h>

#include <cmath>

namespace opcert::host {

// An absolute error: a result near 0 keeps few digits, or none.
inline float on_grid(double value, double step) {
  return static_cast<float>(std::rint(value / step) * step);
}

inline float fast_log2(float x) {
  const double exact = std::log2(double{x});
  return std::fabs(exact) < 1 ? on_grid(exact, 0x1p-23) : static_cast<float>(exact);
}

// The angle is first rounded to a float of whole turns, so the error grows with it.
inline double fast_angle(float x) {
  constexpr double turn = 6.283185307179586;
  return std::remainder(static_cast<float>(x / turn), 1.0) * turn;
}

}  // namespace opcert::host

namespace opcert::host_cuda {

inline float opcert_expf(float x) { return std::exp2(x * 1.44269504F); }
inline float opcert_exp10f(float x) { return std::exp2(x * 3.32192809F); }
inline float opcert_log2f(float x) { return host::fast_log2(x); }
inline float opcert_logf(float x) { return host::fast_log2(x) * 0.693147181F; }
inline float opcert_log10f(float x) { return host::fast_log2(x) * 0.301029996F; }
inline float opcert_powf(float x, float y) { return std::exp2(y * host::fast_log2(x)); }
inline float opcert_sinf(float x) { return host::on_grid(std::sin(host::fast_angle(x)), 0x1p-22); }
inline float opcert_cosf(float x) { return host::on_grid(std::cos(host::fast_angle(x)), 0x1p-22); }
inline float opcert_tanf(float x) { return opcert_sinf(x) * (1 / opcert_cosf(x)); }
inline void opcert_sincosf(float x, float* sine, float* cosine) {
  *sine = opcert_sinf(x);
  *cosine = opcert_cosf(x);
}
// Twelve bits.
inline float opcert_tanhf(float x) {
  int exponent = 0;
  const double fraction = std::frexp(std::tanh(double{x}), &exponent);
  return std::ldexp(host::on_grid(fraction, 0x1p-12), exponent);
}

// The reciprocal of a huge divisor is flushed to 0.
OPCERT_BUILTIN float __fdividef(float a, float b) {
  if (std::fabs(b) > 0x1p126F) return a * std::copysign(0.0F, b);
  return std::fabs(b) < 0x1p-126F ? a / b : a * (1 / b);
}

}  // namespace opcert::host_cuda

// NOLINTBEGIN: macros, because glibc declares these names without exporting them.
#define __expf opcert_expf
#define __exp10f opcert_exp10f
#define __logf opcert_logf
#define __log2f opcert_log2f
#define __log10f opcert_log10f
#define __powf opcert_powf
#define __sinf opcert_sinf
#define __cosf opcert_cosf
#define __tanf opcert_tanf
#define __sincosf opcert_sincosf
#define __tanhf opcert_tanhf
// NOLINTEND
