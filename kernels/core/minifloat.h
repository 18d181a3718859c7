// Floats of 8 bits, to and from f32. CUDA has no conversions for the fnuz formats.
#pragma once

#include <opcert/kernels/core/device.h>

#include <cstdint>

namespace opcert::kernels::inline OPCERT_RUNTIME {

class Minifloat {
 public:
  // Of one of fp8_dtypes, or of e8m0.
  __device__ static Minifloat of(DType dtype) {
    switch (dtype) {
      case DType::e4m3fn: return Row<DType::e4m3fn>::format();
      case DType::e5m2: return Row<DType::e5m2>::format();
      case DType::e4m3fnuz: return Row<DType::e4m3fnuz>::format();
      case DType::e5m2fnuz: return Row<DType::e5m2fnuz>::format();
      default: return Row<DType::e8m0>::format();
    }
  }

  __device__ float decode(unsigned byte) const {
    if (encoding_ == Encoding::exponent) {
      return byte == 0xff ? float_of(nan) : byte == 0 ? 0x1p-127F : float_of(byte << 23U);
    }
    const unsigned size = byte & 0x7fU;
    const unsigned sign = (byte & 0x80U) << 24U;
    if (encoding_ == Encoding::fnuz && byte == 0x80) return float_of(nan);
    if (size > largest()) return float_of(sign | (size == 0x7c ? infinity : nan));
    if (size >> fraction_bits_ == 0) {
      return float_of(sign | bits_of(static_cast<float>(size) * least()));
    }
    return float_of(sign | ((size << dropped_bits()) + (rebias() << 23U)));
  }

  // To nearest even. Whatever is too large saturates.
  __device__ std::uint8_t encode(float value) const {
    const unsigned size = bits_of(value) & 0x7fffffffU;
    if (encoding_ == Encoding::exponent) {
      if (size < 0x600000U) return 0;  // a subnormal below 1.5 times the least value
      return size > infinity ? 0xff : min((size + 0x400000U) >> 23U, 0xfeU);
    }
    if (size > infinity) return encoding_ == Encoding::fnuz ? 0x80 : 0x7f;
    unsigned code = 0;
    if (size >> 23U <= rebias()) {
      code = static_cast<unsigned>(rintf(float_of(size) / least()));
    } else {
      const unsigned half = 1U << (dropped_bits() - 1);
      const unsigned odd = size >> dropped_bits() & 1U;
      code = min((size - (rebias() << 23U) + half - 1 + odd) >> dropped_bits(), largest());
    }
    if (code == 0 && encoding_ == Encoding::fnuz) return 0;
    return code | (bits_of(value) >> 24U & 0x80U);
  }

 private:
  static constexpr unsigned infinity = 0x7f800000;
  static constexpr unsigned nan = 0x7fc00000;

  // Device code can read the table only while it is compiled.
  template <DType dtype>
  struct Row {
    static constexpr Encoding encoding = info(dtype).encoding;
    static constexpr unsigned fraction_bits = info(dtype).digits - 1;
    static constexpr unsigned bias = info(dtype).bias;
    __device__ static Minifloat format() { return {encoding, fraction_bits, bias}; }
  };

  __device__ Minifloat(Encoding encoding, unsigned fraction_bits, unsigned bias)
      : encoding_(encoding), fraction_bits_(fraction_bits), bias_(bias) {}

  __device__ static float float_of(unsigned bits) { return __uint_as_float(bits); }
  __device__ static unsigned bits_of(float value) { return __float_as_uint(value); }

  __device__ unsigned dropped_bits() const { return 23 - fraction_bits_; }
  __device__ unsigned rebias() const { return 127 - bias_; }
  __device__ float least() const { return float_of((rebias() + 1 - fraction_bits_) << 23U); }
  __device__ unsigned largest() const {
    return encoding_ == Encoding::ieee ? 0x7b : encoding_ == Encoding::fn ? 0x7e : 0x7f;
  }

  Encoding encoding_;
  unsigned fraction_bits_;
  unsigned bias_;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
