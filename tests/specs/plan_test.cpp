// Plans and the fuzzer, for every op of the catalogue. Cases are looked at as they are, not through
// the generator's own account of what it made.
#include <gtest/gtest.h>

#include <opcert/specs/fingerprint.h>
#include <opcert/specs/plan/pairs.h>
#include <opcert/specs/plan/plan.h>
#include <opcert/specs/traits/traits.h>
#include <opcert/specs/values.h>

#include <map>
#include <numeric>
#include <set>

namespace opcert {
namespace {

const std::vector<OpSpec>& specs() {
  static const std::vector<OpSpec> all = builtin_specs();
  return all;
}

const OpSpec& spec(const std::string& op) { return *std::ranges::find(specs(), op, &OpSpec::name); }

// Storage dtypes are left out, unless the op has no others.
Domain domain_of(const OpSpec& op) {
  return (op.dtypes & all_dtypes).empty() ? op.domain : Domain{};
}

// What the standard plan of this op has to hold, a case for each line.
std::vector<std::vector<std::string>> bug_classes(const OpSpec& op) {
  const auto first = std::ranges::find_if(op.params, &Param::is_input);
  if (first == op.params.end()) {
    return {{"out:inner-stride"},
            {"out:unaligned", "elements>64"},
            {"out:negative-stride"},
            {"out:empty"},
            {"extent>65535", "out:non-contiguous"},
            {"call=new", "elements>65535"},
            {"guard-page"},
            {"delayed-stream"},
            {"repeats"},
            {"earlier-calls"},
            {"invalid"}};
  }
  const std::string x = first->name + ':';
  std::vector<std::vector<std::string>> wanted{{x + "permuted"},
                                               {x + "gaps", x + "offset"},
                                               {x + "inner-stride"},
                                               {x + "unaligned", "elements>64"},
                                               {x + "idle-strides"},
                                               {x + "broadcast"},
                                               {x + "negative-stride"},
                                               {x + "empty"},
                                               {"extent>1024"},
                                               {"extent>65535", x + "non-contiguous"},
                                               {"guard-page"},
                                               {"delayed-stream"},
                                               {"repeats"},
                                               {"earlier-calls"}};
  const auto add = [&](bool applies, std::vector<std::vector<std::string>> lines) {
    if (applies) wanted.insert(wanted.end(), lines.begin(), lines.end());
  };
  const bool any_rank = op.least_rank < op.most_rank;
  add(any_rank && op.least_rank == 0, {{x + "0-dim", x + "offset"}});
  add(any_rank && op.most_rank >= 7, {{"rank>6", x + "non-contiguous"}});
  add(op.dtypes.contains(f32), {{"values:nan", "elements>1024"},
                                {"values:infinity"},
                                {"values:negative-zero"},
                                {"values:subnormal"}});
  add(op.dtypes.contains(i64), {{"magnitude>9007199254740992"}});
  add(op.dtypes.contains(boolean), {{"values:bool-byte"}});
  add(op.has(CallForm::out), {{"out:permuted"}, {"out:gaps", x + "gaps"}, {"out:unaligned"}});
  add(op.has(CallForm::inplace), {{"call=inplace", x + "non-contiguous"}});
  add(op.has(CallForm::out) && op.out_aliasing == OutAliasing::valid,
      {{"call=out", "shared-storage"}});
  add(op.promotes, {{"mixed-dtypes"}, {"shared-storage"}});
  add(!op.invalid_variants.empty() || !op.refused_dtypes.empty(), {{"invalid"}});
  add(op.params[0].type == ParamType::tensor_list, {{"inputs<2"}, {"inputs>24"}, {"inputs>4096"}});
  return wanted;
}

// The sections take turns, so that a search soon meets what only a late one has.
std::vector<std::int64_t> in_turns(const Plan& plan) {
  std::map<std::string_view, std::int64_t> seen;
  std::vector<std::int64_t> turn(plan.size());
  for (std::int64_t i = plan.size() - 1; i >= 0; --i) {
    turn[i] = seen[plan.section_of(i)]++ * (plan.section_of(i) == "features" ? 1 : 8);
  }
  std::vector<std::int64_t> order(plan.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int64_t i) { return turn[i]; });
  return order;
}

class EveryOp : public testing::TestWithParam<std::string> {};

TEST_P(EveryOp, HasAStandardPlanThatReachesEveryBugClass) {
  const OpSpec& op = spec(GetParam());
  const Plan plan(op, domain_of(op), Profile::standard);
  auto missing = bug_classes(op);
  std::set<std::uint64_t> distinct;
  for (const std::int64_t i : in_turns(plan)) {
    if (missing.empty() && distinct.size() >= 1000) break;
    Case test = plan.at(i);
    validate(test);
    // Reading the values of large cases would take most of the time.
    const bool is_small = element_count(test) < 1 << 18;
    if (is_small) validate_indices(op, test);
    if (is_small && !missing.empty()) {
      const Traits traits = traits_of(op, test);
      std::erase_if(missing,
                    [&](const auto& line) { return Scope{.conditions = line}.covers(traits); });
    }
    // Other random values alone do not make another case.
    for (InputSpec& input : test.inputs) input.data.seed = 0;
    distinct.insert(fingerprint(test));
  }
  EXPECT_EQ(missing, decltype(missing){});
  EXPECT_GE(distinct.size(), 1000U);
}

TEST_P(EveryOp, HasAQuickPlanThatPutsEachRankFlushAgainstBothGuardPages) {
  const OpSpec& op = spec(GetParam());
  // As narrow as a first kernel's, where few cases meet by chance.
  const Plan plan(op, {.dtypes = {op.dtypes.contains(f32) ? f32 : i32}}, Profile::quick);
  std::set<std::pair<int, Placement::Edge>> missing;
  for (std::int64_t i = 0; i < plan.size(); ++i) {
    const Case test = plan.at(i);
    if (test.inputs.empty() || test.inputs[0].shape().product() == 0) continue;
    if (infer(op, test).validity != Validity::valid) continue;
    for (const auto edge : {Placement::Edge::start, Placement::Edge::end}) {
      missing.emplace(test.inputs[0].shape().size(), edge);
    }
  }
  for (std::int64_t i = 0; i < plan.size(); ++i) {
    const Case test = plan.at(i);
    if (test.inputs.empty()) continue;
    const InputSpec& x = test.inputs[0];
    if (x.shape().product() == 0 || x.placement.slack != 0 || x.layout.offset != 0) continue;
    missing.erase({x.shape().size(), x.placement.edge});
  }
  EXPECT_EQ(missing, decltype(missing){});
}

TEST_P(EveryOp, HasAQuickPlanWithSeveralThreadCountsAndAMillionDenseElementsInEachForm) {
  const OpSpec& op = spec(GetParam());
  const Plan plan(op, domain_of(op), Profile::quick);
  std::set<CallForm> forms(op.forms.begin(), op.forms.end());
  std::set<int> threads{1, 2, 3, 4, 7, 16};
  const auto is_dense = [](const InputSpec& input) {
    return input.layout.is_contiguous() || input.layout == Layout::column_major(input.shape());
  };
  const auto is_large = [](const InputSpec& input) { return input.layout.numel() > 1 << 20; };
  for (std::int64_t i = plan.size() - 1; i >= 0 && !(forms.empty() && threads.empty()); --i) {
    const Case test = plan.at(i);
    threads.erase(test.threads);
    const std::vector<ResultSpec> results = infer(op, test).results;
    if (results.empty() || !std::ranges::all_of(test.inputs, is_dense)) continue;
    if (std::ranges::any_of(test.inputs, is_large) || results[0].shape.product() > 1 << 20) {
      forms.erase(test.call);
    }
  }
  EXPECT_EQ(forms, decltype(forms){});
  EXPECT_EQ(threads, decltype(threads){});
}

TEST_P(EveryOp, HasVariantsThatCanAllBeDrawn) {
  const OpSpec& op = spec(GetParam());
  const CaseSpace space(op, domain_of(op));
  for (const Invalidity invalidity : {Invalidity::any_validity, Invalidity::variant}) {
    const auto& variants = invalidity == Invalidity::variant ? op.invalid_variants : op.variants;
    for (int i = 0; i < std::ssize(variants); ++i) {
      const CaseRequest request =
          CaseRequest{.plain_share = 1, .invalidity = invalidity}.with(Factor::variant, i);
      std::uint64_t seed = 0;
      while (seed < 20 && !space.draw(request, seed)) ++seed;
      EXPECT_LT(seed, 20U) << variants[i].name;
    }
  }
}

std::vector<std::string> op_names() {
  std::vector<std::string> names;
  for (const OpSpec& op : specs()) names.push_back(op.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Plans, EveryOp, testing::ValuesIn(op_names()),
                         [](const auto& op) { return op.param; });

TEST(Plans, CoverThePairsOfFeaturesThatRandomDrawsCanFind) {
  for (const char* name : {"round", "cat", "roll"}) {
    const CaseSpace space(spec(name), {});
    PairCoverage possible(space);
    std::uint64_t seed = 0;
    for (const FeaturePair& pair : feature_pairs(space, 0)) {
      for (int i = 0; i < 8 && !possible.has(pair); ++i) {
        if (const auto drawn = space.draw(pair.pinned_in({.plain_share = i / 7.0}), seed++)) {
          possible.add(drawn->features);
        }
      }
    }
    EXPECT_GE(Plan(spec(name), {}, Profile::standard).feature_pairs(), possible.count()) << name;
  }
}

TEST(Plans, EachProfileIsAPrefixOfTheNext) {
  const Plan quick(spec("roll"), {}, Profile::quick);
  const Plan full(spec("roll"), {}, Profile::full);
  ASSERT_EQ(quick.size(), full.size(Profile::quick));
  ASSERT_LT(full.size(Profile::standard), full.size());
  for (std::int64_t i = 0; i < quick.size(); ++i) {
    ASSERT_EQ(fingerprint(quick.at(i)), fingerprint(full.at(i))) << i;
  }
}

TEST(Plans, AnAddressNamesItsSectionAndFindsItsCase) {
  const Plan plan(spec("roll"), {}, Profile::quick);
  for (const std::int64_t index : {std::int64_t{0}, std::int64_t{2000}, plan.size() - 1}) {
    const std::string address = plan.at(index).name.substr(std::size("roll"));
    EXPECT_TRUE(address.starts_with(std::string(plan.section_of(index)) + "/")) << address;
    EXPECT_EQ(plan.find(address), index);
    EXPECT_EQ(plan.find(address_at("roll", index).substr(std::size("roll"))), index);
  }
  EXPECT_EQ(plan.find("17"), std::nullopt);
  EXPECT_EQ(plan.find("suite-1/17"), std::nullopt);
}

// The exception is a case for which the dtype is tried first and does not suit.
TEST(Plans, AFurtherDTypeMovesNoCaseAndChangesHardlyAnyThatDoesNotHaveIt) {
  const auto has_i16 = [](const Case& test) {
    for (int i = 0; i < test.operand_count(); ++i) {
      if (test.operand(i).dtype == i16) return true;
    }
    return false;
  };
  for (const char* name : {"roll", "sum", "mm"}) {
    const Plan with(spec(name), {}, Profile::quick);
    const Plan without(spec(name), {.dtypes = all_dtypes - DTypeSet{i16}}, Profile::quick);
    std::map<std::string, std::uint64_t> prints;
    for (std::int64_t i = 0; i < without.size(); ++i) {
      const Case test = without.at(i);
      prints[test.name] = fingerprint(test);
    }
    int kept = 0;
    int changed = 0;
    int gone = 0;
    for (std::int64_t i = 0; i < with.size(); ++i) {
      const Case test = with.at(i);
      if (has_i16(test) || std::ranges::any_of(test.before, has_i16)) continue;
      const auto found = prints.find(test.name);
      // Which pairs need a case of their own depends on those that the others have.
      if (found == prints.end() && with.section_of(i) == "pairs") continue;
      ++(found == prints.end() ? gone : found->second == fingerprint(test) ? kept : changed);
    }
    EXPECT_GT(kept, 1500) << name;
    EXPECT_LT(changed, kept / 100) << name;
    EXPECT_EQ(gone, 0) << name;
  }
}

TEST(Plans, TheFullProfileMakesAResultPastThirtyOneBitsOfSmallOperands) {
  for (const char* name : {"add", "maximum", "mm"}) {
    const Plan plan(spec(name), {}, Profile::full);
    const Case test = plan.at(plan.size() - 1);
    EXPECT_GT(infer(spec(name), test).results.at(0).shape.product(), 1LL << 31) << name;
    for (const InputSpec& input : test.inputs) EXPECT_LT(input.layout.numel(), 1 << 27) << name;
  }
}

TEST(Plans, TheFullProfileGoesPastThirtyTwoBits) {
  const Plan plan(spec("round"), {}, Profile::full);
  std::int64_t most_elements = 0;
  std::int64_t widest_small_view = 0;
  for (std::int64_t i = plan.size(Profile::standard); i < plan.size(); ++i) {
    const Layout layout = plan.at(i).inputs[0].layout;
    most_elements = std::max(most_elements, layout.numel());
    if (layout.numel() < 100) widest_small_view = std::max(widest_small_view, layout.span_end());
  }
  EXPECT_GT(most_elements, 1LL << 32);
  EXPECT_GT(widest_small_view, 1LL << 32);
}

TEST(Plans, TheStandardProfileHasSeveralRowsPastTwentyBitsAndDeepProductsOfTiles) {
  const auto has_input = [](const char* op, const auto& wanted) {
    const Plan plan(spec(op), {}, Profile::standard);
    for (std::int64_t i = plan.size() - 1; i >= 0; --i) {
      if (wanted(plan.at(i).inputs[0].shape())) return true;
    }
    return false;
  };
  EXPECT_TRUE(has_input("cumsum", [](const Dims& shape) {
    return shape.size() == 2 && shape[0] > 1 && shape[1] > 1 << 20;
  }));
  EXPECT_TRUE(has_input("mm", [](const Dims& shape) {
    return shape.size() == 2 && shape[0] >= 16 && shape[1] > 65536;
  }));
}

TEST(Plans, LargeIndicesPointPastThirtyOneBits) {
  for (const char* name : {"gather", "scatter"}) {
    const Plan plan(spec(name), {}, Profile::full);
    int large = 0;
    for (std::int64_t i = plan.size(Profile::standard); i < plan.size(); ++i) {
      const Case test = plan.at(i);
      const Layout input = Layout::row_major(test.inputs[0].shape());
      if (input.numel() < 1LL << 31) continue;
      ++large;
      const std::int64_t first = input.rank() == 1
                                     ? Values(test.inputs[1]).read(0, 1).as<std::int64_t>()[0]
                                     : test.inputs[1].shape()[0] - 1;
      EXPECT_GT(first * input.strides[0], 1LL << 31) << test.name;
    }
    EXPECT_GT(large, 2) << name;
  }
}

TEST(Plans, StayInsideANarrowDomainAndStillHaveManyCases) {
  const Domain narrow{.dtypes = {f16, bf16},
                      .ranks = 1U << 2U,
                      .layouts = Layouts::unit_inner,
                      .alignment = 16,
                      .inner_multiple = 8,
                      .empty = false,
                      .mixed_dtypes = false,
                      .invalid_calls = false,
                      .non_finite = false};
  const Plan plan(spec("cat"), narrow, Profile::quick);
  EXPECT_GT(plan.size(), 300);
  for (std::int64_t i = 0; i < plan.size(); ++i) {
    const Case test = plan.at(i);
    for (const InputSpec& input : test.inputs) {
      const Layout& layout = input.layout;
      ASSERT_TRUE(size_of(input.dtype) == 2 && layout.rank() == 2 && layout.strides[1] == 1 &&
                  layout.strides[0] % 8 == 0 && layout.offset % 8 == 0 &&
                  layout.shape[1] % 8 == 0 && layout.numel() > 0)
          << test.name;
    }
  }
}

TEST(Fuzzing, IsAFunctionOfSeedAndIndex) {
  const Fuzzer one(spec("stack"), {}, 5);
  const Fuzzer again(spec("stack"), {}, 5);
  const Fuzzer other(spec("stack"), {}, 6);
  for (const std::int64_t index : {900, 3, 77}) {
    EXPECT_EQ(fingerprint(one.at(index).value()), fingerprint(again.at(index).value()));
    EXPECT_NE(fingerprint(one.at(index).value()), fingerprint(other.at(index).value()));
  }
}

TEST(Fuzzing, SmallKeepsToRankThreeAndExtentsUpToEight) {
  const Fuzzer fuzzer(spec("round"), {}, 1, true);
  for (std::int64_t i = 0; i < 2000; ++i) {
    const Dims shape = fuzzer.at(i).value().inputs[0].shape();
    ASSERT_TRUE(shape.size() == 3 && std::ranges::min(shape) >= 1 && std::ranges::max(shape) <= 8);
  }
}

}  // namespace
}  // namespace opcert
