// The rules for reductions, scans, row ops and products: what must pass, and what must not.
#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/judge/judge.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace opcert {
namespace {

using Numbers = std::vector<double>;

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t long_row = 100000;
const Attrs last_dim{{"dim", std::int64_t{-1}}};

Array array_of(DType dtype, const Numbers& values) {
  const std::vector<Scalar> scalars(values.begin(), values.end());
  return Array::of(dtype, scalars);
}

InputSpec tensor(DType dtype, const Dims& shape, const Numbers& values) {
  return InputSpec::tensor(dtype, Layout::row_major(shape),
                           DataSpec::custom(array_of(dtype, values)));
}
InputSpec row(DType dtype, const Numbers& values) {
  return tensor(dtype, {std::ssize(values)}, values);
}

// 1, -1, 2, -2, ..., whose sum is 0.
Numbers cancelling(std::int64_t length) {
  Numbers values(length);
  for (std::int64_t i = 0; i < length; ++i) values[i] = (1 + i / 2 % 2) * (i % 2 == 0 ? 1 : -1);
  return values;
}

std::string verdict(const Case& test, const Numbers& answer, Accuracy accuracy = Accuracy::strict) {
  static const Catalogue catalogue = Catalogue::builtin();
  const Op& op = catalogue.at(test.op);
  const Inference inference = infer(op.spec, test);
  if (inference.validity == Validity::invalid) return "invalid";
  const std::vector<Values> inputs = materialise(test);
  const DType stored = test.outs.empty() ? inference.results[0].dtype : test.outs[0].dtype;
  const Call call{inputs, resolve_attrs(op.spec, test), inference.results, {stored}, accuracy};
  const Array got = array_of(stored, answer);
  const Observed observed{[&](auto begin, auto count) { return got.slice(begin, count); }};
  const Outcome outcome = judge(op.reference, call, {&observed, 1});
  return std::string(outcome.passed() ? "passed" : name(outcome.kind));
}

std::string along(const char* op, DType dtype, const Numbers& x, const Numbers& answer) {
  return verdict({.op = op, .attrs = last_dim, .inputs = {row(dtype, x)}}, answer);
}

TEST(Sum, PassesInAnyOrder) {
  const Numbers x{0x1p25, 1.5, -0x1p25};
  EXPECT_EQ(along("sum", f32, x, {1.5}), "passed");
  EXPECT_EQ(along("sum", f32, x, {0}), "passed");
  EXPECT_EQ(along("sum", f32, x, {16}), "wrong_value");
  EXPECT_EQ(along("sum", f64, x, {0}), "wrong_value");
}

TEST(Sum, MissesNoTermOfALongExactRow) {
  for (const DType dtype : {f16, bf16, f32, f64}) {
    EXPECT_EQ(along("sum", dtype, cancelling(long_row), {0}), "passed");
    EXPECT_EQ(along("sum", dtype, cancelling(long_row), {1}), "wrong_value");
    EXPECT_EQ(along("mean", dtype, cancelling(long_row), {1e-12}), "passed");
    EXPECT_EQ(along("mean", dtype, cancelling(long_row), {1.0 / long_row}), "wrong_value");
  }
}

TEST(Sum, FailsA16BitAccumulatorEvenWhenFast) {
  const Case ones{.op = "sum", .inputs = {row(f16, Numbers(4096, 1))}};
  EXPECT_EQ(verdict(ones, {4096}), "passed");
  EXPECT_EQ(verdict(ones, {2048}, Accuracy::fast), "wrong_value");
}

TEST(Sum, MayOverflowOnlyWhereSomeOrderDoes) {
  EXPECT_EQ(along("sum", f32, {3e38, 3e38, -3e38}, {inf}), "passed");
  EXPECT_EQ(along("sum", f32, {3e38, 3e38, -3e38}, {nan}), "wrong_value");
  EXPECT_EQ(along("sum", f32, {3e38, -3e38}, {inf}), "wrong_value");
  EXPECT_EQ(along("sum", f16, {6e4, 6e4, -6e4}, {inf}), "wrong_value");
  EXPECT_EQ(along("sum", f32, {inf, 1, -inf}, {nan}), "passed");
}

TEST(Sum, CastsFirst) {
  const Case test{.op = "sum", .attrs = {{"dtype", "i32"}}, .inputs = {row(f32, {1.5, 1.75})}};
  EXPECT_EQ(verdict(test, {2}), "passed");
  EXPECT_EQ(verdict(test, {3}), "wrong_value");
}

TEST(Reductions, TakeAnySetOfDims) {
  const Case test{.op = "sum",
                  .attrs = {{"dim", Integers{-1, 0}}},
                  .inputs = {tensor(i8, {2, 2, 2}, {100, 100, 3, 4, 100, 100, 7, 8})}};
  EXPECT_EQ(verdict(test, {400, 22}), "passed");
  EXPECT_EQ(verdict(test, {22, 400}), "wrong_value");
}

TEST(Reductions, OfNothingGiveTheIdentity) {
  EXPECT_EQ(along("sum", f32, {}, {0}), "passed");
  EXPECT_EQ(along("prod", f32, {}, {1}), "passed");
  EXPECT_EQ(along("mean", f32, {}, {nan}), "passed");
  EXPECT_EQ(along("mean", f32, {}, {0}), "wrong_value");
  EXPECT_EQ(along("all", f32, {}, {1}), "passed");
  EXPECT_EQ(along("logsumexp", f32, {}, {-inf}), "passed");
  EXPECT_EQ(along("amax", f32, {}, {0}), "invalid");
}

TEST(Prod, KeepsTheSignOfZeroAndMindsOverflow) {
  EXPECT_EQ(along("prod", f32, {0, -3}, {0}), "wrong_zero_sign");
  EXPECT_EQ(along("prod", f32, {1e30, 1e30, 0}, {nan}), "passed");
  EXPECT_EQ(along("prod", f32, {1e30, 2, 0}, {nan}), "wrong_value");
  EXPECT_EQ(along("prod", f32, Numbers(long_row, -1), {-1}), "wrong_value");
}

TEST(Prod, MayLeaveTheRangeOfF16OnTheWayOnlyWhenFast) {
  EXPECT_EQ(along("prod", f16, {1000, 1000, 0}, {nan}), "inaccurate");
  EXPECT_EQ(along("prod", f16, {100, 100, 0}, {nan}), "wrong_value");
  EXPECT_EQ(along("prod", bf16, {1000, 1000, 0}, {nan}), "wrong_value");
}

TEST(Mean, IntoAnIntegerOutIsUnspecified) {
  const Case test{.op = "mean",
                  .call = CallForm::out,
                  .attrs = last_dim,
                  .inputs = {row(f32, {1, 2})},
                  .outs = {InputSpec::tensor(i64, Layout::row_major({}))}};
  EXPECT_EQ(infer(Catalogue::builtin().at("mean").spec, test).validity, Validity::unspecified);
}

TEST(Var, FailsOnePassOnALargeMean) {
  const Numbers x{10000, 10001, 10002, 10003};
  EXPECT_EQ(along("var", f32, x, {5.0 / 3}), "passed");
  // The sum of the squares is a multiple of 32 in f32.
  EXPECT_EQ(along("var", f32, x, {0}), "wrong_value");
  EXPECT_EQ(along("var", f32, x, {32.0 / 3}), "wrong_value");
  EXPECT_EQ(along("var", f32, x, {1.25}), "wrong_value");
  EXPECT_EQ(along("var", f32, {7, 7, 7}, {-1e-20}), "wrong_value");
  EXPECT_EQ(along("std", f32, {7}, {nan}), "passed");
}

TEST(Var, CannotLoseHalfOfALongRowInNoOrder) {
  const Array noise = generate(DataSpec::of(DataKind::normal, 5000, 1, 7), f32, {8192}, 0, 8192);
  Numbers x(noise.as<float>().begin(), noise.as<float>().end());
  EXPECT_EQ(along("var", f32, x, {1}), "passed");
  EXPECT_EQ(along("var", f32, x, {0}), "wrong_value");
  EXPECT_EQ(along("std", f32, x, {0.6}), "wrong_value");
  // A running mean of sorted values may be rounded the same way at every step.
  std::ranges::sort(x);
  EXPECT_EQ(along("std", f32, x, {0.6}), "passed");
}

TEST(Var, MayRefuseAWiderOutOfOneElementAsPyTorchDoes) {
  const auto validity = [](DType input, DType out, const Dims& shape, const Dims& reduced) {
    const Case test{.op = "var",
                    .call = CallForm::out,
                    .attrs = last_dim,
                    .inputs = {InputSpec::tensor(input, Layout::row_major(shape))},
                    .outs = {InputSpec::tensor(out, Layout::row_major(reduced))}};
    return infer(Catalogue::builtin().at("var").spec, test).validity;
  };
  EXPECT_EQ(validity(f16, f32, {3}, {}), Validity::optional);
  EXPECT_EQ(validity(bf16, f64, {1, 3}, {1}), Validity::optional);
  EXPECT_EQ(validity(f16, f32, {2, 3}, {2}), Validity::valid);
  EXPECT_EQ(validity(f16, bf16, {3}, {}), Validity::valid);
  EXPECT_EQ(validity(f32, f64, {3}, {}), Validity::valid);
}

TEST(Var, OfNothingIsZeroOnlyWithANegativeCorrection) {
  const Case test{.op = "var", .attrs = {{"correction", -1.0}}, .inputs = {row(f32, {})}};
  EXPECT_EQ(verdict(test, {0}), "passed");
  EXPECT_EQ(verdict(test, {nan}), "passed");
  EXPECT_EQ(along("var", f32, {}, {0}), "wrong_value");
}

TEST(LogSoftmax, IsNeverPositive) {
  EXPECT_EQ(along("log_softmax", f32, {-1e9, -1e9}, {0, 0}), "passed");
  EXPECT_EQ(along("log_softmax", f32, {-1e9, -1e9}, {50, 50}), "inaccurate");
}

TEST(Var, MayOverflowWhereWelfordsUpdateDoes) {
  EXPECT_EQ(along("var", f32, {0x1p62, -0x1p63, 0x1p62}, {inf}), "passed");
  EXPECT_EQ(along("var", f32, {0x1p60, -0x1p61, 0x1p60}, {inf}), "wrong_value");
}

TEST(Argmax, GivesTheFirstNanOrElseTheFirstExtreme) {
  EXPECT_EQ(along("argmax", f32, {1, 3, 3}, {1}), "passed");
  EXPECT_EQ(along("argmax", f32, {1, 3, 3}, {2}), "wrong_value");
  EXPECT_EQ(along("argmin", f32, {-inf, nan, nan}, {1}), "passed");
  EXPECT_EQ(along("amax", f32, {inf, nan}, {inf}), "wrong_value");
}

TEST(Scans, JudgeEachPrefixByItsOwnTerms) {
  EXPECT_EQ(along("cumsum", f32, {0.5, 0.25, 0x1p30}, {0.5, 0.75, 0x1p30}), "passed");
  EXPECT_EQ(along("cumsum", f32, {0.5, 0.25, 0x1p30}, {0.5, 0.7501, 0x1p30}), "wrong_value");
  EXPECT_EQ(along("cumsum", f32, {1, nan}, {nan, nan}), "wrong_value");
  EXPECT_EQ(along("cumprod", i32, {65536, 65536}, {65536, 0x1p32}), "passed");
  Numbers sums = cancelling(long_row);
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  EXPECT_EQ(along("cumsum", bf16, cancelling(long_row), sums), "passed");
  sums.back() = sums[long_row - 2];
  EXPECT_EQ(along("cumsum", bf16, cancelling(long_row), sums), "wrong_value");
}

TEST(Softmax, HasNoExcuseForOverflow) {
  EXPECT_EQ(along("softmax", f32, {100, 100, -inf}, {0.5, 0.5, 0}), "passed");
  EXPECT_EQ(along("softmax", f32, {100, 100, -inf}, {nan, nan, 0}), "wrong_value");
  EXPECT_EQ(along("softmax", f32, {-inf, -inf}, {0, 0}), "wrong_value");
  EXPECT_EQ(along("log_softmax", f32, {0, -200}, {0, -200}), "passed");
  EXPECT_EQ(along("log_softmax", f32, {0, -200}, {0, -inf}), "wrong_value");
  EXPECT_EQ(along("logsumexp", f32, {inf, 1}, {nan}), "wrong_value");
}

TEST(Softmax, MissesNoTermOfALongLevelRow) {
  const Numbers ones(long_row, 1);
  EXPECT_EQ(along("softmax", f32, ones, Numbers(long_row, 1.0 / long_row)), "passed");
  EXPECT_NE(along("softmax", f32, ones, Numbers(long_row, 1.0 / (long_row - 1))), "passed");
}

TEST(Norms, MayRoundBeforeTheWeight) {
  // The root mean square is 5, and 0.2 is 0.2001953125 in bf16.
  const Case test{.op = "rms_norm",
                  .attrs = {{"normalized_shape", Integers{2}}, {"eps", 0.0}},
                  .inputs = {row(bf16, {1, 7}), row(bf16, {1.125, 5})}};
  EXPECT_EQ(verdict(test, {0.225, 7}), "passed");
  EXPECT_EQ(verdict(test, {0.2001953125 * 1.125, 1.3984375 * 5}), "passed");
  EXPECT_EQ(verdict(test, {0.23, 7}), "wrong_value");
}

TEST(Norms, GiveZeroOrNanBesideAnInfinity) {
  const Case test{.op = "rms_norm",
                  .attrs = {{"normalized_shape", Integers{2}}},
                  .inputs = {row(f32, {1, inf}), InputSpec::absent()}};
  EXPECT_EQ(verdict(test, {0, nan}), "passed");
  EXPECT_EQ(verdict(test, {nan, nan}), "passed");
  EXPECT_EQ(verdict(test, {1, nan}), "wrong_value");
  EXPECT_EQ(verdict(test, {0, inf}), "wrong_value");
}

TEST(Norms, TakeEitherEpsilonForAMissingEpsButNothingBetween) {
  const Case test{.op = "rms_norm",
                  .attrs = {{"normalized_shape", Integers{1}}},
                  .inputs = {row(f16, {0x1p-5}), InputSpec::absent()}};
  EXPECT_EQ(verdict(test, {1}), "passed");
  EXPECT_EQ(verdict(test, {std::sqrt(0.5)}), "passed");
  EXPECT_EQ(verdict(test, {0.95}), "wrong_value");
}

TEST(Norms, PutEpsUnderTheRoot) {
  const Case test{.op = "layer_norm",
                  .attrs = {{"normalized_shape", Integers{2}}, {"eps", 3.0}},
                  .inputs = {row(f32, {4, 6}), InputSpec::absent(), InputSpec::absent()}};
  EXPECT_EQ(verdict(test, {-0.5, 0.5}), "passed");
  EXPECT_EQ(verdict(test, {-0.25, 0.25}), "wrong_value");
}

TEST(Mm, AdmitsTf32OnlyWhenFast) {
  const Case test{.op = "mm",
                  .inputs = {tensor(f32, {1, 2}, {1 + 0x1p-12, 1}), tensor(f32, {2, 1}, {1, 1})}};
  EXPECT_EQ(verdict(test, {2 + 0x1p-12}), "passed");
  EXPECT_EQ(verdict(test, {2}), "inaccurate");
  EXPECT_EQ(verdict(test, {2}, Accuracy::fast), "passed");
}

TEST(Mm, AdmitsPartialSumsThatOverflowF16OnlyWhenFast) {
  const auto dot = [](const Numbers& right) {
    return Case{.op = "mm",
                .inputs = {tensor(f16, {1, 2}, {300, 300}), tensor(f16, {2, 1}, right)}};
  };
  EXPECT_EQ(verdict(dot({300, -300}), {0}), "passed");
  EXPECT_EQ(verdict(dot({300, -300}), {nan}), "inaccurate");
  EXPECT_EQ(verdict(dot({300, -100}), {nan}), "wrong_value");
  EXPECT_EQ(verdict(dot({100, -100}), {inf}), "wrong_value");
}

TEST(Mm, MayLoseWhatTensorCoresDoBesideASubnormal) {
  // The second term alone is a tie in f16, which the first would break.
  const Case test{.op = "mm",
                  .inputs = {tensor(f16, {1, 2}, {0.005168914794921875, -3 * 0x1p-24}),
                             tensor(f16, {2, 1}, {-5 * 0x1p-24, 4380})}};
  EXPECT_EQ(verdict(test, {-1643 * 0x1p-21}), "passed");
  EXPECT_EQ(verdict(test, {-1642 * 0x1p-21}), "passed");
  EXPECT_NE(verdict(test, {-1641 * 0x1p-21}), "passed");
  EXPECT_EQ(verdict(test, {0}), "wrong_value");
}

TEST(Mm, MissesNoTermOfALongExactProduct) {
  const Case test{.op = "mm",
                  .inputs = {tensor(f32, {1, long_row}, cancelling(long_row)),
                             tensor(f32, {long_row, 1}, Numbers(long_row, 3))}};
  EXPECT_EQ(verdict(test, {0}), "passed");
  EXPECT_EQ(verdict(test, {3}), "wrong_value");
}

TEST(Addmm, IgnoresItsInputWithBetaZero) {
  const Case test{.op = "addmm",
                  .attrs = {{"beta", std::int64_t{0}}, {"alpha", 0.5}},
                  .inputs = {row(f32, {nan}), tensor(f32, {1, 1}, {3}), tensor(f32, {1, 1}, {5})}};
  EXPECT_EQ(verdict(test, {7.5}), "passed");
  EXPECT_EQ(verdict(test, {nan}), "wrong_value");
}

}  // namespace
}  // namespace opcert
