// The bits of IEEE half precision and of bfloat16, rounded to nearest even.
#pragma once

#include <opcert/kernels/host/types.h>

#include <cmath>
#include <cstdint>

namespace opcert::host {

struct HalfFormat {
  static float decode(std::uint16_t bits) {
    const std::uint32_t sign = (bits & 0x8000U) << 16U;
    const std::uint32_t rest = bits & 0x7FFFU;
    if (rest >= 0x7C00U) return bit_cast<float>(sign | 0x7F800000U | (rest << 13U));
    if (rest >= 0x0400U) return bit_cast<float>(sign | ((rest << 13U) + rebias));
    const float subnormal = static_cast<float>(rest) * 0x1p-24F;
    return sign != 0 ? -subnormal : subnormal;
  }

  static std::uint16_t encode(float value) {
    const std::uint32_t sign = (bit_cast<std::uint32_t>(value) >> 16U) & 0x8000U;
    const float size = std::fabs(value);
    if (std::isnan(value)) return 0x7FFF;
    if (size >= 65520.0F) return sign | 0x7C00U;
    if (size < 0x1p-14F) {
      // Floats next to 0.5 lie 2^-24 apart, as subnormal halves do, so the sum does the rounding.
      return sign | (bit_cast<std::uint32_t>(size + 0.5F) & 0x7FFU);
    }
    const std::uint32_t bits = bit_cast<std::uint32_t>(size) - rebias;
    return sign | ((bits + 0xFFFU + ((bits >> 13U) & 1U)) >> 13U);
  }

  static constexpr std::uint32_t rebias = (127U - 15U) << 23U;
};

struct BFloatFormat {
  static float decode(std::uint16_t bits) { return bit_cast<float>(std::uint32_t{bits} << 16U); }

  static std::uint16_t encode(float value) {
    if (std::isnan(value)) return 0x7FFF;
    const auto bits = bit_cast<std::uint32_t>(value);
    return (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
  }
};

// Truncates, and marks an inexact result in its last bit. Rounding that to a narrower type gives
// what rounding `value` once would.
inline float round_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  const std::uint32_t overshoot = std::fabs(nearest) > std::fabs(value) ? 1 : 0;
  return bit_cast<float>((bit_cast<std::uint32_t>(nearest) - overshoot) | 1U);
}

}  // namespace opcert::host
