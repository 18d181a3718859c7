// Intervals from errors, and the value that carries its own.
#include <opcert/harness/judge/compare.h>
#include <opcert/reference/bounded.h>

#include <gtest/gtest.h>

namespace opcert {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double u = 0x1p-24;

using Value = Bounded<double>;

bool admits(DType own, DType stored, double value, double error, double got,
            Accuracy accuracy = Accuracy::strict) {
  const ResultSpec result{own, {1}};
  const Call call{.results = {&result, 1}, .stored = {stored}, .accuracy = accuracy};
  const Eigen::ArrayXd values = Eigen::ArrayXd::Constant(1, value);
  const Eigen::ArrayXd errors = Eigen::ArrayXd::Constant(1, error);
  return compare(Array::of(stored, {got}), expect_within(call, 0, values, errors), {})
      .matches.empty();
}

TEST(Bound, RoundsItsEndsOnce) {
  // Just above a tie of f16: by way of f32 it would go down to 1.
  EXPECT_TRUE(admits(f16, f16, 1 + 0x1p-11 + 0x1p-30, 0, 1 + 0x1p-10));
  EXPECT_FALSE(admits(f16, f16, 1 + 0x1p-11 + 0x1p-30, 0, 1));
  EXPECT_TRUE(admits(f16, f16, 1 + 0x1p-11 + 0x1p-30, u, 1));
}

TEST(Bound, GoesThroughTheResultsOwnDtype) {
  EXPECT_TRUE(admits(f16, f32, 2049, 0, 2048));
  EXPECT_FALSE(admits(f16, f32, 2049, 0, 2049));
}

TEST(Bound, MindsTheEdgesOfTheRange) {
  EXPECT_TRUE(admits(f16, f16, 65519, 2, inf));
  EXPECT_FALSE(admits(f16, f16, 65500, 2, inf));
  EXPECT_FALSE(admits(f32, f32, inf, inf, 1));
  EXPECT_FALSE(admits(f32, f32, -0.0, 0, 0.0));
  EXPECT_FALSE(admits(f32, f32, 1e-40, 1e-45, 0));
  EXPECT_TRUE(admits(f32, f32, 1e-40, 1e-45, 0, Accuracy::fast));
}

TEST(Bounded, SumsHoldForAnyOrder) {
  BoundedArray<double> x(3);
  x << 0x1p25, 1.5, -0x1p25;
  EXPECT_EQ(x.sum().value(), 1.5);
  EXPECT_DOUBLE_EQ(x.sum().error(), 2 * u * (0x1p26 + 1.5));
  x << 3, -5, 7;
  EXPECT_EQ((x * x).sum().error(), 0);
}

TEST(Bounded, CoversTheFormulaInF32) {
  for (int i = -400; i <= 400; ++i) {
    const float x = static_cast<float>(i) * 0.0371F;
    const auto formula = [](auto v) {
      using std::cos, std::erf, std::exp, std::log, std::sin, std::sqrt, std::tanh;
      return v / (1 + exp(-v)) + tanh(v) * erf(v) - log(v * v + 1) * sin(v) / sqrt(2 + cos(v));
    };
    const Value bounded = formula(Value(x));
    EXPECT_LE(std::abs(formula(x) - bounded.value()), bounded.error()) << x;
    EXPECT_LT(bounded.error(), 400 * u) << x;
    EXPECT_EQ(bounded.leeway(), leeway::none) << x;
  }
}

TEST(Bounded, AdmitsWhatAnOverflowLeadsTo) {
  const Value sigmoid = 1 / (1 + exp(Value(100)));
  EXPECT_GE(sigmoid.error(), sigmoid.value());
  EXPECT_EQ(sigmoid.leeway(), leeway::none);
  EXPECT_EQ(log(exp(Value(100))).leeway(), leeway::or_infinity);
  EXPECT_EQ(exp(Value(100)).leeway(), leeway::none);
}

TEST(Bounded, MarksWhatMayBeRoundedTo16Bits) {
  EXPECT_EQ(may_round_to(f32, Value(1.5)).error(), 0);
  EXPECT_EQ(may_round_to(bf16, Value(1.5)).error(), 1.5 * 0x1p-8);
  EXPECT_EQ(may_round_to(f16, Value(70000)).leeway(), leeway::or_infinity);
}

}  // namespace
}  // namespace opcert
