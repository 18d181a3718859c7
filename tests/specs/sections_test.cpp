// The goal of each section that no fault of the zoo needs; tests/zoo/README.md lists the others.
// A goal is a number of things to reach, which the plan must, and must not without the section.
#include <gtest/gtest.h>

#include <opcert/specs/plan/plan.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <bit>
#include <set>

namespace opcert {
namespace {

using Reached = std::optional<std::string>;

struct Goal {
  std::string section;
  std::string op;
  Profile profile;
  std::size_t count;
  Reached (*reached_by)(const Case& test);
};

bool is_beside_a_power(std::int64_t extent, std::int64_t most) {
  const auto is_power = [](std::int64_t one) { return std::has_single_bit(0ULL + one); };
  return extent >= 31 && extent <= most + 1 &&
         (is_power(extent - 1) || is_power(extent) || is_power(extent + 1));
}

bool is_dense(const InputSpec& operand) {
  return operand.layout == Layout::row_major(operand.shape());
}

Reached dtype_and_form_with_one_limit(const Case& test) {
  if (test.inputs.size() != 3) return {};
  const auto is_absent = [&](int i) { return test.inputs[i].kind == InputSpec::Kind::absent; };
  if (is_absent(1) == is_absent(2)) return {};
  return strfmt("{} {} {} {}", name(test.inputs[0].dtype), name(test.call), is_absent(1),
                test.inputs[is_absent(1) ? 2 : 1].is_tensor());
}

Reached depth_beside_a_power(const Case& test) {
  const Dims& shape = test.inputs[0].shape();
  if (shape.size() != 2 || !is_beside_a_power(shape[1], 256)) return {};
  const bool is_alone = shape[0] == 1 && test.inputs[1].shape() == Dims{shape[1], 1};
  return strfmt("{} {}", shape[1], is_alone);
}

Reached rows_and_columns_that_divide(const Case& test) {
  const Dims& left = test.inputs[0].shape();
  const Dims& right = test.inputs[1].shape();
  if (left.size() != 2 || right.size() != 2 || left[0] != 40) return {};
  return std::set{40, 41, 80, 127}.contains(static_cast<int>(right[1])) ? strfmt("{}", right[1])
                                                                        : Reached();
}

Reached every_bit_pattern(const Case& test) {
  const InputSpec& x = test.inputs[0];
  if (x.data.kind != DataKind::bits || x.layout.numel() < 1 << 16 || size_of(x.dtype) != 2)
    return {};
  return std::string(name(x.dtype));
}

Reached indices_of_one_infinity(const Case& test) {
  const DataSpec& data = test.inputs[0].data;
  if (data.kind != DataKind::constant || !test.attrs.has("return_indices")) return {};
  const double value = to_double(data.value);
  return std::isinf(value) ? strfmt("{}", value) : Reached();
}

Reached rank_flush_against_a_page(const Case& test) {
  const InputSpec& x = test.inputs[0];
  if (x.placement.edge == Placement::Edge::none || x.placement.slack != 0 || !is_dense(x))
    return {};
  return strfmt("{} {}", x.layout.rank(), static_cast<int>(x.placement.edge));
}

Reached many_long_rows_along_each_dim(const Case& test) {
  const Dims& shape = test.inputs[0].shape();
  if (shape.size() != 2 || shape[0] <= 256 || shape[1] <= 1024) return {};
  if (shape.product() > 1 << 20 || !test.attrs.has("dim")) return {};
  return strfmt("{}", (test.attrs.integer("dim") + 2) % 2);
}

Reached threads_on_a_large_call(const Case& test) {
  if (test.inputs[0].layout.numel() < 1 << 16 || !is_dense(test.inputs[0])) return {};
  return std::set{1, 2, 4, 7, 16, 67}.contains(test.threads) ? strfmt("{}", test.threads)
                                                             : Reached();
}

Reached data_late_or_repeated_in_plain_layouts(const Case& test) {
  using enum DataKind;
  const InputSpec& x = test.inputs[0];
  const bool is_late = test.stream == StreamMode::delayed;
  if (!is_dense(x) || !std::ranges::all_of(test.outs, is_dense)) return {};
  if (!std::set{zeros, normal, ties, wide, special, cast_edges}.contains(x.data.kind)) return {};
  if (!is_late && test.repeats == 1) return {};
  return strfmt("{} {}", static_cast<int>(x.data.kind), is_late);
}

Reached dtype_and_length_beside_a_power(const Case& test) {
  const InputSpec& x = test.inputs[0];
  if (x.layout.rank() != 1 || !is_beside_a_power(x.shape()[0], 1 << 17)) return {};
  return strfmt("{} {}", name(x.dtype), x.shape()[0]);
}

class Sections : public testing::TestWithParam<Goal> {};

TEST_P(Sections, ReachAGoalThatTheOthersMiss) {
  const Goal& goal = GetParam();
  const std::vector<OpSpec> specs = builtin_specs();
  const Plan plan(*std::ranges::find(specs, goal.op, &OpSpec::name), {}, goal.profile);
  std::set<std::string> with;
  std::set<std::string> without;
  for (std::int64_t i = 0; i < plan.size(); ++i) {
    const Reached reached = goal.reached_by(plan.at(i));
    if (!reached) continue;
    with.insert(*reached);
    if (plan.section_of(i) != goal.section) without.insert(*reached);
  }
  EXPECT_GE(with.size(), goal.count);
  EXPECT_LT(without.size(), goal.count);
}

INSTANTIATE_TEST_SUITE_P(
    Plans, Sections,
    testing::Values(Goal{"calls", "clamp", Profile::quick, 120, dtype_and_form_with_one_limit},
                    Goal{"dims", "mm", Profile::quick, 24, depth_beside_a_power},
                    Goal{"dim-pairs", "mm", Profile::quick, 4, rows_and_columns_that_divide},
                    Goal{"values", "neg", Profile::standard, 3, every_bit_pattern},
                    Goal{"extremes", "max_pool2d", Profile::quick, 2, indices_of_one_infinity},
                    Goal{"guards", "neg", Profile::quick, 18, rank_flush_against_a_page},
                    Goal{"many-rows", "cumsum", Profile::quick, 2, many_long_rows_along_each_dim},
                    Goal{"threads", "neg", Profile::standard, 6, threads_on_a_large_call},
                    Goal{"plain-pairs", "neg", Profile::standard, 12,
                         data_late_or_repeated_in_plain_layouts},
                    Goal{"sizes", "neg", Profile::standard, 351, dtype_and_length_beside_a_power}),
    [](const auto& goal) {
      std::string section = goal.param.section;
      std::ranges::replace(section, '-', '_');
      return section;
    });

}  // namespace
}  // namespace opcert
