// Signatures: their arithmetic, the calls that plans draw of them, and edits by name.
#include <gtest/gtest.h>

#include <opcert/specs/plan/plan.h>
#include <opcert/specs/simplify/rebind.h>
#include <opcert/specs/values.h>

#include <cmath>
#include <set>

namespace opcert {
namespace {

using Meaning = Contents::Kind;

template <class Action>
std::string complaint_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

#define EXPECT_COMPLAINT(statement, part) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, part, complaint_of([&] { statement; }))

Integers integers_of(const InputSpec& input) {
  const Array values = Values(input).all().converted(i64);
  return {values.as<std::int64_t>().begin(), values.as<std::int64_t>().end()};
}

TEST(Expressions, HavePythonsValues) {
  const Extents extents{{"n", 10}, {"k", 3}, {"order", 2}};
  for (const auto& [text, value] :
       std::initializer_list<std::pair<const char*, int>>{{"(n + 2*1 - k)/2 + 1", 5},
                                                          {"n - k - 1", 6},
                                                          {"ceil(n/k)", 4},
                                                          {"ceil(n/5)", 2},
                                                          {"(k - n)//2", -4},
                                                          {"(k - n) % 4", 1},
                                                          {"-k + max(n, 12) * min(k, 2)", 21},
                                                          {"n % k == 1 and not n < k", 1},
                                                          {"n != 10 or order >= 3", 0}}) {
    EXPECT_EQ(Expression(text).value(extents), value) << text;
  }
  EXPECT_EQ(Expression("n / (k - 3)").value(extents), std::nullopt);
  EXPECT_EQ(Expression("m").value(extents), std::nullopt);
  EXPECT_EQ(Expression("2*`x.shape[0]` + 1").value({{"x.shape[0]", 3}}), 7);
  EXPECT_EQ(Expression("n * 4611686018427387904").value(extents), std::nullopt);
}

TEST(Expressions, SayWhereTheTextIsWrong) {
  EXPECT_COMPLAINT(Expression("n +"), "needs a name or a number at its end");
  EXPECT_COMPLAINT(Expression("2n"), "a whole number at \"2n\"");
  EXPECT_COMPLAINT(Expression("n k"), "an operator at \"k\"");
  EXPECT_COMPLAINT(Expression("1 < n < 3"), "an operator at \"< 3\"");
  EXPECT_COMPLAINT(Expression("ciel(n/2)"), "\"ceil\"");
  EXPECT_COMPLAINT(Expression(std::string(100, '(') + "n"), "fewer brackets");
  EXPECT_COMPLAINT(Shape("n, (k"), "in shape \"n, (k\"");
  EXPECT_COMPLAINT(Shape("n,, k"), "in shape");
}

OpSpec convolution() {
  return spec_of("conv", {f32},
                 {.dims = {{"g", DimRole::small, 1, 4},
                           {"c", DimRole::summed, 1},
                           {"k", DimRole::small, 1, 5}},
                  .inputs = {{"x", "..., g*c, n"},
                             {"w", "g*m, c, k"},
                             {.name = "bias", .shape = "...?, g*m, 1", .optional = true}},
                  .results = {{"y", "..., g*m, (n - k)/stride + 1"}},
                  .attrs = {{"stride", {1, 2, 3}}, {.name = "groups", .follows = "g"}},
                  .constraints = {"n >= k"},
                  .batch_ranks = 0b11});
}

Case convolution_of(const Dims& x, const Dims& w, std::int64_t groups) {
  return {.op = "conv",
          .attrs = {{"stride", 2}, {"groups", groups}},
          .inputs = {InputSpec::tensor(f32, Layout::row_major(x)),
                     InputSpec::tensor(f32, Layout::row_major(w)), InputSpec::absent()}};
}

TEST(Signatures, GiveACallItsExtentsAndResults) {
  const OpSpec op = convolution();
  const Case test = convolution_of({7, 6, 10}, {8, 3, 3}, 2);
  EXPECT_EQ(binding_of(op, test),
            (Binding{{7}, {{"c", 3}, {"g", 2}, {"k", 3}, {"m", 4}, {"n", 10}, {"stride", 2}}}));
  EXPECT_EQ(infer(op, test).results.at(0).shape, (Dims{7, 8, 4}));
  EXPECT_EQ(infer(op, convolution_of({6, 10}, {7, 3, 3}, 2)).reason,
            "the shape [7,3,3] of w does not fit");
  EXPECT_EQ(infer(op, convolution_of({6, 2}, {8, 3, 3}, 2)).reason, "n >= k does not hold");
  EXPECT_EQ(infer(op, convolution_of({1, 1, 6, 4}, {8, 3, 3}, 2)).validity, Validity::invalid);
}

TEST(Signatures, HaveAQuickPlanWithEachDimLongAndEachSmallOneAtEveryExtent) {
  const OpSpec op = convolution();
  const Plan plan(op, {}, Profile::quick);
  std::map<std::string, std::set<std::int64_t>> seen;
  int broadcast = 0;
  for (std::int64_t i = 0; i < plan.size(); ++i) {
    const Case test = plan.at(i);
    const Binding binding = binding_of(op, test).value();
    ASSERT_LE(work_at(*op.signature, binding), 0x1p26) << test.name;
    for (const auto& [dim, extent] : binding.extents) seen[dim].insert(extent);
    broadcast +=
        test.inputs[2].is_tensor() && test.inputs[2].layout.rank() < test.inputs[0].layout.rank();
  }
  EXPECT_EQ(seen["g"], (std::set<std::int64_t>{1, 2, 3, 4}));
  EXPECT_EQ(seen["k"], (std::set<std::int64_t>{1, 2, 3, 4, 5}));
  EXPECT_EQ(seen["stride"], (std::set<std::int64_t>{1, 2, 3}));
  for (const char* dim : {"c", "m", "n"}) {
    for (const int extent : {1, 63, 64, 65, 129, 1025})
      EXPECT_TRUE(seen[dim].contains(extent)) << dim << extent;
  }
  EXPECT_TRUE(seen["m"].contains(0));
  EXPECT_GT(broadcast, 10);
}

OpSpec paged_prefill() {
  return spec_of(
      "prefill", {f16},
      {.dims = {{"b", DimRole::batch, 1},
                {.name = "page", .role = DimRole::fixed, .typical = {1, 4}}},
       .inputs =
           {{.name = "q", .shape = "tokens, d", .low = -1, .high = 1, .bounded = true},
            {.name = "cache", .shape = "pages, page, d", .unused = Unused{1, "lengths", "table"}},
            {.name = "starts",
             .shape = "b+1",
             .dtype = i32,
             .contents = {Meaning::offsets, "tokens"}},
            {.name = "lengths",
             .shape = "b",
             .dtype = i32,
             .contents = {.kind = Meaning::lengths, .limit = "blocks*page", .covers = "starts"}},
            {.name = "table",
             .shape = "b, blocks",
             .dtype = i32,
             .contents = {.kind = Meaning::indices, .limit = "pages", .distinct = true}}},
       .results = {{"out", "tokens, d"}}});
}

// Returns whether the cache has slots that are not in use, and NaN in just those.
bool expect_valid_prefill(const Case& test) {
  SCOPED_TRACE(test.name);
  const Integers starts = integers_of(test.inputs[2]);
  const Integers lengths = integers_of(test.inputs[3]);
  const Integers table = integers_of(test.inputs[4]);
  const Dims& shape = test.inputs[1].shape();
  const std::int64_t blocks = test.inputs[4].shape()[1];
  EXPECT_EQ(starts.front(), 0);
  EXPECT_EQ(starts.back(), test.inputs[0].shape()[0]);
  EXPECT_EQ(std::set(table.begin(), table.end()).size(), table.size());
  std::set<std::int64_t> used;
  for (std::int64_t i = 0; i < std::ssize(lengths); ++i) {
    EXPECT_LE(starts[i], starts[i + 1]);
    EXPECT_GE(lengths[i], starts[i + 1] - starts[i]);
    for (std::int64_t key = 0; key < lengths[i]; ++key) {
      EXPECT_LT(key / shape[1], blocks);
      used.insert(table.at(i * blocks + key / shape[1]) * shape[1] + key % shape[1]);
    }
  }
  EXPECT_TRUE(used.empty() || *used.rbegin() < shape[0] * shape[1]);
  const std::vector<Values> values = materialise(test);
  const Array q = values[0].all().converted(f64);
  EXPECT_TRUE(std::ranges::all_of(q.as<double>(), [](double x) { return std::abs(x) <= 1; }));
  if (shape[2] == 0) return false;
  for (std::int64_t slot = 0; slot < shape[0] * shape[1]; ++slot) {
    if (std::isnan(to_double(values[1].all().get(slot * shape[2]))) == used.contains(slot))
      return false;
  }
  return std::ssize(used) < shape[0] * shape[1];
}

TEST(Signatures, DrawStructuredIntegersThatAreValidAndPoisonWhatTheyLeaveOut) {
  const OpSpec op = paged_prefill();
  const Plan plan(op, {.max_elements = 2000}, Profile::quick);
  int poisoned = 0;
  int empty_sequences = 0;
  for (std::int64_t i = 0; i < plan.size() && !HasFailure(); ++i) {
    const Case test = plan.at(i);
    validate_indices(op, test);
    poisoned += expect_valid_prefill(test) ? 1 : 0;
    empty_sequences += std::ranges::count(integers_of(test.inputs[3]), 0) > 0 ? 1 : 0;
  }
  EXPECT_GT(poisoned, plan.size() / 2);
  EXPECT_GT(empty_sequences, 50);
}

TEST(Signatures, DrawIndicesThatAreDistinctAndSortedInEachRow) {
  const Contents experts{
      .kind = Meaning::indices, .limit = "4", .distinct = true, .by_row = true, .sorted = true};
  const OpSpec op = spec_of(
      "route", {f32},
      {.inputs = {{"x", "t"}, {.name = "ids", .shape = "t, 3", .dtype = i32, .contents = experts}},
       .results = {{"y", "t"}}});
  const Plan plan(op, {.max_elements = 300}, Profile::quick);
  std::set<Integers> rows;
  for (std::int64_t i = 0; i < plan.size(); ++i) {
    const Integers ids = integers_of(plan.at(i).inputs[1]);
    for (auto row = ids.begin(); row != ids.end(); row += 3) rows.emplace(row, row + 3);
  }
  EXPECT_EQ(rows, (std::set<Integers>{{0, 1, 2}, {0, 1, 3}, {0, 2, 3}, {1, 2, 3}}));
}

TEST(Signatures, RefuseIntegersWithoutTheirStructure) {
  const OpSpec op = paged_prefill();
  const Plan plan(op, {}, Profile::quick);
  Case test = plan.at(0);
  test.inputs[2].data = DataSpec::constant(std::int64_t{1});
  EXPECT_COMPLAINT(validate_indices(op, test), "starts must hold offsets that rise from 0");
  test = plan.at(0);
  test.inputs[0].data = DataSpec::constant(2.0);
  EXPECT_COMPLAINT(validate_indices(op, test), "the values of q must lie in [-1, 1]");
}

TEST(Signatures, KeepACaseValidAtOtherExtents) {
  const OpSpec op = paged_prefill();
  const Plan plan(op, {.max_elements = 500}, Profile::quick);
  int changed = 0;
  int poisoned = 0;
  for (std::int64_t i = 0; i < plan.size() && !HasFailure(); i += 13) {
    const Case test = plan.at(i);
    for (const Dim& dim : op.signature->dims) {
      for (const int step : {-1, 3}) {
        Binding binding = binding_of(op, test).value();
        binding.extents[dim.name] += step;
        const std::optional<Case> next = edited(op, {}, test, rebind(op, binding));
        if (!next) continue;
        ++changed;
        EXPECT_EQ(binding_of(op, *next), binding);
        poisoned += expect_valid_prefill(*next) ? 1 : 0;
      }
    }
  }
  EXPECT_GT(changed, 500);
  EXPECT_GT(poisoned, changed / 3);
}

TEST(Signatures, SayWhatIsWrongWithADeclaration) {
  const auto declare = [](const Signature& signature) { spec_of("op", {f32}, signature); };
  EXPECT_COMPLAINT(declare({.inputs = {{"x", "g*h"}}}), "gives dim g its extent");
  EXPECT_COMPLAINT(declare({.inputs = {{"x", "n"}}, .constraints = {"m < n"}}), "dim m");
  EXPECT_COMPLAINT(declare({.dims = {{"n", DimRole::tiled, 5, 7, 4}}, .inputs = {{"x", "n"}}}),
                   "dim n can have no extent");
  EXPECT_COMPLAINT(declare({.inputs = {{"x", "n*s"}}, .attrs = {{"s", {0.5}}}}), "be an integer");
  EXPECT_COMPLAINT(declare({.inputs = {{.name = "x", .shape = "b, n", .unused = Unused{1, "y"}}}}),
                   "unknown input \"y\"");
}

}  // namespace
}  // namespace opcert
