// silu, gelu and sin in about half of the library's instructions, for 16-bit results. They stay
// within the strict bounds. The polynomials are weighted minimax fits.
#pragma once

#include <opcert/kernels/core/device.h>
#include <opcert/kernels/core/flushed.h>

#include <numbers>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// The constant term comes first.
template <class... Rest>
__device__ __forceinline__ float polynomial(float x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return fmaf(polynomial(x, rest...), x, constant);
  }
}

// The quarters keep the reciprocal normal until the exponential overflows.
__device__ __forceinline__ float cheap_silu(float x) {
  const float exponential = flushed_exp2(x * -std::numbers::log2e_v<float>);
  return x * (0.25F * flushed_reciprocal(fmaf(exponential, 0.25F, 0.25F)));
}

// The normal distribution's tail is a power of two of a polynomial, to within 3 * 2^-24.
__device__ __forceinline__ float cheap_gelu(float x) {
  const float exponent = polynomial(fabsf(x), -1.0F, -1.15112245F, -0.459033817F, -0.0530544147F,
                                    0.00786004029F, -0.000709699234F, 2.76974079e-05F);
  const float tail = fabsf(x) < 6.5F ? flushed_exp2(exponent) : 0;
  return x * (x > 0 ? 1 - tail : tail);
}

OPCERT_OUT_OF_LINE inline float library_sin(float x) { return sinf(x); }

// Takes whole half turns off, so that one polynomial serves.
__device__ __forceinline__ float cheap_sin(float x) {
  if (fabsf(x) > 0x1p14F) return library_sin(x);
  // Adding this rounds to a whole number, which then lies in the last bits.
  constexpr float rounder = 0x1.8p23F;
  const float shifted = fmaf(x, std::numbers::inv_pi_v<float>, rounder);
  const float turns = shifted - rounder;
  float rest = fmaf(turns, -std::numbers::pi_v<float>, x);
  rest = fmaf(turns, 8.74227766e-08F, rest);  // what that constant has too much
  rest = fmaf(turns, 3.43024902e-15F, rest);
  const float sine = rest * polynomial(rest * rest, 1.0F, -0.166666597F, 0.00833305623F,
                                       -0.000198088455F, 2.6040193e-06F);
  return x == 0 ? x : __uint_as_float(__float_as_uint(sine) ^ __float_as_uint(shifted) << 31U);
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
