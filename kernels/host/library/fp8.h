// <cuda_fp8.h>: 8-bit floats, alone and packed, and their conversions.
#pragma once

#include <opcert/kernels/host/library/half_math.h>

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace opcert::host_cuda {

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

// E4M3 has no infinity, and only one NaN of each sign.
inline __nv_fp8_storage_t __nv_cvt_double_to_fp8(double value, __nv_saturation_t saturation,
                                                 __nv_fp8_interpretation_t format) {
  if (std::isnan(value)) return 0x7F;
  const int digits = format == __NV_E4M3 ? 3 : 2;
  const int lowest = format == __NV_E4M3 ? -6 : -14;
  const int largest = format == __NV_E4M3 ? 0x7E : 0x7B;
  const double size = std::fmin(std::fabs(value), 1e6);
  const int exponent = std::max(std::ilogb(size), lowest);
  const int code = ((exponent - lowest) << digits) +
                   static_cast<int>(std::rint(std::ldexp(size, digits - exponent)));
  return (std::signbit(value) ? 0x80 : 0) |
         std::min(code, saturation == __NV_SATFINITE ? largest : largest + 1);
}

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t code,
                                          __nv_fp8_interpretation_t format) {
  const int size = code & 0x7F;
  if (size > (format == __NV_E4M3 ? 0x7E : 0x7C)) return {0x7FFF};
  if (format == __NV_E5M2) return {static_cast<unsigned short>(code << 8)};
  const float value = size < 8 ? std::ldexp(size, -9) : std::ldexp(8 + size % 8, size / 8 - 10);
  return __half(code == size ? value : -value);
}

inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t codes,
                                              __nv_fp8_interpretation_t format) {
  return {__nv_cvt_fp8_to_halfraw(codes & 0xFF, format).x,
          __nv_cvt_fp8_to_halfraw(codes >> 8, format).x};
}

#define OPCERT_TO_FP8(name, T, Value)                                                    \
  inline __nv_fp8_storage_t __nv_cvt_##name##_to_fp8(T x, __nv_saturation_t saturation,  \
                                                     __nv_fp8_interpretation_t format) { \
    return __nv_cvt_double_to_fp8(Value(x), saturation, format);                         \
  }
#define OPCERT_TO_FP8X2(name, T, Pair)                                                          \
  inline __nv_fp8x2_storage_t __nv_cvt_##name##2_to_fp8x2(T pair, __nv_saturation_t saturation, \
                                                          __nv_fp8_interpretation_t format) {   \
    return __nv_cvt_double_to_fp8(Pair(pair).x, saturation, format) |                           \
           __nv_cvt_double_to_fp8(Pair(pair).y, saturation, format) << 8;                       \
  }
OPCERT_TO_FP8(float, float, float)
OPCERT_TO_FP8(halfraw, __half_raw, __half)
OPCERT_TO_FP8(bfloat16raw, __nv_bfloat16_raw, __nv_bfloat16)
OPCERT_TO_FP8X2(float, float2, float2)
OPCERT_TO_FP8X2(double, double2, double2)
OPCERT_TO_FP8X2(halfraw, __half2_raw, __half2)
OPCERT_TO_FP8X2(bfloat16raw, __nv_bfloat162_raw, __nv_bfloat162)
#undef OPCERT_TO_FP8X2
#undef OPCERT_TO_FP8

}  // namespace opcert::host_cuda

namespace opcert::host::numbers {

// Constructors saturate, as CUDA's do.
template <host_cuda::__nv_fp8_interpretation_t format>
struct Float8 {
  Float8() = default;
  template <class T, class = std::enable_if_t<std::is_convertible_v<T, double>>>
  explicit Float8(T value) : __x(__nv_cvt_double_to_fp8(value, __NV_SATFINITE, format)) {}

  template <class T, class = std::enable_if_t<std::is_convertible_v<float, T>>>
  explicit operator T() const {
    const float value = __half(__nv_cvt_fp8_to_halfraw(__x, format));
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return saturated<T>(value);
    } else {
      return value;
    }
  }

  __nv_fp8_storage_t __x;
};

template <host_cuda::__nv_fp8_interpretation_t format>
struct Float8Pair {
  Float8Pair() = default;
  template <class Pair, class = decltype(Pair::y)>
  explicit Float8Pair(Pair pair)
      : __x(Float8<format>(pair.x).__x | Float8<format>(pair.y).__x << 8) {}

  explicit operator __half2() const { return __nv_cvt_fp8x2_to_halfraw2(__x, format); }
  explicit operator float2() const {
    return __half22float2(__nv_cvt_fp8x2_to_halfraw2(__x, format));
  }

  __nv_fp8x2_storage_t __x;
};

template <host_cuda::__nv_fp8_interpretation_t format>
struct Float8Quad {
  Float8Quad() = default;
  template <class Pair>
  explicit Float8Quad(Pair low, Pair high)
      : __x(Float8Pair<format>(low).__x | unsigned{Float8Pair<format>(high).__x} << 16) {}
  template <class Quad, class = decltype(Quad::w)>
  explicit Float8Quad(Quad quad) : Float8Quad(double2{quad.x, quad.y}, double2{quad.z, quad.w}) {}

  explicit operator float4() const {
    const __half2 low = __nv_cvt_fp8x2_to_halfraw2(__x & 0xFFFF, format);
    const __half2 high = __nv_cvt_fp8x2_to_halfraw2(__x >> 16, format);
    return {low.x, low.y, high.x, high.y};
  }

  __nv_fp8x4_storage_t __x;
};

}  // namespace opcert::host::numbers

namespace opcert::host_cuda {

using __nv_fp8_e4m3 = host::numbers::Float8<__NV_E4M3>;
using __nv_fp8_e5m2 = host::numbers::Float8<__NV_E5M2>;
using __nv_fp8x2_e4m3 = host::numbers::Float8Pair<__NV_E4M3>;
using __nv_fp8x2_e5m2 = host::numbers::Float8Pair<__NV_E5M2>;
using __nv_fp8x4_e4m3 = host::numbers::Float8Quad<__NV_E4M3>;
using __nv_fp8x4_e5m2 = host::numbers::Float8Quad<__NV_E5M2>;

}  // namespace opcert::host_cuda
// NOLINTEND
