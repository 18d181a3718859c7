// The judge, on made-up references.
#include <opcert/harness/judge/judge.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>

namespace opcert {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

Array floats(std::initializer_list<double> values) { return Array::of(f32, values); }

template <class Word>
Array bits(DType dtype, std::initializer_list<Word> words) {
  Array array(dtype, std::ssize(words) * sizeof(Word) / size_of(dtype));
  std::ranges::copy(words, array.as<Word>().begin());
  return array;
}
Array halves(std::initializer_list<std::uint16_t> words) { return bits(f16, words); }

Observed observed(const Array& got, const Array& poison = {}) {
  return {[got](std::int64_t begin, std::int64_t count) { return got.slice(begin, count); },
          poison};
}

// One small result, and what to expect of it.
struct Trial {
  Expected strict;
  std::optional<Expected> fast;
  Array poison;
  std::vector<Values> inputs;
  Dims shape{strict.value.size()};

  Outcome run(const Array& got) const {
    const Reference reference{"made_up", [&](const Call& call, const Range& /*range*/) {
                                return call.accuracy == Accuracy::fast ? fast.value_or(strict)
                                                                       : strict;
                              }};
    const ResultSpec result{got.dtype(), shape};
    const Observed one = observed(got, poison);
    return judge(reference, {inputs, {}, {&result, 1}, {got.dtype()}}, {&one, 1});
  }
  std::string operator()(const Array& got) const {
    const Outcome outcome = run(got);
    return std::string(outcome.passed() ? "passed" : name(outcome.kind));
  }
};

// Element i of every result is i.
Expected counting(const Call& /*call*/, const Range& range) {
  Array values(i32, range.count);
  std::int64_t next = range.begin;
  for (std::int32_t& value : values.as<std::int32_t>()) value = static_cast<std::int32_t>(next++);
  return {.value = values};
}
Array counted(std::int64_t size) { return counting({}, {0, 0, size}).value; }

TEST(Judge, SeesAnyOneBitInAnyDType) {
  for (const DType dtype : all_dtypes.list()) {
    const Trial trial{{.value = Array::of(dtype, {1, 1, 1})}};
    EXPECT_EQ(trial(trial.strict.value.clone()), "passed");
    for (int bit = 0; bit < 8 * size_of(dtype); ++bit) {
      Array got = trial.strict.value.clone();
      got.at(2)[bit / 8] ^= std::byte{1} << (bit % 8);
      const Outcome outcome = trial.run(got);
      ASSERT_TRUE(outcome.failed()) << name(dtype) << " bit " << bit;
      EXPECT_TRUE(outcome.mismatch->first == Dims{2});
    }
  }
}

TEST(Judge, AdmitsAnIntervalWithItsEnds) {
  for (const DType dtype : {i8, i64, f16, bf16, f32, f64}) {
    const auto one = [&](double value) { return Array::of(dtype, {value}); };
    const Trial trial{{.value = one(1), .low = one(-2), .high = one(3)}};
    for (const double got : {-2.0, -0.0, 3.0}) EXPECT_EQ(trial(one(got)), "passed") << got;
    for (const double got : {-3.0, 4.0}) EXPECT_EQ(trial(one(got)), "wrong_value") << got;
    EXPECT_EQ(trial.run(one(4)).mismatch->allowed, "-2 to 3");
  }
  const Trial unsigned_trial{{Array::of(u8, {127}), Array::of(u8, {100}), Array::of(u8, {200})}};
  EXPECT_EQ(unsigned_trial(Array::of(u8, {200})), "passed");
  EXPECT_EQ(unsigned_trial(Array::of(u8, {201})), "wrong_value");
}

TEST(Judge, KeepsNanAndTheOtherZeroOutOfIntervals) {
  const auto within = [](double low, double high) {
    return Trial{{floats({low}), floats({low}), floats({high})}};
  };
  EXPECT_EQ(within(-inf, inf)(floats({inf})), "passed");
  EXPECT_EQ(within(-inf, inf)(floats({nan})), "wrong_value");
  EXPECT_EQ(within(-inf, inf)(floats({-nan})), "wrong_value");
  EXPECT_EQ(within(1, nan)(floats({2})), "wrong_value");
  EXPECT_EQ(within(0.0, 0.0)(floats({-0.0})), "wrong_zero_sign");
  EXPECT_EQ(within(0.0, 1)(floats({-0.0})), "passed");
}

TEST(Judge, GrantsEachLeewayAndNoMore) {
  const auto with = [](Leeway some, double value) {
    return Trial{{.value = floats({value}), .leeway = some}};
  };
  EXPECT_EQ(with(leeway::none, nan)(floats({-nan})), "wrong_value");
  EXPECT_EQ(with(leeway::nan_payload, nan)(floats({-nan})), "passed");
  EXPECT_EQ(with(leeway::nan_payload, nan)(floats({inf})), "wrong_value");
  EXPECT_EQ(with(leeway::nan_payload, 1)(floats({nan})), "wrong_value");
  EXPECT_EQ(with(leeway::zero_sign, 0.0)(floats({-0.0})), "passed");
  EXPECT_EQ(with(leeway::zero_sign, 1)(floats({-1})), "wrong_value");
  EXPECT_EQ(with(leeway::zero_sign, 1)(floats({0.0})), "wrong_value");
  EXPECT_EQ(with(leeway::or_nan, 1)(floats({nan})), "passed");
  EXPECT_EQ(with(leeway::or_nan, 1)(floats({inf})), "wrong_value");
  EXPECT_EQ(with(leeway::or_infinity, 1)(floats({-inf})), "passed");
  EXPECT_EQ(with(leeway::or_infinity, 1)(floats({nan})), "wrong_value");

  const Trial second{{.value = floats({1, 2}), .element_leeway = {0, leeway::unspecified}}};
  EXPECT_EQ(second(floats({1, 9})), "passed");
  EXPECT_EQ(second(floats({9, 2})), "wrong_value");
}

TEST(Judge, JudgesComplexPartsApart) {
  const auto complex = [](std::initializer_list<float> parts) { return bits(c64, parts); };
  const Trial trial{.strict = {.value = complex({1, 2, nan, 4}),
                               .element_leeway = {leeway::unspecified, leeway::nan_payload}},
                    .poison = complex({77, 77})};
  EXPECT_EQ(trial(complex({8, 9, -nan, 4})), "passed");
  EXPECT_EQ(trial(complex({1, 2, nan, nan})), "wrong_value");
  EXPECT_EQ(trial(complex({1, 2, nan, 77})), "unwritten_output");
  EXPECT_EQ(trial.run(complex({1, 2, 0, 0})).mismatch->count, 1);
}

TEST(Judge, NotesACaseThatNeedsAnAlternative) {
  const Trial trial{{.value = floats({1, 2}),
                     .alternatives = {floats({1, 3}), floats({1, inf})},
                     .alternative_note = "other"}};
  using Notes = std::vector<Note>;
  EXPECT_EQ(trial.run(floats({1, 2})).notes, Notes{});
  EXPECT_EQ(trial.run(floats({1, 3})).notes, Notes{{.text = "other"}});
  EXPECT_EQ(trial.run(floats({1, inf})).notes, (Notes{{.text = "other"}, {.text = "overflow"}}));
  EXPECT_EQ(trial(floats({3, 2})), "wrong_value");
  EXPECT_EQ(trial.run(floats({1, 2.5})).mismatch->allowed, "2 or 3 or inf");
}

TEST(Judge, TakesPoisonForUnwrittenEvenWhereNanPasses) {
  const Array poison = halves({0x7ea5});
  const auto expecting = [&](const Array& value, Leeway some) {
    return Trial{.strict = {.value = value, .leeway = some}, .poison = poison};
  };
  EXPECT_EQ(expecting(halves({0x3c00}), leeway::none)(poison), "unwritten_output");
  EXPECT_EQ(expecting(halves({0x3c00}), leeway::or_nan)(poison), "unwritten_output");
  EXPECT_EQ(expecting(halves({0x7e00}), leeway::nan_payload)(poison), "unwritten_output");
  EXPECT_EQ(expecting(halves({0x7e00}), leeway::nan_payload)(halves({0x7ea6})), "passed");
  EXPECT_EQ(expecting(halves({0x3c00}), leeway::unspecified)(poison), "passed");
  EXPECT_EQ(expecting(poison, leeway::none)(poison), "passed");
  const Trial inside{.strict = {floats({1}), floats({0}), floats({2})}, .poison = floats({1.5})};
  EXPECT_EQ(inside(floats({1.5})), "passed");
}

TEST(Judge, TakesANarrowIntegerAmongWrongOnesToEqualThePoisonByChance) {
  const Trial trial{.strict = {.value = Array::of(i8, {1, 2, -91, 4})},
                    .poison = Array::of(i8, {-91})};
  EXPECT_EQ(trial(Array::of(i8, {1, 2, -91, 4})), "passed");
  EXPECT_EQ(trial(Array::of(i8, {1, 3, -91, 4})), "wrong_value");
  EXPECT_EQ(trial(Array::of(i8, {-91, 3, -91, 5})), "wrong_value");
  EXPECT_EQ(trial.run(Array::of(i8, {-91, 3, -91, 5})).message, "3 of 4 elements are wrong");
  EXPECT_EQ(trial(Array::of(i8, {-91, -91, -91, 5})), "unwritten_output");
}

TEST(Judge, LetsAnInputsNanBecomeThePoison) {
  Trial trial{.strict = {.value = halves({0x7e00}), .leeway = leeway::nan_payload},
              .poison = halves({0x7ea5})};
  const auto given = [&](const Array& input) {
    trial.inputs = {Values(), Values({1}, input)};
    return trial(trial.poison);
  };
  EXPECT_EQ(given(halves({0xfca5})), "passed");  // quieted and negated
  EXPECT_EQ(given(bits<std::uint32_t>(f32, {0x7fd4a123})), "passed");
  EXPECT_EQ(given(halves({0x7ea4})), "unwritten_output");
  EXPECT_EQ(given(halves({0x3ea5})), "unwritten_output");
}

TEST(Judge, ReportsTheFirstElementOfTheWorstKind) {
  const Array right = floats({0.0, 1, 2, 3, 4});
  const Trial trial{.strict = {.value = right},
                    .fast = Expected{right, right, floats({0.0, 1.5, 2.5, 3.5, 4.5})},
                    .poison = floats({77})};
  const auto found = [&](const Array& got) {
    const Outcome outcome = trial.run(got);
    return std::string(name(outcome.kind)) + " at " + to_string(outcome.mismatch->first) + " of " +
           std::to_string(outcome.mismatch->count);
  };
  EXPECT_EQ(found(floats({-0.0, 1, 2, 3, 4})), "wrong_zero_sign at 0 of 1");
  EXPECT_EQ(found(floats({-0.0, 1.25, 2, 3.25, 4})), "inaccurate at 1 of 3");
  EXPECT_EQ(found(floats({-0.0, 1.25, 9, 3.25, 9})), "wrong_value at 2 of 5");
  EXPECT_EQ(found(floats({-0.0, 1.25, 9, 77, 9})), "unwritten_output at 3 of 5");
  EXPECT_EQ(trial.run(floats({0.0, 77, 9, 77, 4})).message, "2 of 5 elements were never written");
}

TEST(Judge, DescribesASmallResultWhole) {
  const Trial trial{.strict = {.value = floats({0, 1, 2, 3})}, .shape = {2, 2}};
  const Mismatch mismatch = trial.run(floats({0, 2, 1, 3})).mismatch.value();
  EXPECT_EQ(to_string(mismatch.first), "0,1");
  EXPECT_EQ(mismatch.got, "2");
  EXPECT_EQ(mismatch.allowed, "1");
  EXPECT_EQ(to_string(mismatch.window_shape), "2,2");
  EXPECT_TRUE(mismatch.window_got == floats({0, 2, 1, 3}));
  EXPECT_TRUE(mismatch.window_expected == floats({0, 1, 2, 3}));
  EXPECT_EQ(mismatch.window_wrong, (std::vector<std::uint8_t>{0, 1, 1, 0}));
}

TEST(Judge, ShowsBitsWhereNothingElseDiffers) {
  const Mismatch payload = Trial{{halves({0x7c01})}}.run(halves({0x7e01})).mismatch.value();
  EXPECT_EQ(payload.got, "nan:0x7e01");
  EXPECT_EQ(payload.allowed, "nan:0x7c01");
  const Trial truth{.strict = {Array::of(boolean, {1})}, .shape = {}};
  EXPECT_EQ(truth.run(bits<std::uint8_t>(boolean, {2})).mismatch->got, "true as byte 2");
}

TEST(Judge, CoversALargeResultInRangesOfWholeGranules) {
  constexpr std::int64_t row = 1001;
  const ResultSpec result{i32, {2, 1100, row}};
  const Reference reference{"made_up",
                            [&](const Call& call, const Range& range) {
                              EXPECT_EQ(range.begin % row + range.count % row, 0);
                              EXPECT_LE(range.count, 1 << 20);
                              return counting(call, range);
                            },
                            [](const Call& /*call*/, int /*result*/) { return row; }};
  Array got = counted(result.shape.product());
  const Observed one = observed(got);
  const auto run = [&] { return judge(reference, {{}, {}, {&result, 1}, {i32}}, {&one, 1}); };
  EXPECT_TRUE(run().passed());

  got.set(got.size() - 1, 0.0);
  EXPECT_EQ(to_string(run().mismatch->window_origin), "1,1092,989");

  // The first range ends with row 1046, so this window takes in two.
  got.set(1046 * row + 500, 0.0);
  got.set(1047 * row + 501, 0.0);
  const Mismatch mismatch = run().mismatch.value();
  EXPECT_EQ(mismatch.count, 3);
  EXPECT_EQ(to_string(mismatch.first), "0,1046,500");
  EXPECT_EQ(to_string(mismatch.window_origin), "0,1044,497");
  EXPECT_EQ(to_string(mismatch.window_shape), "1,8,12");
  EXPECT_EQ(std::ranges::count(mismatch.window_wrong, 1), 2);
  EXPECT_EQ(mismatch.window_wrong[3 * 12 + 4], 1);
  EXPECT_EQ(mismatch.window_expected.as<std::int32_t>().back(), 1051 * row + 508);
}

TEST(Judge, LooksAtEveryResultAndThenAtThePredicate) {
  const std::vector<ResultSpec> results{{i32, {0, 3}}, {i32, {3}}};
  const Call call{{}, {}, results, {i32, i32}};
  Reference reference{"made_up", counting};
  const auto run = [&](const Array& second) {
    return judge(reference, call, std::vector{Observed{}, observed(second)});
  };
  EXPECT_TRUE(run(counted(3)).passed());
  EXPECT_EQ(run(Array::of(i32, {0, 1, 5})).mismatch->result, 1);

  reference.verify = [](const Call& /*call*/, std::span<const Array> whole) {
    return Violation{1, whole[1].size() - 1, "indices repeat"};
  };
  const Outcome outcome = run(counted(3));
  EXPECT_TRUE(outcome.failed());
  EXPECT_EQ(outcome.message, "indices repeat");
  EXPECT_EQ(to_string(outcome.mismatch->first), "2");
}

TEST(Judge, RefusesAReferenceThatGivesOtherElementsThanAskedFor) {
  EXPECT_THROW((Trial{.strict = {floats({1})}, .shape = {2}}(floats({1, 2}))), Error);
  EXPECT_THROW((Trial{{Array::of(i32, {0})}}(floats({0}))), Error);
  EXPECT_THROW((Trial{{.value = floats({1}), .low = floats({0})}}(floats({1}))), Error);
}

TEST(Claim, MustAgreeWithTheRuleAndTheReference) {
  const auto check = [](const Claim& claim, Validity validity) {
    const Inference inference{validity, {{i32, {3}}}};
    const Outcome outcome =
        check_claim(claim, inference, {"made_up", counting}, {{}, {}, inference.results, {i32}});
    EXPECT_TRUE(outcome.passed() || outcome.kind == Kind::reference_mismatch);
    return outcome.passed();
  };
  const Claim error{.error = true};
  const Claim right{.results = {{{3}, counted(3)}}};
  const Claim wrong{.results = {{{3}, Array::of(i32, {0, 1, 5})}}};
  EXPECT_TRUE(check(right, Validity::valid));
  EXPECT_FALSE(check(wrong, Validity::valid));
  EXPECT_FALSE(check(error, Validity::valid));
  EXPECT_FALSE(check({}, Validity::valid));
  EXPECT_FALSE(check({.results = {{{1, 3}, counted(3)}}}, Validity::valid));
  EXPECT_FALSE(check({.results = {{{3}, floats({0, 1, 2})}}}, Validity::valid));
  EXPECT_TRUE(check(error, Validity::invalid));
  EXPECT_FALSE(check(right, Validity::invalid));
  EXPECT_TRUE(check(error, Validity::optional));
  EXPECT_FALSE(check(wrong, Validity::optional));
  EXPECT_TRUE(check(wrong, Validity::unspecified));
}

}  // namespace
}  // namespace opcert
