// On random data long sums are held to their typical errors: what must pass, and what must not.
#include <opcert/reference/bounded.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "sums/support.h"

namespace opcert::test {
namespace {

using Sum = std::function<float(Floats)>;

Case along_rows(const std::string& op, const InputSpec& input) {
  if (!op.ends_with("_norm")) return {.op = op, .attrs = {{"dim", -1L}}, .inputs = {input}};
  Case test{.op = op,
            .attrs = {{"normalized_shape", Integers{input.shape().back()}}, {"eps", 0.0}},
            .inputs = {input}};
  test.inputs.resize(op == "rms_norm" ? 2 : 3, InputSpec::absent());
  return test;
}

Case product_of(DType dtype, std::int64_t k, const DataSpec& data) {
  return {.op = "mm", .inputs = {drawn(dtype, {3, k}, data, k), drawn(dtype, {k, 3}, data, k + 1)}};
}

template <class Function>
Floats mapped(Floats values, Function function) {
  for (float& x : values) x = function(x);
  return values;
}

Floats terms_of(const Floats& a, const Floats& b) {
  return mapped(a, [at = b.begin()](float x) mutable { return x * *at++; });
}

Floats formula(std::string_view op, const Floats& x, const Sum& sum) {
  const auto n = static_cast<float>(x.size());
  if (op == "sum" || op == "mean") return {sum(x) / (op == "sum" ? 1 : n)};
  if (op == "softmax" || op == "logsumexp") {
    const float most = std::ranges::max(x);
    const Floats terms = mapped(x, [&](float one) { return std::exp(one - most); });
    const float total = sum(terms);
    if (op == "logsumexp") return {most + std::log(total)};
    return mapped(terms, [&](float one) { return one / total; });
  }
  const float mean = op == "rms_norm" ? 0 : sum(x) / n;
  const Floats deviations = mapped(x, [&](float one) { return one - mean; });
  const float squares = sum(terms_of(deviations, deviations));
  if (op == "var") return {squares / (n - 1)};
  return mapped(deviations, [&](float one) { return one / std::sqrt(squares / n); });
}

// Blocks of 1,024 terms, whose sums pass through 11 bits.
float coarse_sum(const Floats& terms) {
  Floats blocks(terms.size() / 1024 + 1);
  for (std::size_t i = 0; i < terms.size(); ++i) blocks[i / 1024] += terms[i];
  return orders().front().sum(mapped(blocks, to_tf32));
}

class RowOp : public testing::TestWithParam<std::string> {};

TEST_P(RowOp, PassesInAnyOrder) {
  const DataSpec about_a_mean = DataSpec::of(DataKind::normal, 30, 1);
  for (const DType dtype : {f32, bf16}) {
    for (const DataSpec& data : {centred(), positive(), about_a_mean}) {
      for (const std::int64_t length : {40, 1000, 20000}) {
        const Trial trial(along_rows(GetParam(), drawn(dtype, {2, length}, data, length)));
        for (const Order& order : orders()) {
          EXPECT_EQ(trial.by_rows([&](auto& x) { return formula(GetParam(), x, order.sum); }),
                    "passed")
              << order.name << ", " << length << " of " << name(dtype) << " from " << data.a;
        }
      }
    }
  }
}

TEST_P(RowOp, FailsASumThatIsSlightlyHigh) {
  const Trial trial(along_rows(GetParam(), drawn(f32, {4, 4000}, positive(), 1)));
  const auto high = [](const Floats& terms) { return orders()[1].sum(terms) * 1.0002F; };
  EXPECT_TRUE(trial.by_rows([&](auto& x) { return formula(GetParam(), x, high); })
                  .starts_with("typically"));
}

INSTANTIATE_TEST_SUITE_P(TypicalError, RowOp,
                         testing::Values("sum", "mean", "var", "softmax", "logsumexp", "layer_norm",
                                         "rms_norm"),
                         [](const auto& one) { return one.param; });

TEST(TypicalSum, IsAskedOfRandomDataOnly) {
  InputSpec input = drawn(f32, {4, 4000}, positive(), 1);
  const auto verdict = [&] {
    return Trial(along_rows("sum", input)).by_rows([](auto& x) { return Floats{coarse_sum(x)}; });
  };
  EXPECT_EQ(verdict(), "typically wrong_value");
  input.data = DataSpec::custom(Values(input).all());
  EXPECT_EQ(verdict(), "passed");
}

TEST(TypicalSum, AllowsForATotalThatAbsorbsItsTerms) {
  const Trial trial(along_rows("rms_norm", drawn(f32, {1, 1 << 20}, centred(), 1)));
  EXPECT_EQ(trial.by_rows([](auto& x) { return formula("rms_norm", x, orders().front().sum); }),
            "passed");
}

TEST(TypicalProduct, PassesInAnyOrderAndOnTensorCores) {
  for (const std::int64_t k : {32, 1024, 65536}) {
    for (const DataSpec& data : {centred(), DataSpec::of(DataKind::uniform, 0, 1)}) {
      SCOPED_TRACE(testing::Message() << "K = " << k << " from " << data.a);
      const Trial single(product_of(f32, k, data));
      for (const Order& order : orders()) {
        EXPECT_EQ(single.by_dots([&](auto& a, auto& b) { return order.sum(terms_of(a, b)); }),
                  "passed")
            << order.name;
      }
      EXPECT_EQ(single.by_dots(dot_3xtf32), "passed");
      for (const DType dtype : {f16, bf16}) {
        const Trial narrow(product_of(dtype, k, data));
        for (const TensorCore& core : {volta, ampere, hopper}) {
          const auto dot = [&, least = min_exponent(dtype)](const Floats& a, const Floats& b) {
            return core.dot(a, b, 0, least, least);
          };
          EXPECT_EQ(narrow.by_dots(dot), "passed") << core.name;
          // An f32 result shows what a 16-bit one would hide.
          EXPECT_EQ(single.by_dots(dot), "passed") << core.name;
        }
      }
    }
  }
}

TEST(TypicalProduct, FailsTf32WhereTheWorstCaseAdmitsIt) {
  const Trial trial(
      {.op = "mm",
       .inputs = {drawn(f32, {16, 1024}, centred(), 1), drawn(f32, {1024, 16}, centred(), 2)}});
  EXPECT_EQ(trial.by_dots([](auto& a, auto& b) {
    return ampere_tf32.dot(mapped(a, to_tf32), mapped(b, to_tf32), 0, -126, -126);
  }),
            "typically inaccurate");
}

// The root of each row's sum, to which `add` adds one element.
Reference bounded_sums(Bounded<double> (*add)(const Bounded<double>&, const Bounded<double>&)) {
  return {"sum", [=](const Call& call, const Range& range) {
            const BoundedArray<double> x = bounded<double>(call.inputs[0].all(), call.accuracy);
            BoundedArray<double> sums = BoundedArray<double>::Zero(range.count);
            for (Eigen::Index i = 0; i < x.size(); ++i) {
              Bounded<double>& sum = sums[i / call.inputs[0].shape()[1]];
              sum = add(sum, x[i]);
            }
            return expect_bounded(call, 0, BoundedArray<double>(sums.sqrt()));
          }};
}

TEST(TypicalBounded, FollowsASumThroughAFormula) {
  const Reference norm = bounded_sums([](auto& sum, auto& x) { return sum + x * x; });
  const Trial trial(along_rows("sum", drawn(f32, {4, 4000}, centred(), 1)), &norm);
  const auto verdict = [&](const Sum& sum) {
    return trial.by_rows([&](auto& x) { return Floats{std::sqrt(sum(terms_of(x, x)))}; });
  };
  for (const Order& order : orders()) EXPECT_EQ(verdict(order.sum), "passed") << order.name;
  EXPECT_EQ(verdict(coarse_sum), "typically wrong_value");
}

TEST(TypicalBounded, AllowsForATermThatComesAgainAndAgain) {
  const Reference padded = bounded_sums([](auto& sum, auto& x) { return sum + x * x + 0.3F; });
  const Trial trial(along_rows("sum", drawn(f32, {1, 16000}, centred(), 1)), &padded);
  EXPECT_EQ(trial.by_rows([](auto& x) {
    float sum = 0;
    for (const float one : x) sum = sum + one * one + 0.3F;
    return Floats{std::sqrt(sum)};
  }),
            "passed");
}

}  // namespace
}  // namespace opcert::test
