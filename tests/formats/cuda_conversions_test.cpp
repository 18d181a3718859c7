// The formats of 8 and 4 bits against CUDA's own conversions.
#include <opcert/specs/float_format.h>
#include <opcert/specs/scalar.h>

#include <cuda_fp4.h>
#include <cuda_fp8.h>
#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace opcert {
namespace {

// Every value of f16 and bf16, which holds every tie, and the doubles on either side of each.
std::vector<double> probes() {
  std::vector<double> values;
  for (int bits = 0; bits < 65536; ++bits) {
    for (const DType dtype : {f16, bf16}) {
      const double value = decode_16(dtype, bits);
      values.insert(values.end(), {value, next_after(f64, value, 1), next_after(f64, value, -1)});
    }
  }
  return values;
}

bool same(double a, double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

TEST(CudaConversions, DecodeEveryPatternAlike) {
  for (int bits = 0; bits < 256; ++bits) {
    EXPECT_PRED2(same, FloatFormat(e4m3fn).decode(bits),
                 decode_16(f16, __nv_cvt_fp8_to_halfraw(bits, __NV_E4M3).x));
    EXPECT_PRED2(same, FloatFormat(e5m2).decode(bits),
                 decode_16(f16, __nv_cvt_fp8_to_halfraw(bits, __NV_E5M2).x));
    EXPECT_PRED2(same, FloatFormat(e8m0).decode(bits),
                 decode_16(bf16, __nv_cvt_e8m0_to_bf16raw(bits).x));
    EXPECT_PRED2(same, FloatFormat(e2m1x2).decode(bits % 16),
                 decode_16(f16, __nv_cvt_fp4_to_halfraw(bits % 16, __NV_E2M1).x));
  }
}

TEST(CudaConversions, RoundAndOverflowAlike) {
  const auto fp8 = [](DType dtype, Overflow overflow, double value) {
    const FloatFormat format(dtype);
    const auto theirs =
        __nv_cvt_double_to_fp8(value, overflow == Overflow::saturate ? __NV_SATFINITE : __NV_NOSAT,
                               dtype == e4m3fn ? __NV_E4M3 : __NV_E5M2);
    return same(format.decode(format.encode(value, overflow)), format.decode(theirs));
  };
  for (const double value : probes()) {
    for (const Overflow overflow : {Overflow::saturate, Overflow::non_finite}) {
      ASSERT_TRUE(fp8(e4m3fn, overflow, value) && fp8(e5m2, overflow, value)) << value;
    }
    ASSERT_EQ(FloatFormat(e2m1x2).encode(value, Overflow::saturate),
              __nv_cvt_double_to_fp4(value, __NV_E2M1, cudaRoundNearest))
        << value;
  }
}

// CUDA rounds down or up, and never to nearest.
TEST(CudaConversions, BracketTheNearestPowerOfTwo) {
  for (const double value : probes()) {
    const int nearest = FloatFormat(e8m0).encode(value, Overflow::saturate);
    ASSERT_LE(__nv_cvt_double_to_e8m0(value, __NV_SATFINITE, cudaRoundZero), nearest) << value;
    ASSERT_GE(__nv_cvt_double_to_e8m0(value, __NV_SATFINITE, cudaRoundPosInf), nearest) << value;
  }
}

}  // namespace
}  // namespace opcert
