// _scaled_mm and _int_mm: their scales, and what fp8 tensor cores may lose.
#include <opcert/specs/ops/scaling.h>

#include <gtest/gtest.h>

#include <algorithm>

#include "sums/support.h"

namespace opcert::test {
namespace {

InputSpec filled(DType dtype, const Dims& shape, double value) {
  return InputSpec::tensor(dtype, Layout::row_major(shape), DataSpec::constant(value));
}

InputSpec listed(DType dtype, const Dims& shape, const std::vector<Scalar>& values) {
  return InputSpec::tensor(dtype, Layout::row_major(shape),
                           DataSpec::custom(Array::of(dtype, values)));
}

Case scaled(const InputSpec& a, const InputSpec& b, bool fast = false) {
  return {.op = "_scaled_mm",
          .attrs = {{"out_dtype", "f32"}, {"use_fast_accum", fast}},
          .inputs = {a, b, filled(f32, {}, 1), filled(f32, {}, 1), InputSpec::absent(),
                     InputSpec::absent()}};
}

// Adds into f32 after each `run` terms.
auto on_core(const TensorCore& core, DType dtype, std::size_t run) {
  return [=, least = min_exponent(dtype)](std::span<const float> a, std::span<const float> b) {
    float total = 0;
    for (std::size_t at = 0; at < a.size(); at += run) {
      const std::size_t count = std::min(run, a.size() - at);
      total += core.dot(a.subspan(at, count), b.subspan(at, count), 0, least, least);
    }
    return total;
  };
}

TEST(ScaledMm, GivesEachBlockItsScale) {
  Case test = scaled(filled(e4m3fn, {1, 130}, 1), filled(e4m3fn, {130, 129}, 1));
  test.inputs[2] = listed(f32, {1, 2}, {1.0, 10.0});
  test.inputs[3] = listed(f32, {2, 2}, {1.0, 2.0, 3.0, 4.0});
  test.inputs[4] = filled(bf16, {129}, 0.5);
  Floats answer(129, 128 * 1 + 2 * 10 * 3 + 0.5);
  EXPECT_EQ(Trial(test).verdict(answer), "wrong_value");
  answer.back() = 128 * 2 + 2 * 10 * 4 + 0.5;
  EXPECT_EQ(Trial(test).verdict(answer), "passed");
}

TEST(ScaledMm, FindsSwizzledScales) {
  const Scaling scaling = Scaling::of(130, 160, 1, e8m0, {2048}, {1024}).value();
  EXPECT_EQ(scaling.left_at(1, 0), 16);
  EXPECT_EQ(scaling.left_at(33, 2), 16 + 4 + 2);
  EXPECT_EQ(scaling.left_at(0, 4), 512);
  EXPECT_EQ(scaling.left_at(129, 4), 3 * 512 + 16);
  EXPECT_FALSE(Scaling::of(130, 160, 1, e8m0, {2048}, {512}));
}

TEST(ScaledMm, MayOverflowFp8InOneWayThroughout) {
  Case test = scaled(filled(e5m2, {1, 1}, 1024), filled(e5m2, {1, 2}, 1024));
  test.attrs.set("out_dtype", "e5m2");
  EXPECT_EQ(Trial(test).verdict({57344, 57344}), "passed");
  EXPECT_EQ(Trial(test).verdict({HUGE_VALF, HUGE_VALF}), "passed");
  EXPECT_EQ(Trial(test).verdict({57344, HUGE_VALF}), "wrong_value");
}

TEST(ScaledMm, AdmitsFp8TensorCores) {
  for (const DType dtype : {e4m3fn, e5m2}) {
    for (const std::int64_t k : {32, 1024, 65536}) {
      for (const DataSpec& data : {centred(), positive(), DataSpec::of(DataKind::wide, -9, 7)}) {
        for (const bool fast : {false, true}) {
          const Trial trial(
              scaled(drawn(dtype, {2, k}, data, k), drawn(dtype, {k, 2}, data, k + 1), fast));
          for (const TensorCore& core : {hopper_fp8, ada_fp8}) {
            EXPECT_EQ(trial.by_dots(on_core(core, dtype, fast ? k : 128)), "passed")
                << core.name << ", K = " << k << " from " << data.a << (fast ? ", fast" : "");
          }
        }
      }
    }
  }
}

TEST(ScaledMm, WantsF32SumsUnlessAccumulationIsFast) {
  const Trial trial(
      scaled(drawn(e4m3fn, {2, 4096}, positive(), 1), drawn(e4m3fn, {4096, 2}, positive(), 2)));
  EXPECT_EQ(trial.by_dots(on_core(hopper_fp8, e4m3fn, 4096)), "inaccurate");
}

TEST(ScaledMm, WithFastAccumulationStillShowsAWrongScale) {
  const Trial trial(
      scaled(drawn(e4m3fn, {4, 4096}, centred(), 1), drawn(e4m3fn, {4096, 4}, centred(), 2), true));
  const auto dot = on_core(hopper_fp8, e4m3fn, 4096);
  EXPECT_EQ(trial.by_dots([&](auto& a, auto& b) { return 1.5F * dot(a, b); }),
            "typically wrong_value");
}

TEST(ScaledMm, MissesNoTermOfSmallIntegers) {
  for (const bool fast : {false, true}) {
    const Trial trial(scaled(filled(e4m3fn, {1, 4096}, 1), filled(e4m3fn, {4096, 1}, 3), fast));
    EXPECT_EQ(trial.verdict({3 * 4096}), "passed");
    EXPECT_NE(trial.verdict({3 * 4095}), "passed");
  }
}

TEST(IntMm, IsExact) {
  const Trial trial(
      {.op = "_int_mm", .inputs = {filled(i8, {1, 1000}, -128), filled(i8, {1000, 1}, 127)}});
  EXPECT_EQ(trial.verdict({-16256000}), "passed");
  EXPECT_EQ(trial.verdict({-16256001}), "wrong_value");
}

}  // namespace
}  // namespace opcert::test
