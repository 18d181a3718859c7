#include <opcert/specs/attribute_limits.h>
#include <opcert/specs/plan/plan.h>

#include <gmock/gmock.h>

#include <set>

namespace opcert {
namespace {

const OpSpec& op_named(std::string_view name) {
  static const std::vector<OpSpec> all = builtin_specs();
  return *std::ranges::find(all, name, &OpSpec::name);
}

std::vector<Case> quick_cases(std::string_view op, const Domain& domain) {
  const Plan plan(op_named(op), domain, Profile::quick);
  std::vector<Case> cases;
  cases.reserve(plan.size());
  for (std::int64_t i = 0; i < plan.size(); ++i) cases.push_back(plan.at(i));
  EXPECT_GT(cases.size(), 300) << op;
  return cases;
}

TEST(AttributeLimits, GivePlansValuesThatNoVariantDraws) {
  std::set<double> slopes;
  for (const Case& test :
       quick_cases("leaky_relu", {.attributes = "negative_slope = 0.37 | 0.6..0.7"})) {
    const double slope = test.attrs.number("negative_slope");
    ASSERT_TRUE(slope == 0.37 || (slope >= 0.6 && slope <= 0.7)) << slope;
    slopes.insert(slope);
  }
  EXPECT_THAT(slopes, testing::IsSupersetOf({0.37, 0.6, 0.7}));
}

TEST(AttributeLimits, HoldForEachItemOfAList) {
  std::set<std::int64_t> strides;
  for (const Case& test : quick_cases("conv2d", {.attributes = "stride = 1..2; dilation = 1"})) {
    const Attrs attrs = resolve_attrs(op_named("conv2d"), test);
    ASSERT_THAT(attrs.integers("dilation"), testing::Each(1));
    for (const std::int64_t stride : attrs.integers("stride")) strides.insert(stride);
  }
  EXPECT_THAT(strides, testing::ElementsAre(1, 2));
}

TEST(AttributeLimits, NameWhatIsWrongWithThem) {
  for (const auto& [text, words] : std::initializer_list<std::pair<const char*, const char*>>{
           {"approximate", "is not of the form"},
           {"approximate = ", "is not of the form"},
           {"approximate = <b>", "no number and no word"},
           {"approximate = 2..1", "no range"},
           {"approximate = erf", "approximate cannot be erf"},
           {"approximate = 1", "approximate cannot be 1"},
           {"aproximate = tanh", "did you mean \"approximate\""}}) {
    EXPECT_THAT([limits = text] { check_attribute_limits(limits, op_named("gelu")); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
  }
}

TEST(AttributeLimits, IntersectWithoutWhatIsImplied) {
  const Domain narrow{.attributes = "alpha = 1..2"};
  const Domain wide{.attributes = "alpha = 0..4 | None"};
  EXPECT_EQ(intersect(narrow, wide), narrow);
  EXPECT_EQ(to_string(intersect(wide, narrow)), "alpha = 0 to 4 or None; alpha = 1 to 2");
}

TEST(Domains, LeaveOutNumbersAndBroadcasting) {
  const Domain plain{.invalid_calls = false, .numbers = false, .broadcasting = false};
  for (const Case& test : quick_cases("add", plain)) {
    ASSERT_TRUE(test.inputs[1].is_tensor() && test.inputs[0].shape() == test.inputs[1].shape());
  }
  for (const Case& test : quick_cases("copy", plain)) {
    ASSERT_EQ(test.inputs[0].shape(), test.outs[0].shape());
  }
  for (const char* op : {"addmm", "baddbmm"}) {
    for (const Case& test : quick_cases(op, plain)) {
      ASSERT_EQ(test.inputs[0].shape(), infer(op_named(op), test).results[0].shape) << test.name;
    }
  }
  for (const char* op : {"matmul", "scaled_dot_product_attention"}) {
    for (const Case& test : quick_cases(op, plain)) {
      const Dims& first = test.inputs[0].shape();
      const Dims& second = test.inputs[1].shape();
      if (std::max(first.size(), second.size()) < 4) continue;
      ASSERT_TRUE(first.size() == second.size() && first[0] == second[0]) << test.name;
    }
  }
}

TEST(Domains, AlignTheBaseAlone) {
  bool odd_rows = false;
  bool offsets = false;
  for (const Case& test : quick_cases("neg", {.dtypes = {f32}, .base_alignment = 64})) {
    const Layout& layout = test.inputs[0].layout;
    ASSERT_EQ(layout.offset % 16, 0);
    offsets |= layout.offset > 0;
    odd_rows |= layout.rank() > 1 && layout.strides[0] % 2 == 1;
  }
  EXPECT_TRUE(odd_rows && offsets);
}

}  // namespace
}  // namespace opcert
