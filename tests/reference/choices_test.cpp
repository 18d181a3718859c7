// Ops with more than one right answer: each of those passes, and near misses do not. The answers
// are worked out by hand.
#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/judge/judge.h>

#include <gtest/gtest.h>

#include <limits>

namespace opcert {
namespace {

constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

using List = std::initializer_list<double>;

InputSpec vector_of(DType dtype, List values) {
  return InputSpec::tensor(dtype, Layout::row_major({std::ssize(values)}),
                           DataSpec::custom(Array::of(dtype, values)));
}

bool admits(const Case& test, std::initializer_list<List> answers) {
  static const Catalogue catalogue = Catalogue::builtin();
  const Op& op = catalogue.at(test.op);
  const Inference inference = infer(op.spec, test);
  const std::vector<Values> inputs = materialise(test);
  Call call{inputs, resolve_attrs(op.spec, test), inference.results};
  std::vector<Observed> observed;
  for (const List answer : answers) {
    call.stored.push_back(inference.results.at(observed.size()).dtype);
    observed.push_back({[got = Array::of(call.stored.back(), answer)](auto begin, auto count) {
      return got.slice(begin, count);
    }});
  }
  return judge(op.reference, call, observed).passed();
}

TEST(Sort, LeavesTheOrderOfTiesOpenUnlessStable) {
  Case test{.op = "sort", .inputs = {vector_of(f32, {nan, 0.0, 2, -0.0, 2})}};
  EXPECT_TRUE(admits(test, {{0.0, -0.0, 2, 2, nan}, {1, 3, 2, 4, 0}}));
  EXPECT_TRUE(admits(test, {{-0.0, 0.0, 2, 2, nan}, {3, 1, 4, 2, 0}}));
  EXPECT_FALSE(admits(test, {{0.0, -0.0, 2, 2, nan}, {1, 3, 2, 2, 0}}));
  EXPECT_FALSE(admits(test, {{0.0, -0.0, 2, 2, nan}, {1, 2, 3, 4, 0}}));
  EXPECT_FALSE(admits(test, {{nan, 0.0, -0.0, 2, 2}, {0, 1, 3, 2, 4}}));
  test.attrs.set("stable", true);
  EXPECT_TRUE(admits(test, {{0.0, -0.0, 2, 2, nan}, {1, 3, 2, 4, 0}}));
  EXPECT_FALSE(admits(test, {{0.0, -0.0, 2, 2, nan}, {1, 3, 4, 2, 0}}));
  EXPECT_FALSE(admits(test, {{-0.0, 0.0, 2, 2, nan}, {3, 1, 2, 4, 0}}));
}

TEST(TopK, TakesEitherOfATieAndUnsortedInAnyOrder) {
  Case test{
      .op = "topk", .attrs = {{"k", std::int64_t{2}}}, .inputs = {vector_of(f32, {5, 1, 9, 5})}};
  EXPECT_TRUE(admits(test, {{9, 5}, {2, 0}}));
  EXPECT_TRUE(admits(test, {{9, 5}, {2, 3}}));
  EXPECT_FALSE(admits(test, {{5, 9}, {0, 2}}));
  test.attrs.set("sorted", false);
  EXPECT_TRUE(admits(test, {{5, 9}, {3, 2}}));
  EXPECT_FALSE(admits(test, {{5, 9}, {2, 3}}));
  EXPECT_FALSE(admits(test, {{5, 5}, {0, 3}}));
  EXPECT_FALSE(admits(test, {{9, 9}, {2, 2}}));
  EXPECT_FALSE(admits(test, {{9, 5}, {2, 4}}));
}

Case scatter_case(const char* op, DType dtype, List source) {
  return {
      .op = op,
      .attrs = {{"dim", std::int64_t{0}}},
      .inputs = {vector_of(dtype, {0, 7}), vector_of(i64, {0, 0, 0}), vector_of(dtype, source)}};
}

TEST(Scatter, KeepsAnyOneSource) {
  const Case test = scatter_case("scatter", f32, {1, 2, 4});
  for (const double source : {1, 2, 4}) EXPECT_TRUE(admits(test, {{source, 7}}));
  for (const double other : {0.0, 3.0, 7.0, nan}) EXPECT_FALSE(admits(test, {{other, 7}}));
  EXPECT_FALSE(admits(test, {{4, 4}}));
}

TEST(ScatterAdd, AdmitsAnyOrderButNoLostUpdate) {
  const Case rounding = scatter_case("scatter_add", f32, {1, 0x1p-24, 0x1p-24});
  EXPECT_TRUE(admits(rounding, {{1, 7}}));
  EXPECT_TRUE(admits(rounding, {{1 + 0x1p-23, 7}}));
  EXPECT_FALSE(admits(rounding, {{1 + 0x1p-21, 7}}));
  EXPECT_FALSE(admits(rounding, {{1, 7 + 0x1p-21}}));
  const Case whole = scatter_case("scatter_add", bf16, {200, 1, 50});
  EXPECT_TRUE(admits(whole, {{251, 7}}));
  EXPECT_FALSE(admits(whole, {{250, 7}}));
  EXPECT_FALSE(admits(whole, {{inf, 7}}));
  const Case overflowing = scatter_case("scatter_add", f16, {60000, 60000, -60000});
  EXPECT_TRUE(admits(overflowing, {{60000, 7}}));
  EXPECT_TRUE(admits(overflowing, {{inf, 7}}));
  EXPECT_FALSE(admits(overflowing, {{0, 7}}));
}

}  // namespace
}  // namespace opcert
