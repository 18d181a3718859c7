// A sweep's quick way of judging must say of every element what the judge of `opcert run` says.
#include <opcert/harness/judge/judge.h>
#include <opcert/harness/measure/grader.h>
#include <opcert/harness/measure/swept_ops.h>

#include <gtest/gtest.h>

#include <cstring>
#include <limits>

namespace opcert::sweep {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Array with_bits(DType dtype, std::uint32_t bits) {
  Array one(dtype, 1);
  std::memcpy(one.data(), &bits, size_of(dtype));
  return one;
}

// The reference's view of a call on one input.
struct Single {
  Single(const Op& op, const measure::SweptOp& swept, std::int64_t place, Accuracy accuracy)
      : input({1}, Patterns(swept.dtype).array({place, place + 1}, 1)),
        result{swept.result, {1}},
        call{{&input, 1},
             resolve_attrs(op.spec, {.attrs = swept.attrs}),
             {&result, 1},
             {swept.result},
             accuracy} {}
  Single(const Single&) = delete;
  Single& operator=(const Single&) = delete;

  Values input;
  ResultSpec result;
  Call call;
};

// What the rule names, what lies next to that, and what is special.
std::vector<Array> candidates(const Expected& expected, const Array& poison) {
  const DType dtype = expected.value.dtype();
  std::vector<Array> named = expected.alternatives;
  named.insert(named.end(), {expected.value, expected.low, expected.high});
  std::vector<Array> all{poison, Array::of(dtype, {0.0}), Array::of(dtype, {-0.0})};
  if (dtype == f32) all.insert(all.end(), {Array::of(f32, {infinity}), with_bits(f32, ~0U)});
  for (const Array& one : named) {
    if (one.empty()) continue;
    std::uint32_t bits = 0;
    std::memcpy(&bits, one.data(), size_of(dtype));
    for (const std::uint32_t near : {bits - 1, bits, bits + 1})
      all.push_back(with_bits(dtype, near));
  }
  return all;
}

std::vector<std::int64_t> revealing_places(const OpSpec& op) {
  const Patterns patterns(f32);
  std::vector<std::int64_t> places;
  for (std::int64_t place = 0; place < patterns.size(); place += 33'333'331)
    places.push_back(place);
  std::vector<double> points = op.params[0].points;
  points.insert(points.end(), {0, 1e-40, -1e-40, 0.3, -3, -20, infinity, -infinity});
  for (const double point : points) {
    const std::int64_t place = patterns.between(point, point).begin;
    places.insert(places.end(), {place - 1, place, place + 1});
  }
  // The poison below, which a kernel may pass on.
  places.push_back(0xFFFFFFFF - 0xFFAD0001);
  return places;
}

TEST(Grader, AgreesWithTheJudgeAtTheEdgesOfEveryRule) {
  const Catalogue catalogue = Catalogue::builtin();
  const Executor executor(catalogue, Backend::load("host"));
  std::vector<measure::SweptOp> swept_ops = find_swept_ops(executor, {{f32}}).list;
  // Attributes that f32 does not hold exactly can be read in several ways.
  const Attrs odd{{"negative_slope", 0.1}, {"alpha", 1.7},  {"beta", 0.1},
                  {"threshold", 1.3},      {"posinf", 0.1}, {"max_val", 0.3}};
  for (const measure::SweptOp& swept : find_swept_ops(executor, {{f32}, odd}).list) {
    if (!swept.attrs.empty()) swept_ops.push_back(swept);
  }
  ASSERT_GT(swept_ops.size(), 50U);

  std::int64_t passes = 0;
  std::int64_t failures = 0;
  for (const measure::SweptOp& swept : swept_ops) {
    const Op& op = catalogue.at(swept.op);
    const Array poison = with_bits(swept.result, swept.result == f32 ? 0xFFAD0001 : 0x8F);
    for (const Accuracy accuracy : {Accuracy::strict, Accuracy::fast}) {
      Grader grader(op, Single(op, swept, 0, accuracy).call);
      for (const std::int64_t place : revealing_places(op.spec)) {
        const Single single(op, swept, place, accuracy);
        for (const Array& got : candidates(op.reference.expect(single.call, {0, 0, 1}), poison)) {
          const Observed observed{[&](std::int64_t, std::int64_t) { return got; }, poison};
          const Outcome outcome = judge(op.reference, single.call, {&observed, 1});
          const measure::Segment segment = grader.grade({place, place + 1}, got.data(), poison);
          ++(outcome.failed() ? failures : passes);
          ASSERT_EQ(segment.broken > 0 ? name(segment.witnesses.begin()->first) : "",
                    outcome.failed() ? name(outcome.kind) : "")
              << swept.op << " of " << Patterns(f32).value(place) << " as "
              << element_text(got, 0, true);
        }
      }
    }
  }
  EXPECT_GT(passes, 50'000);
  EXPECT_GT(failures, 50'000);
}

TEST(Grader, MeasuresInUlpOfTheTrueResult) {
  const Catalogue catalogue = Catalogue::builtin();
  const auto error = [&](const char* name, DType dtype, double x, double got) {
    const Op& op = catalogue.at(name);
    const std::int64_t place = Patterns(dtype).between(x, x).begin;
    Grader grader(op, Single(op, {name, {}, dtype, dtype}, place, Accuracy::strict).call);
    return grader.grade({place, place + 1}, Array::of(dtype, {got}).data(), {}).error;
  };
  // 1/3 is 1365 1/3 steps of 2^-12.
  EXPECT_NEAR(error("reciprocal", f16, 3, 1365 * 0x1p-12), 1.0 / 3, 1e-9);
  EXPECT_NEAR(error("reciprocal", f16, 3, 1367 * 0x1p-12), 5.0 / 3, 1e-9);
  // Steps below 2 are half as long as those above.
  EXPECT_EQ(error("sqrt", f32, 4, 2 - 0x1p-23), 0.5);
  // Among subnormals they stay the same.
  EXPECT_EQ(error("square", f32, 0x1p-75, 0x1p-148), 1.5);
  EXPECT_EQ(error("round", bf16, 2.5, 3), 64);
  EXPECT_EQ(error("square", f16, 256, infinity), 0);
  EXPECT_EQ(error("square", f16, 255, infinity), infinity);
}

TEST(Patterns, RunThroughEveryValueInOrder) {
  const Patterns halves(f16);
  EXPECT_EQ(halves.between(-infinity, infinity).size(), 63'490);
  EXPECT_EQ(halves.between(0, 0).size(), 2);
  EXPECT_EQ(halves.between(1, 2).size(), 1025);
  const Array all = halves.array({0, 65'536}, 65'537);
  const std::span<const std::uint16_t> words = all.as<std::uint16_t>();
  for (std::int64_t place = 0; place < 65'536; ++place) {
    ASSERT_EQ(words[place], place < 32'768 ? 0xFFFF - place : place - 32'768);
  }
  EXPECT_EQ(words[65'536], 0x7FFF);
  EXPECT_EQ(Patterns(f32).bits(0), 0xFFFFFFFFU);
  EXPECT_EQ(Patterns(f32).bits(0xFFFFFFFF), 0x7FFFFFFFU);
}

}  // namespace
}  // namespace opcert::sweep
