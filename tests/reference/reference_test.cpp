// The references of the core ops: what they must admit, and what they must not.
#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/judge/judge.h>
#include <opcert/reference/arrays/piecewise.h>
#include <opcert/specs/decimal.h>
#include <opcert/specs/files/case_file.h>

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace opcert {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

// A case as its op's reference sees it.
class Question {
 public:
  explicit Question(const Case& test, Accuracy accuracy = Accuracy::strict)
      : op_(catalogue().at(test.op)),
        inference_(infer(op_.spec, test)),
        inputs_(materialise(test)),
        call_{inputs_, resolve_attrs(op_.spec, test), inference_.results, {}, accuracy} {
    if (valid()) call_.stored = {test.outs.empty() ? call_.results[0].dtype : test.outs[0].dtype};
  }

  bool valid() const { return !inference_.results.empty(); }
  std::int64_t size() const { return call_.results[0].shape.product(); }
  Expected expect(std::int64_t begin, std::int64_t count) const {
    return op_.reference.expect(call_, {0, begin, count});
  }
  Outcome check(const Claim& claim) const {
    return check_claim(claim, inference_, op_.reference, call_);
  }
  Outcome answer(const Array& got) const {
    const Observed observed{[&](auto begin, auto count) { return got.slice(begin, count); }};
    return judge(op_.reference, call_, {&observed, 1});
  }

 private:
  static const Catalogue& catalogue() {
    static const Catalogue builtin = Catalogue::builtin();
    return builtin;
  }

  const Op& op_;
  Inference inference_;
  std::vector<Values> inputs_;
  Call call_;
};

InputSpec tensor(const Array& values) {
  return InputSpec::tensor(values.dtype(), Layout::row_major({values.size()}),
                           DataSpec::custom(values));
}
InputSpec generated(DType dtype, const Dims& shape, const DataSpec& data = {}) {
  return InputSpec::tensor(dtype, Layout::row_major(shape), data);
}
Array one(DType dtype, const Scalar& value) { return Array::of(dtype, {&value, 1}); }

template <class Word>
Array bits(DType dtype, std::initializer_list<Word> words) {
  Array array(dtype, std::ssize(words));
  std::ranges::copy(words, array.as<Word>().begin());
  return array;
}
Array bytes(DType dtype, std::initializer_list<std::uint8_t> values) { return bits(dtype, values); }

std::string verdict(const Case& test, const Array& got, Accuracy accuracy = Accuracy::strict) {
  const Outcome outcome = Question(test, accuracy).answer(got);
  return std::string(outcome.passed() ? "passed" : name(outcome.kind));
}

Case copy_case(const InputSpec& x, DType dtype, const Dims& shape) {
  return {.op = "copy", .call = CallForm::out, .inputs = {x}, .outs = {generated(dtype, shape)}};
}
std::string copied(const Array& x, const Array& got) {
  return verdict(copy_case(tensor(x), got.dtype(), {got.size()}), got);
}

Case round_case(DType dtype, double x, std::int64_t decimals) {
  return {.op = "round", .attrs = {{"decimals", decimals}}, .inputs = {tensor(one(dtype, x))}};
}
std::string rounded(DType dtype, double x, std::int64_t decimals, double got) {
  return verdict(round_case(dtype, x, decimals), one(dtype, got));
}

TEST(Reference, AdmitsPyTorchsResults) {
  for (const std::string file : {"copy", "corners", "join", "round", "shift"}) {
    const std::vector<Case> cases = read_case_file("cases/" + file + ".json");
    ASSERT_FALSE(cases.empty());
    for (const Case& test : cases) {
      const Outcome outcome = Question(test).check(test.expect.value());
      EXPECT_TRUE(outcome.passed()) << outcome.message << format_cases({&test, 1});
    }
  }
}

TEST(Reference, RefusesPyTorchsMovementsWithAnyOneElementChanged) {
  int changed = 0;
  for (const Case& test : read_case_file("cases/corners.json")) {
    if (test.expect->error || main_dtype(test) != i16) continue;
    const Array& right = test.expect->results[0].values;
    const Question question(test);
    for (std::int64_t i = 0; i < right.size(); ++i, ++changed) {
      Array wrong = right.clone();
      *wrong.at(i) ^= std::byte{1};
      ASSERT_TRUE(question.answer(wrong).failed()) << i << format_cases({&test, 1});
    }
  }
  EXPECT_GT(changed, 500);
}

TEST(Reference, GivesTheSameForAnyRangeAsForTheWhole) {
  for (const Case& test : read_case_file("cases/corners.json")) {
    const Question question(test);
    if (!question.valid() || test.op == "round" || question.size() <= 8) continue;
    const Array whole = question.expect(0, question.size()).value;
    for (std::int64_t begin = 0; begin < whole.size(); ++begin) {
      for (std::int64_t count = 1; begin + count <= whole.size(); ++count) {
        ASSERT_TRUE(question.expect(begin, count).value == whole.slice(begin, count))
            << begin << " +" << count << format_cases({&test, 1});
      }
    }
  }
}

TEST(Reference, ReadsOnlyWhatARangeOfAHugeResultNeeds) {
  constexpr std::int64_t n = std::int64_t{1} << 32;
  const InputSpec x = generated(i64, {n, 2}, DataSpec::of(DataKind::arange));
  const auto last_three = [](const Case& test) {
    const Question question(test);
    return question.expect(question.size() - 3, 3).value;
  };
  const auto wholes = [](std::int64_t a, std::int64_t b, std::int64_t c) {
    return bits<std::int64_t>(i64, {a, b, c});
  };
  EXPECT_TRUE(last_three({.op = "fft_fftshift", .inputs = {x}}) == wholes(n - 4, n - 1, n - 2));
  EXPECT_TRUE(last_three({.op = "roll", .attrs = {{"shifts", std::int64_t{-1}}}, .inputs = {x}}) ==
              wholes(2 * n - 2, 2 * n - 1, 0));
  EXPECT_TRUE(last_three({.op = "hstack", .inputs = {x, x}}) ==
              wholes(2 * n - 1, 2 * n - 2, 2 * n - 1));
  const InputSpec column = generated(i64, {n, 1}, DataSpec::of(DataKind::arange));
  EXPECT_TRUE(last_three(copy_case(column, i64, {n, 2})) == wholes(n - 2, n - 1, n - 1));
}

InputSpec given(DType dtype, const Dims& shape, std::initializer_list<double> values) {
  return generated(dtype, shape, DataSpec::custom(Array::of(dtype, values)));
}

TEST(Product, IsRoundedBeforeItsAddendOnlyToNearestAndIfBetaIsOne) {
  // The product is 2048 + `last`, where f16 has steps of 2.
  const auto added = [](double last, double beta, double got) {
    return verdict({.op = "addmm",
                    .attrs = {{"beta", beta}},
                    .inputs = {given(f16, {1, 1}, {-2048 / beta}), given(f16, {1, 2}, {2048, last}),
                               given(f16, {2, 1}, {1, 1})}},
                   one(f16, got));
  };
  EXPECT_EQ(added(1.75, 1, 1.75), "passed");
  EXPECT_EQ(added(1.75, 1, 2), "passed");
  EXPECT_EQ(added(1.75, 1, 1), "inaccurate");
  EXPECT_EQ(added(1.75, 2, 2), "inaccurate");
}

TEST(Product, FlushesOnlyInATransposedConvolution) {
  const auto flushed = [](const char* op, DType dtype, double x) {
    return verdict({.op = op,
                    .inputs = {given(dtype, {1, 1, 1}, {x}), given(dtype, {1, 1, 1}, {1}),
                               InputSpec::absent()}},
                   one(dtype, 0.0));
  };
  EXPECT_EQ(flushed("conv_transpose1d", f32, 1e-38), "passed");
  EXPECT_NE(flushed("conv_transpose1d", f32, 1e-37), "passed");
  EXPECT_NE(flushed("conv_transpose1d", f64, 1e-308), "passed");
  EXPECT_NE(flushed("conv1d", f32, 1e-38), "passed");
}

TEST(Loss, OfOnlyIgnoredTargetsMayBeZeroWithoutABatchAlone) {
  const auto ignored = [](const Dims& input, const Dims& target, double got) {
    return verdict(
        {.op = "nll_loss",
         .inputs = {generated(f32, input), given(i64, target, {-100}), InputSpec::absent()}},
        one(f32, got));
  };
  EXPECT_EQ(ignored({3}, {}, nan), "passed");
  EXPECT_EQ(ignored({3}, {}, 0), "passed");
  EXPECT_EQ(ignored({3}, {}, 1), "wrong_value");
  EXPECT_EQ(ignored({1, 3}, {1}, 0), "wrong_value");
}

TEST(Cast, KeepsEveryBitWithinADTypeButNotAcrossTwo) {
  const Array signalling = bits<std::uint16_t>(f16, {0x7c01});
  EXPECT_EQ(copied(signalling, signalling), "passed");
  EXPECT_EQ(copied(signalling, bits<std::uint16_t>(f16, {0x7e01})), "wrong_value");
  EXPECT_EQ(copied(signalling, bits<std::uint32_t>(f32, {0xffffffff})), "passed");
  EXPECT_EQ(copied(signalling, one(f32, inf)), "wrong_value");
  EXPECT_EQ(copied(one(f32, -0.0), one(f16, 0.0)), "wrong_zero_sign");
}

TEST(Cast, TakesAnyBoolByteAsOne) {
  const Array x = bytes(boolean, {0, 2, 255});
  EXPECT_EQ(copied(x, x), "passed");
  EXPECT_EQ(copied(x, bytes(boolean, {0, 1, 1})), "passed");
  EXPECT_EQ(copied(x, bytes(boolean, {0, 3, 1})), "wrong_value");
  EXPECT_EQ(copied(x, bytes(u8, {0, 1, 1})), "passed");
  EXPECT_EQ(copied(x, bytes(u8, {0, 2, 255})), "wrong_value");
  EXPECT_EQ(copied(bytes(u8, {2}), bytes(boolean, {2})), "wrong_value");
  EXPECT_EQ(copied(one(i32, 256.0), bytes(boolean, {0})), "wrong_value");
  EXPECT_EQ(copied(one(c64, std::complex(0.0, 1.0)), bytes(boolean, {0})), "wrong_value");
  const Case joined{.op = "cat", .inputs = {tensor(x), tensor(x)}};
  EXPECT_EQ(verdict(joined, bytes(boolean, {0, 2, 255, 0, 1, 1})), "passed");
  EXPECT_EQ(verdict(joined, bytes(boolean, {0, 2, 255, 1, 1, 1})), "wrong_value");
}

TEST(Cast, LeavesOnlyTheElementsThatDoNotFitUnspecified) {
  const Array x = Array::of(f32, {127.9, -128.9, 128, -129, nan, inf});
  EXPECT_EQ(copied(x, Array::of(i8, {127, -128, 1, 2, 3, 4})), "passed");
  EXPECT_EQ(copied(x, Array::of(i8, {-128, -128, 1, 2, 3, 4})), "wrong_value");
  EXPECT_EQ(copied(x, Array::of(i8, {127, 127, 1, 2, 3, 4})), "wrong_value");
  EXPECT_EQ(copied(one(f32, -0.9), one(u8, 255.0)), "wrong_value");
  EXPECT_EQ(copied(one(f64, 0x1p63), one(i64, 7.0)), "passed");
  EXPECT_EQ(copied(one(f64, -0x1p63), one(i64, 7.0)), "wrong_value");
}

TEST(Cast, RoundsTo16BitsOnceOrThroughF32) {
  const Array past_tie = one(f64, 1 + 0x1p-11 + 0x1p-40);
  EXPECT_EQ(copied(past_tie, one(f16, 1 + 0x1p-10)), "passed");
  EXPECT_EQ(copied(past_tie, one(f16, 1.0)), "passed");
  EXPECT_EQ(copied(one(f32, 1 + 0x1p-11 + 0x1p-23), one(f16, 1.0)), "wrong_value");
  EXPECT_EQ(copied(one(f32, 1 + 0x1p-8), one(bf16, 1 + 0x1p-7)), "wrong_value");
  const Array whole = one(i64, std::int64_t{0x1010000000000001});
  EXPECT_EQ(copied(whole, one(bf16, 0x1.02p60)), "passed");
  EXPECT_EQ(copied(whole, one(bf16, 0x1p60)), "passed");
}

TEST(Cast, TakesIntegersStraightToTheirTarget) {
  const Array past_tie = one(i64, -std::int64_t{0x1000001000000001});
  EXPECT_EQ(copied(past_tie, one(f32, -0x1.000002p60)), "passed");
  EXPECT_EQ(copied(past_tie, one(f32, -0x1p60)), "wrong_value");
  const Case joined{.op = "cat",
                    .call = CallForm::out,
                    .inputs = {tensor(one(i32, 2049.0)), tensor(one(f16, 1.0))},
                    .outs = {generated(f32, {2})}};
  EXPECT_EQ(verdict(joined, Array::of(f32, {2049, 1})), "passed");
  EXPECT_EQ(verdict(joined, Array::of(f32, {2048, 1})), "wrong_value");
}

TEST(Cast, FlushesSubnormalsOnlyUnderFast) {
  EXPECT_EQ(copied(one(f32, 0x1p-130), one(bf16, 0x1p-130)), "passed");
  EXPECT_EQ(copied(one(f32, 0x1p-130), one(f64, 0.0)), "inaccurate");
  EXPECT_EQ(copied(one(f64, 0x1p-130), one(f32, 0.0)), "inaccurate");
  EXPECT_EQ(copied(one(f32, 0x1p-126), one(f64, 0.0)), "wrong_value");
  EXPECT_EQ(copied(one(f32, 0x1p-130), one(f32, 0.0)), "wrong_value");
}

// The references round with Eigen, and specs with code of its own.
TEST(Cast, AgreesWithSpecsAroundEveryTieOfThe16BitTypes) {
  for (const DType dtype : {f16, bf16}) {
    std::vector<Scalar> values;
    for (std::uint16_t word = 0; std::isfinite(decode_16(dtype, word + 1)); ++word) {
      const double tie = (decode_16(dtype, word) + decode_16(dtype, word + 1)) / 2;
      values.insert(values.end(), {next_after(f64, tie, -1), -tie, next_after(f64, tie, 1)});
    }
    const Array x = Array::of(f64, values);
    const Question question(copy_case(tensor(x), dtype, {x.size()}));
    EXPECT_TRUE(question.expect(0, x.size()).value == x.converted(dtype)) << name(dtype);
  }
}

TEST(Round, SendsTiesToEvenAndKeepsTheSignOfZero) {
  EXPECT_EQ(rounded(f32, 2.5, 0, 2), "passed");
  EXPECT_EQ(rounded(f32, 2.5, 0, 3), "wrong_value");
  EXPECT_EQ(rounded(f32, 0.5 - 0x1p-25, 0, 1), "wrong_value");
  EXPECT_EQ(rounded(f64, -0.3, 0, 0.0), "wrong_zero_sign");
  EXPECT_EQ(rounded(f64, -0.004, 2, 0.0), "wrong_zero_sign");
  EXPECT_EQ(rounded(f32, 0.125, 2, 0.13), "wrong_value");
  EXPECT_EQ(rounded(bf16, 25, -1, 20), "passed");
  EXPECT_NE(rounded(bf16, 25, -1, 30), "passed");
  EXPECT_EQ(rounded(f32, inf, 2, nan), "wrong_value");
}

TEST(Round, AdmitsTheFormulaAndTheExactResultButNothingBetween) {
  // The double 2.675 is 2.67499999999999982..., but its product with 100 rounds to the tie 267.5.
  EXPECT_EQ(rounded(f64, 2.675, 2, 2.68), "passed");
  EXPECT_EQ(rounded(f64, 2.675, 2, 2.67), "passed");
  EXPECT_EQ(rounded(f64, 2.675, 2, 2.675), "wrong_value");
  EXPECT_EQ(rounded(f64, 2.674, 2, 2.68), "wrong_value");
  EXPECT_EQ(rounded(f64, 2.674, 2, static_cast<float>(2.67)), "wrong_value");
}

TEST(Round, AdmitsAndCountsOverflowOnlyWhereTheFormulaHasIt) {
  const Outcome outcome = Question(round_case(f16, 100.0625, 3)).answer(one(f16, inf));
  EXPECT_TRUE(outcome.passed());
  EXPECT_EQ(outcome.notes,
            (std::vector<Note>{{.text = "other decimal rounding"}, {.text = "overflow"}}));
  EXPECT_EQ(rounded(f16, 100.0625, 3, 100.0625), "passed");
  EXPECT_EQ(rounded(f16, 100.0625, 3, -inf), "wrong_value");
  EXPECT_EQ(rounded(f16, 60, 3, inf), "wrong_value");
  EXPECT_EQ(rounded(f32, 1e38, 1, inf), "passed");
  EXPECT_EQ(rounded(f32, 1e38, 1, 1e38), "passed");
  EXPECT_EQ(rounded(f32, 1e37, 1, inf), "wrong_value");
}

TEST(Round, TakesAnyNumberOfDecimals) {
  constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
  EXPECT_EQ(rounded(f64, 0.1, most, 0.1), "passed");
  EXPECT_EQ(rounded(f64, 0.1, most, nan), "passed");
  EXPECT_EQ(rounded(f64, 0.1, most, 0.0), "wrong_value");
  EXPECT_EQ(rounded(f64, -1e308, -most - 1, -0.0), "passed");
  EXPECT_EQ(rounded(f64, 1.6e-310, 310, 2e-310), "passed");
  EXPECT_EQ(rounded(f64, 1.6e-310, 310, 1.6e-310), "wrong_value");
}

TEST(Round, AdmitsAReciprocalOnlyUnderFast) {
  // In f32, 9 * 0.1 is one step above 9 / 10.
  const double product = next_after(f32, 0.9, 1);
  EXPECT_EQ(rounded(f32, 0.93, 1, product), "inaccurate");
  EXPECT_EQ(verdict(round_case(f32, 0.93, 1), one(f32, product), Accuracy::fast), "passed");
  EXPECT_EQ(rounded(f32, 0.93, 1, next_after(f32, 0.9, 4)), "wrong_value");
  EXPECT_EQ(rounded(f32, 25, -1, 30), "inaccurate");
  EXPECT_EQ(rounded(f32, 25, -1, 25), "wrong_value");
  EXPECT_EQ(rounded(f32, 24, -1, 30), "wrong_value");
  EXPECT_EQ(rounded(f16, 0.93, 1, next_after(f16, 0.9, 2)), "wrong_value");
}

// The reference has short cuts to the exact result; the digits have none.
TEST(Round, AdmitsWhatRoundingTheDigitsGives) {
  for (const DType dtype : floating_dtypes.list()) {
    for (const std::int64_t decimals : {-10, -4, -1, 1, 2, 5, 10, 15}) {
      const double unit = std::pow(10.0, -decimals);
      for (const DataSpec& data : {DataSpec::of(DataKind::ties, unit, 0),
                                   DataSpec::of(DataKind::uniform, 0, 1e7 * unit)}) {
        const Array x = generate(data, dtype, {2500}, 0, 2500);
        Array exact = x.clone();
        for (std::int64_t i = 0; i < x.size(); ++i) {
          const double value = to_double(x.get(i));
          if (!std::isfinite(value)) continue;
          exact.set(i, parse_rounded(dtype, Decimal::of(value).rounded(decimals).text()));
        }
        const Case test{.op = "round", .attrs = {{"decimals", decimals}}, .inputs = {tensor(x)}};
        EXPECT_EQ(verdict(test, exact), "passed") << name(dtype) << " " << decimals;
      }
    }
  }
}

TEST(Piecewise, GivesEachElementWhatItsOwnPieceAllows) {
  constexpr std::int64_t size = 20000;
  constexpr std::int64_t middle = size / 2;
  const Expected whole = piecewise(size, [](std::int64_t begin, std::int64_t count) -> Expected {
    const auto plus = [&](double offset) {
      return generate(DataSpec::of(DataKind::arange, offset, 1), f32, {size}, begin, count);
    };
    if (middle < begin || middle >= begin + count)
      return {.value = plus(0), .leeway = leeway::zero_sign};
    return {plus(0), plus(-1), plus(1), {plus(7)}, leeway::or_nan};
  });
  const auto at = [&](std::int64_t i) {
    return std::vector<double>{whole.value.as<float>()[i], whole.low.as<float>()[i],
                               whole.high.as<float>()[i], whole.alternatives.at(0).as<float>()[i],
                               static_cast<double>(whole.leeway | whole.element_leeway.at(i))};
  };
  EXPECT_EQ(at(5), (std::vector<double>{5, 5, 5, 5, leeway::zero_sign}));
  EXPECT_EQ(at(middle), (std::vector<double>{10000, 9999, 10001, 10007, leeway::or_nan}));
  EXPECT_EQ(at(19999), (std::vector<double>{19999, 19999, 19999, 19999, leeway::zero_sign}));
}

TEST(Decimal, RoundsDigitsToEven) {
  const auto round = [](double x, int places) {
    return parse_rounded(f64, Decimal::of(x).rounded(places).text());
  };
  EXPECT_EQ(round(0.5, 0), 0);
  EXPECT_EQ(round(0.375, 2), 0.38);
  EXPECT_EQ(round(-0.125, 2), -0.12);
  EXPECT_EQ(round(0.05, 1), 0.1);  // the double is a little more
  EXPECT_EQ(round(9950, -2), 10000);
  EXPECT_EQ(round(49, -3), 0);
  EXPECT_EQ(round(-std::numeric_limits<double>::max(), -308), -inf);
  EXPECT_EQ(round(std::numeric_limits<double>::denorm_min(), 324), 0x1p-1074);
}

}  // namespace
}  // namespace opcert
