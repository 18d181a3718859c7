// The test of a whole result against its typical errors.
#include <opcert/harness/judge/judge.h>
#include <opcert/harness/support/thread_pool.h>
#include <opcert/specs/random.h>

#include <gmock/gmock.h>

#include <atomic>

namespace opcert {
namespace {

using testing::HasSubstr;

constexpr std::int64_t count = 4096;

// True values of 100 and -100, typical errors of 1, or of 8 under `fast`, and wide intervals.
Outcome judged(const std::function<double(std::int64_t)>& error_at, double samples = count,
               Leeway own = leeway::none) {
  const auto exact = [](std::int64_t i) { return i % 2 == 0 ? 100.0 : -100.0; };
  const auto filled = [](auto value_at) {
    Array array(f32, count);
    for (std::int64_t i = 0; i < count; ++i) array.set(i, value_at(i));
    return array;
  };
  const Reference reference{
      "made_up", [&](const Call& call, const Range& /*range*/) {
        Expected expected{.value = filled(exact),
                          .low = filled([&](std::int64_t i) { return exact(i) - 90; }),
                          .high = filled([&](std::int64_t i) { return exact(i) + 90; })};
        for (std::int64_t i = 0; i < count; ++i) expected.exact.push_back(exact(i));
        expected.typical = {std::vector(count, call.accuracy == Accuracy::fast ? 8.0 : 1.0),
                            samples};
        expected.leeway = own;
        return expected;
      }};
  const Array got = filled([&](std::int64_t i) { return exact(i) + error_at(i); });
  const Observed observed{
      [&](std::int64_t begin, std::int64_t size) { return got.slice(begin, size); }};
  const ResultSpec result{f32, {count}};
  return judge(reference, {{}, {}, {&result, 1}, {f32}}, {&observed, 1});
}

// With a root mean square of 1.
double noise(std::int64_t i) { return Random(i).uniform(-1.73, 1.73); }

TEST(TypicalError, PassesErrorsOfThatSize) { EXPECT_TRUE(judged(noise).passed()); }

TEST(TypicalError, FailsLargerOnesThatEachIntervalAdmits) {
  const Outcome outcome = judged([](std::int64_t i) { return 2 * noise(i); });
  EXPECT_TRUE(outcome.failed() && outcome.is_statistical);
  EXPECT_EQ(outcome.kind, Kind::inaccurate);
  EXPECT_EQ(judged([](std::int64_t i) { return 20 * noise(i); }).kind, Kind::wrong_value);
}

TEST(TypicalError, FailsABiasUnlessTheElementsShareTheirError) {
  const auto inward = [](std::int64_t i) { return i % 2 == 0 ? -0.8 : 0.8; };
  EXPECT_THAT(judged(inward).message, HasSubstr("too near zero"));
  EXPECT_THAT(judged([](std::int64_t) { return 0.8; }).message, HasSubstr("too high"));
  EXPECT_TRUE(judged(inward, 4).passed());
}

TEST(TypicalError, HoldsWhereNoWorstCaseIsKnown) {
  const auto large = [](std::int64_t i) { return 20 * noise(i); };
  EXPECT_TRUE(judged(large, count, leeway::unspecified).is_statistical);
}

TEST(TypicalError, FailsOneElementThatIsFarOff) {
  const Outcome outcome = judged([](std::int64_t i) { return i == 77 ? 40.0 : 0.0; });
  ASSERT_TRUE(outcome.mismatch);
  EXPECT_EQ(outcome.mismatch->first, Dims{77});
}

// Each element is one sample, so no piece alone has enough of them to show a small bias.
TEST(TypicalError, CountsOverAllPiecesOfACostlyResult) {
  constexpr std::int64_t size = 1 << 16;
  std::atomic<std::int64_t> asked = 0;
  const auto filled = [](std::int64_t length, double value) {
    Array array(f32, length);
    std::ranges::fill(array.as<float>(), value);
    return array;
  };
  const Reference reference{"made_up", [&](const Call& /*call*/, const Range& range) {
                              asked += range.count;
                              Expected expected{.value = filled(range.count, 100),
                                                .low = filled(range.count, 90),
                                                .high = filled(range.count, 110)};
                              expected.exact.assign(range.count, 100);
                              expected.typical = {std::vector(range.count, 1.0),
                                                  static_cast<double>(range.count)};
                              return expected;
                            }};
  const ResultSpec result{f32, {size}};
  detail::ThreadPool pool(3);
  const auto with_bias = [&](double bias) {
    const Observed observed{
        [&](std::int64_t, std::int64_t length) { return filled(length, 100 + bias); }};
    return judge(reference, {{}, {}, {&result, 1}, {f32}}, {&observed, 1},
                 {.pool = &pool, .operations = 1e12});
  };
  EXPECT_TRUE(with_bias(0.3).passed());
  EXPECT_EQ(asked, size);
  EXPECT_THAT(with_bias(0.4).message, HasSubstr("too far from zero"));
}

TEST(TypicalError, LeavesAnElementOutsideItsIntervalToTheWorstCase) {
  const Outcome outcome = judged([](std::int64_t i) { return i == 5 ? 95.0 : 0.0; });
  EXPECT_FALSE(outcome.is_statistical);
  ASSERT_TRUE(outcome.mismatch);
  EXPECT_THAT(outcome.mismatch->allowed, HasSubstr("off by 95, where the limit is 90"));
}

}  // namespace
}  // namespace opcert
