// The runner's parts that need no process.
#include <opcert/harness/triage/grouping.h>
#include <opcert/harness/workers/protocol.h>
#include <opcert/specs/files/case_file.h>

#include <gtest/gtest.h>

namespace opcert::detail {
namespace {

Case elaborate_case() {
  Array values(f32, 2);
  values.as<std::uint32_t>()[0] = 0x7fa00001;  // a signalling NaN with a payload
  values.as<std::uint32_t>()[1] = 0x80000000;
  Case test{.name = "odd",
            .op = "roll",
            .call = CallForm::out,
            .attrs = {{"shifts", Integers{1, -2}}, {"dims", Attr{}}, {"mode", "text"}},
            .inputs = {InputSpec::tensor(f32, Layout::row_major({2}).flipped(0),
                                         DataSpec::custom(values)),
                       InputSpec::number(std::complex(1.0, -0.0)), InputSpec::absent()},
            .outs = {InputSpec::tensor(i64, Layout::column_major({2, 3}))},
            .expect = Claim{.results = {{{0}, Array(i8, 0)}}},
            .stream = StreamMode::delayed,
            .repeats = 3,
            .seed = ~std::uint64_t{0}};
  test.outs[0].placement = {Placement::Edge::end, 16};
  test.before = {{.op = "round", .inputs = {InputSpec::tensor(f16, Layout::row_major({4}))}}};
  test.before[0].inputs[0].data.patches = {{1, 2, 1, 0.5}};
  return test;
}

TEST(Protocol, CarriesACaseBitForBit) {
  const std::vector<Case> sent{elaborate_case()};
  const auto request =
      workers::decode_request(encode(workers::Request(workers::Batch{7, {5}, sent})));
  ASSERT_TRUE(request);
  const auto& batch = std::get<workers::Batch>(*request);
  EXPECT_EQ(batch.op, 7);
  EXPECT_EQ(format_cases(batch.cases), format_cases(sent));
  EXPECT_EQ(batch.cases[0].inputs[0].data.values.as<std::uint32_t>()[0], 0x7fa00001U);
  EXPECT_EQ(batch.cases[0].expect->results[0].values.dtype(), i8);
}

TEST(Protocol, RefusesEveryTruncation) {
  const std::string bytes = encode(workers::Request(workers::Batch{7, {5}, {elaborate_case()}}));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_FALSE(workers::decode_request(std::string_view(bytes).substr(0, size))) << size;
  }
  EXPECT_FALSE(workers::decode_request(bytes + "x"));
}

TEST(CallHistory, GivesTheCasesBeforeAFailure) {
  CallHistory history;
  history.add(0, std::array<std::int64_t, 3>{1, 4, 7});
  history.add(0, std::array<std::int64_t, 1>{10});
  history.add(1, std::array<std::int64_t, 3>{0, 1, 5});
  std::vector<std::pair<int, std::int64_t>> cases;
  for (const Span& span : history.recent(4, 2)) {
    for (int i = 0; i < span.count; ++i) cases.emplace_back(span.op, span.begin + i * span.step);
  }
  EXPECT_EQ(cases, (decltype(cases){{0, 4}, {0, 7}, {0, 10}, {1, 0}}));
}

ObservedFailure failure(std::int64_t index, std::set<std::string> features,
                        Kind kind = Kind::wrong_value) {
  return {{.index = index,
           .test = {.name = std::to_string(index), .op = "round"},
           .outcome = Outcome::failure(kind, ""),
           .traits = {.features = std::move(features)}}};
}

// Triages until nothing waits, blaming all of a case's features. Returns how often.
int explain_all(Grouping& grouping) {
  int triages = 0;
  while (const auto next = grouping.take([](const ObservedFailure&) { return true; })) {
    Finding finding{next->failure.test, next->failure.outcome};
    for (const std::string& feature : next->failure.traits.features) {
      finding.diagnosis.scope.conditions.push_back(feature);
      finding.diagnosis.text += feature;
    }
    grouping.conclude(*next, finding);
    ++triages;
  }
  return triages;
}

TEST(Grouping, TriagesTheEarliestFailureThatNoDiagnosisCovers) {
  Grouping grouping;
  grouping.add(failure(9, {"a", "b"}));
  grouping.add(failure(5, {"b"}));
  grouping.add(failure(2, {"a"}));
  EXPECT_EQ(explain_all(grouping), 2);
  grouping.add(failure(20, {"b", "c"}));
  EXPECT_EQ(grouping.open(), 0);

  const std::vector<Finding> findings = std::move(grouping).findings();
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].first_case, "2");
  EXPECT_EQ(findings[0].count, 2);
  EXPECT_EQ(findings[1].first_case, "5");
  EXPECT_EQ(findings[1].count, 2);
}

TEST(Grouping, PutsTheRestWithTheNearestFindingAndWidensItsScope) {
  Grouping grouping;
  for (int i = 0; i < 8; ++i)
    grouping.add(failure(i, {"x" + std::to_string(i), "y" + std::to_string(i)}));
  grouping.add(failure(8, {"x5"}));
  EXPECT_EQ(explain_all(grouping), 8);
  const std::vector<Finding> findings = std::move(grouping).findings();
  ASSERT_EQ(findings.size(), 8U);
  EXPECT_EQ(findings[5].count, 2);
  EXPECT_EQ(findings[5].scope.conditions, std::vector<std::string>{"x5"});
  EXPECT_EQ(findings[5].diagnosis.scope.conditions.size(), 2U);
}

TEST(Grouping, JoinsChanceKindsToTheFaultThatExplainsThem) {
  Grouping grouping;
  grouping.add(failure(0, {"a", "b"}));
  for (int i = 1; i < 4; ++i) grouping.add(failure(i, {"a"}));
  grouping.add(failure(4, {"a", "c"}, Kind::wrong_zero_sign));
  grouping.add(failure(5, {"c"}, Kind::inaccurate));
  grouping.add(failure(6, {"a"}, Kind::stray_read));
  explain_all(grouping);
  const std::vector<Finding> findings = std::move(grouping).findings();
  ASSERT_EQ(findings.size(), 3U);
  EXPECT_EQ(findings[0].outcome.kind, Kind::stray_read);
  EXPECT_EQ(findings[1].diagnosis.text, "a");
  EXPECT_EQ(findings[1].count, 5);
  EXPECT_EQ(findings[1].first_case, "0");
  EXPECT_EQ(findings[1].case_kinds, (std::set{Kind::wrong_value, Kind::wrong_zero_sign}));
  EXPECT_EQ(findings[2].outcome.kind, Kind::inaccurate);
}

TEST(Grouping, JoinsAFindingThatShrinksIntoAnother) {
  Grouping grouping;
  for (int i = 0; i < 2; ++i) grouping.add(failure(i, {"above"}));
  explain_all(grouping);
  const ObservedFailure below = failure(2, {"below", "zero"}, Kind::wrong_zero_sign);
  grouping.add(below);
  grouping.conclude(below, Finding{.outcome = below.failure.outcome,
                                   .diagnosis = {{.conditions = {"above", "zero"}}, "both"}});
  const std::vector<Finding> findings = std::move(grouping).findings();
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].count, 3);
  EXPECT_TRUE(findings[0].scope.covers(below.failure.traits));
}

TEST(Grouping, JoinsAChangedInputToAStrayWriteOnlyBesideOut) {
  const auto findings_with = [](std::set<std::string> features) {
    Grouping grouping;
    grouping.add(failure(0, {"a"}, Kind::stray_write));
    grouping.add(failure(1, std::move(features), Kind::input_modified));
    explain_all(grouping);
    return std::move(grouping).findings().size();
  };
  EXPECT_EQ(findings_with({"call=out", "shared-storage"}), 1U);
  EXPECT_EQ(findings_with({"call=out"}), 2U);
  EXPECT_EQ(findings_with({"call=new", "shared-storage"}), 2U);
}

TEST(Grouping, NeverHidesAFindingInAMilderOne) {
  Grouping grouping;
  for (int i = 0; i < 3; ++i) grouping.add(failure(i, {"a"}, Kind::wrong_zero_sign));
  grouping.add(failure(3, {"a", "b"}));
  explain_all(grouping);
  EXPECT_EQ(std::move(grouping).findings().size(), 2U);
}

TEST(Grouping, KeepsASmallFaultApartFromOneThatMostDataShows) {
  const auto findings_with = [](std::vector<std::string> needed) {
    Grouping grouping;
    for (int i = 0; i < 3; ++i) {
      grouping.add(failure(i, {"values:negative"}, Kind::wrong_zero_sign));
    }
    explain_all(grouping);
    const ObservedFailure tie = failure(3, {"values:negative", "decimals<0"}, Kind::inaccurate);
    grouping.add(tie);
    grouping.conclude(tie, Finding{.outcome = tie.failure.outcome,
                                   .diagnosis = {{.conditions = std::move(needed)}, "a tie"}});
    return std::move(grouping).findings().size();
  };
  EXPECT_EQ(findings_with({"decimals<0"}), 2U);
  EXPECT_EQ(findings_with({"decimals<0", "values:negative"}), 1U);
}

TEST(Grouping, ReportsFailuresThatWereNeverTriaged) {
  Grouping grouping;
  grouping.add(failure(4, {"a"}));
  grouping.add(failure(3, {"b"}));
  const std::vector<Finding> findings = std::move(grouping).findings();
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].smallest.name, "3");
  EXPECT_EQ(findings[0].count, 2);
}

}  // namespace
}  // namespace opcert::detail
