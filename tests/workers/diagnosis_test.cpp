// Diagnoses of modelled faults in ops with named dims, and the conditions that they are made of.
#include <opcert/harness/triage/triage.h>
#include <opcert/specs/random.h>
#include <opcert/specs/signature/binding.h>
#include <opcert/specs/strfmt.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>

namespace opcert {
namespace {

using Trigger = std::function<bool(const Extents&)>;

OpSpec attention_spec() {
  return spec_of("attention", {f32},
                 {.dims = {{"groups", DimRole::batch, 1},
                           {"ratio", DimRole::small, 1, 8},
                           {"queries"},
                           {"keys", DimRole::summed, 1},
                           {"head_size", DimRole::summed, 1, 256}},
                  .inputs = {{"q", "..., groups*ratio, queries, head_size"},
                             {"k", "..., groups, keys, head_size"}},
                  .results = {{"out", "..., groups*ratio, queries, head_size"}}});
}

// Of a call with these extents, which has to fail.
Triage triage_at(const OpSpec& op, const Binding& binding, const Trigger& fails,
                 const Attrs& attrs = {}) {
  Case failing{.op = op.name, .attrs = attrs};
  for (const Operand& input : op.signature->inputs) {
    failing.inputs.push_back(
        InputSpec::tensor(f32, Layout::row_major(*shape_at(input.shape, binding))));
  }
  const Outcome wrong = Outcome::failure(Kind::wrong_value, "");
  const Prober prober{.run =
                          [&](const Case& test) {
                            return fails(binding_of(op, test)->extents) ? wrong : Outcome{};
                          },
                      .shrink_expired = [] { return false; },
                      .expired = [] { return false; }};
  EXPECT_TRUE(fails(binding.extents));
  const Triage result = triage(op, {}, failing, wrong, {}, prober);
  for (const std::string& condition : result.diagnosis.scope.conditions) {
    EXPECT_NO_THROW(validate_condition(op, condition));
  }
  return result;
}

std::string of_attention(const Trigger& fails) {
  const Extents extents{
      {"groups", 2}, {"ratio", 3}, {"queries", 7}, {"keys", 200}, {"head_size", 24}};
  return triage_at(attention_spec(), {{2}, extents}, fails).diagnosis.text;
}

#define FAILS_IF(condition) [](const Extents& at) { return condition; }

TEST(DiagnosisByName, KnowsThresholdsWindowsMultiplesAndPowersOfTwo) {
  EXPECT_EQ(of_attention(FAILS_IF(at.at("keys") > 64)), "fails only when keys is longer than 64");
  EXPECT_EQ(
      of_attention(FAILS_IF(at.at("keys") > 64 && !std::has_single_bit(0ULL + at.at("head_size")))),
      "fails only when keys is longer than 64 and head_size is no power of two");
  EXPECT_EQ(of_attention(FAILS_IF(at.at("head_size") % 16 != 0)),
            "fails only when head_size is no multiple of 16");
  EXPECT_EQ(of_attention(FAILS_IF(at.at("keys") > 128 && at.at("keys") <= 256)),
            "fails only when keys is longer than 128 and shorter than 257");
  EXPECT_EQ(of_attention(FAILS_IF(at.at("ratio") > 1 && at.at("groups") > 1)),
            "fails only when groups is longer than 1 and ratio is above 1");
}

TEST(DiagnosisByName, KnowsRelationsOfTwoDims) {
  EXPECT_EQ(of_attention(FAILS_IF(at.at("queries") != at.at("keys"))),
            "fails only when queries differs from keys");
  EXPECT_EQ(of_attention(FAILS_IF(at.at("queries") < at.at("keys"))),
            "fails only when keys is longer than queries");
  EXPECT_EQ(
      of_attention(FAILS_IF(at.at("keys") % std::max<std::int64_t>(at.at("queries"), 1) != 0)),
      "fails only when keys is no multiple of queries");
}

TEST(DiagnosisByName, LeavesOutOnlyIfAFreshCaseOutsideFails) {
  EXPECT_EQ(
      of_attention(FAILS_IF(at.at("queries") > 6 ||
                            (at.at("keys") > 2 && at.at("head_size") > 2 && at.at("queries") > 1))),
      "fails when queries is longer than 6");
}

// Conditions on two of three dims, or on how they relate and the third.
Scope draw_trigger(Random& random) {
  std::array<std::string, 3> dims{"queries", "keys", "head_size"};
  std::rotate(dims.begin(), dims.begin() + random.below(3), dims.end());
  const auto on = [&](const std::string& dim) -> std::vector<std::string> {
    const int bound = random.pick({8, 16, 32, 48, 64});
    const int modulus = random.pick({2, 4, 8, 16, 32});
    const std::string above = strfmt("{}>{}", dim, bound);
    const std::string tail = strfmt("{}%{}!=0", dim, modulus);
    return random.pick<std::vector<std::string>>({{above},
                                                  {tail},
                                                  {above, tail},
                                                  {above, strfmt("{}<{}", dim, 2 * bound + 1)},
                                                  {strfmt("{}%{}==0", dim, modulus)},
                                                  {dim + "<2"},
                                                  {strfmt("{}<{}", dim, bound)},
                                                  {'!' + dim + ":power-of-two"}});
  };
  Scope scope{.conditions = on(dims[0])};
  const std::vector<std::string> more =
      random.chance(0.7) ? on(dims[1])
                         : std::vector{dims[1] + random.pick({">", "!=", "=="}) + dims[2]};
  scope.conditions.insert(scope.conditions.end(), more.begin(), more.end());
  return scope;
}

Traits traits_at(const Extents& extents) { return {.measures = {extents.begin(), extents.end()}}; }

Extents draw_extents(Random& random) {
  Extents extents{{"groups", random.between(1, 3)}, {"ratio", random.between(1, 3)}};
  std::int64_t extent = 1;
  for (const char* dim : {"queries", "keys", "head_size"}) {
    if (random.chance(0.8))
      extent = random.between(1, 12) * random.pick({1, 1, 8, 16}) + random.pick({0, 0, 1});
    extents[dim] = extent;
  }
  return extents;
}

TEST(DiagnosisByName, MostDrawnTriggersAreToldExactly) {
  constexpr int triggers = 40;
  Random random(0);
  std::vector<std::string> mistaken;
  for (int i = 0; i < triggers; ++i) {
    const Scope trigger = draw_trigger(random);
    const Trigger fails = [&](const Extents& at) { return trigger.covers(traits_at(at)); };
    Extents first = draw_extents(random);
    while (!fails(first)) first = draw_extents(random);
    const Diagnosis told = triage_at(attention_spec(), {{}, first}, fails).diagnosis;
    for (int draw = 0; draw < 1000; ++draw) {
      const Extents at = draw_extents(random);
      if (told.scope.covers(traits_at(at)) == fails(at)) continue;
      mistaken.push_back(join(trigger.conditions, " ") + ": " + told.text);
      break;
    }
  }
  EXPECT_LE(10 * std::ssize(mistaken), triggers) << join(mistaken, "\n");
}

TEST(DiagnosisByName, NamesNothingThatTheSignatureForces) {
  const OpSpec op = spec_of("window", {f32},
                            {.dims = {{.name = "n", .least = 48, .multiple_of = 16},
                                      {.name = "d", .role = DimRole::fixed, .typical = {64, 128}},
                                      {.name = "k", .least = 1},
                                      {"stride", DimRole::small, 1, 4}},
                             .inputs = {{"x", "n, d"}, {"taps", "k"}},
                             .results = {{"y", "(n - k)/stride + 1, d"}},
                             .attrs = {{.name = "stride", .follows = "stride"}},
                             .constraints = {"n >= k"}});
  const auto diagnosis = [&](const Trigger& fails) {
    const Extents extents{{"n", 160}, {"d", 128}, {"k", 99}, {"stride", 3}};
    return triage_at(op, {{}, extents}, fails, {{"stride", std::int64_t{3}}}).diagnosis.text;
  };
  EXPECT_EQ(diagnosis(FAILS_IF(!at.empty())), "fails on the simplest call");
  EXPECT_EQ(diagnosis(FAILS_IF(at.at("d") == 128)), "fails only when d is longer than 64");
  EXPECT_EQ(diagnosis(FAILS_IF(at.at("k") > 80 && at.at("stride") > 1)),
            "fails only when k is longer than 80 and stride is above 1");
}

TEST(ShrinkingByName, ShortensDimsThatHaveToStayEqual) {
  const Extents extents{
      {"groups", 3}, {"ratio", 2}, {"queries", 50}, {"keys", 50}, {"head_size", 50}};
  const Triage result = triage_at(attention_spec(), {{2, 3}, extents},
                                  FAILS_IF(at.at("queries") == at.at("keys") && at.at("keys") > 4));
  EXPECT_EQ(result.smallest.inputs[0].shape(), (Dims{1, 5, 1}));
  EXPECT_EQ(result.smallest.inputs[1].shape(), (Dims{1, 5, 1}));
}

TEST(Conditions, CompareMeasuresAndAreNotMetWithoutThem) {
  const Traits traits{.features = {"q:gaps"}, .measures = {{"keys", 48}, {"queries", 16}}};
  for (const char* met :
       {"keys>47", "keys<=48", "keys%32!=0", "keys%32==16", "keys%queries==0", "queries<keys",
        "queries:power-of-two", "!keys:power-of-two", "keys/3:power-of-two", "q:gaps", "!k:gaps"}) {
    EXPECT_TRUE(meets(traits, met)) << met;
  }
  for (const char* unmet :
       {"keys>48", "keys==queries", "keys%0==0", "rank<9", "!rank<9", "!q:gaps"}) {
    EXPECT_FALSE(meets(traits, unmet)) << unmet;
  }
  for (const char* unknown : {"key>4", "keys<querys", "keys%0==0", "keys>", "!q:gap"}) {
    EXPECT_THROW(validate_condition(attention_spec(), unknown), Error) << unknown;
  }
}

}  // namespace
}  // namespace opcert
