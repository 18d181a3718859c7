// Which cases a run holds, and what becomes of their failures.
#include "workers/unruly.h"

#include <opcert/harness/judge/catalogue.h>

#include <sys/resource.h>

namespace opcert::testing {
namespace {

constexpr PlanWork quick{Profile::quick};

RunOptions round_only(const std::string& how, decltype(RunOptions::work) work) {
  RunOptions options = unruly(how, std::move(work));
  options.ops = {"round"};
  return options;
}

std::vector<Case> quick_round_cases() {
  const Catalogue catalogue = Catalogue::builtin();
  const OpSpec& op = catalogue.at("round").spec;
  const Plan plan(op, op.domain, Profile::quick);
  std::vector<Case> cases;
  cases.reserve(plan.size());
  for (std::int64_t i = 0; i < plan.size(); ++i) cases.push_back(plan.at(i));
  return cases;
}

TEST(Schedule, ShardsShareOutThePlan) {
  Counts sum;
  for (int shard = 0; shard < 3; ++shard) {
    const Report report = run(round_only("none", PlanWork{Profile::quick, shard, 3}));
    EXPECT_TRUE(report.complete);
    sum += report.counts();
  }
  EXPECT_EQ(sum, Counts{.passed = std::ssize(quick_round_cases())});
  EXPECT_TRUE(has(error_of(unruly("none", PlanWork{Profile::quick, 3, 3})), "no shard 3 of 3"));
}

TEST(Schedule, FiltersByDType) {
  RunOptions options = round_only("segfault", quick);
  options.dtypes = {f16};
  const Catalogue catalogue = Catalogue::builtin();
  const std::int64_t expected =
      Plan(catalogue.at("round").spec, {.dtypes = {f16}}, Profile::quick).size();
  EXPECT_GT(expected, std::ranges::count(quick_round_cases(), f16, main_dtype));
  const Report report = run(options);
  EXPECT_EQ(report.counts(), Counts{.passed = expected});
  EXPECT_EQ(report.ops.at("round").dtypes.at(f16), report.counts());

  options.work = FuzzWork{.cases = 200, .small = true};
  EXPECT_EQ(run(options).ops.at("round").dtypes.at(f16), Counts{.passed = 200});
}

TEST(Schedule, LeavesOutAnOpThatTheBackendLacksUnlessItIsNamed) {
  RunOptions options = unruly("none", FuzzWork{.cases = 11, .small = true});
  const Report report = run(options);
  ASSERT_EQ(report.ops.size(), 2U);
  EXPECT_EQ(report.ops.at("round").counts, Counts{.passed = 6});
  EXPECT_EQ(report.ops.at("roll").counts, Counts{.passed = 5});

  options.ops = {"cat"};
  EXPECT_EQ(run(options).counts(), Counts{.unsupported = 11});
  options.ops = {"rond"};
  EXPECT_TRUE(has(error_of(options), "did you mean \"round\""));
}

TEST(Schedule, GivesTheSameFindingsAtAnyNumberOfJobs) {
  RunOptions options = unruly("refuse", FuzzWork{.cases = 1500, .small = true});
  options.jobs = 1;
  const Report one = run(options);
  options.jobs = 3;
  const Report three = run(options);

  EXPECT_EQ(one.counts().total(), 1500);
  EXPECT_EQ(one.counts(), three.counts());
  ASSERT_EQ(one.findings.size(), 2U);
  ASSERT_EQ(three.findings.size(), 2U);
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(one.findings[i].first_case, three.findings[i].first_case);
    EXPECT_EQ(one.findings[i].count, three.findings[i].count);
    EXPECT_EQ(one.findings[i].diagnosis.text, three.findings[i].diagnosis.text);
    EXPECT_EQ(one.findings[i].scope.dtypes & floating_dtypes, DTypeSet{f64});
  }
}

TEST(Schedule, KeepsMemoryFlatWhenEveryCaseFails) {
  const auto peak_kib_after = [](std::int64_t cases) {
    const Report report = run(round_only("refuse_all", FuzzWork{.cases = cases, .small = true}));
    EXPECT_GT(report.counts().failed, cases / 2);
    EXPECT_LE(report.findings.size(), 2U);
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const std::int64_t before = peak_kib_after(6'000);
  const std::int64_t growth = peak_kib_after(30'000) - before;
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "freed memory is held in quarantine: " << growth << " KiB";
#endif
  // Keeping the failures would take above 2 KiB each.
  EXPECT_LT(growth, 30 << 10);
}

TEST(Schedule, StopsInTimeHavingReachedEveryOp) {
  RunOptions options = unruly("slow", PlanWork{});
  options.seconds = 2;
  const Report report = run(options);
  EXPECT_LT(report.seconds, 3);
  EXPECT_EQ(report.incomplete_reason, "the time limit was reached");
  ASSERT_EQ(report.ops.size(), 2U);
  for (const auto& [op, result] : report.ops) {
    EXPECT_GT(result.counts.passed, 0) << op;
    EXPECT_GT(result.counts.not_run, 0) << op;
  }
}

TEST(Schedule, FuzzingWaitsForAHangThatOutlastsItsTime) {
  RunOptions options = round_only("hang", FuzzWork{.small = true});
  options.dtypes = {f64};
  options.seconds = 1;
  options.timeout = 1.5;
  const Report report = run(options);
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_EQ(report.findings[0].outcome.kind, Kind::hang);
}

TEST(Schedule, CountsKnownFailuresApart) {
  RunOptions options = unruly("refuse", many_cases({3, 4}));
  options.known = {{.op = "round", .kinds = {Kind::refused_valid}, .scope = {{f64}}},
                   {.op = "round", .kinds = {Kind::crash}}};
  const Report report = run(options);
  EXPECT_EQ(report.counts(), (Counts{.passed = many - 2, .known = 2}));
  EXPECT_EQ(report.known_hits, (std::vector<std::int64_t>{2, 0}));
  EXPECT_TRUE(report.findings.empty());

  options.known = {{.op = "round", .scope = {.conditions = {"bogus"}}, .place = "known.toml:3"}};
  EXPECT_TRUE(error_of(options).starts_with("known.toml:3: "));
}

TEST(Schedule, DoesNotShrinkIntoAKnownFailure) {
  RunOptions options = unruly("refuse_all", ReplayWork{{round_case(f64)}});
  options.known = {{.op = "round", .scope = {all_dtypes - DTypeSet{f64}}}};
  const Report report = run(options);
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_EQ(main_dtype(report.findings[0].smallest), f64);
}

TEST(Replay, ChecksEveryCaseBeforeRunningAny) {
  ReplayWork work{{round_case(f64), round_case(f32)}, {"a.json: cases[0]", "a.json: cases[1]"}};
  work.cases[1].attrs.set("decimal", std::int64_t{1});
  const std::string message = error_of(unruly("hang", work));
  EXPECT_TRUE(message.starts_with("a.json: cases[1]: ")) << message;
  EXPECT_TRUE(has(message, "decimals"));
}

TEST(Replay, KeepsCasesFromAffectingEachOther) {
  RunOptions options = unruly("stale", ReplayWork{{round_case(f64, {2}), round_case(f64, {2, 2})}});
  options.jobs = 1;
  EXPECT_EQ(run(options).counts(), Counts{.passed = 2});
}

TEST(Replay, SavesTheEarlierCallThatAFaultNeeds) {
  ReplayWork work = many_cases({10});
  work.cases[800] = round_case(f64, {5});
  RunOptions options = unruly("stale", work);
  options.jobs = 1;
  const Report report = run(options);
  ASSERT_EQ(report.findings.size(), 1U);
  const Finding& finding = report.findings[0];
  EXPECT_EQ(finding.diagnosis.text, "fails only after an earlier call");
  EXPECT_EQ(finding.smallest.before.size(), 1U);
  EXPECT_EQ(run(unruly("stale", ReplayWork{{finding.smallest}})).counts(), Counts{.failed = 1});
}

TEST(Replay, BlamesAnEarlierCallThatFailsByItself) {
  Case test = round_case(f32);
  test.before = {round_case(f32), round_case(f64)};
  for (const char* how : {"refuse", "segfault"}) {
    const Report report = run(unruly(how, ReplayWork{{test}}));
    ASSERT_EQ(report.findings.size(), 1U);
    EXPECT_EQ(main_dtype(report.findings[0].smallest), f64) << how;
    EXPECT_TRUE(report.findings[0].smallest.before.empty()) << how;
  }
}

TEST(Replay, DoesNotShrinkAWrongExpectation) {
  Case test = round_case(f32, {3});
  test.inputs[0].data = DataSpec::constant(2.5);
  test.expect = Claim{.results = {{{3}, Array::of(f32, {2.0, 3.0, 2.0})}}};
  const Report report = run(unruly("none", ReplayWork{{test}, {"a.json: cases[0]"}}));
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_EQ(report.findings[0].outcome.kind, Kind::reference_mismatch);
  EXPECT_EQ(report.findings[0].smallest.inputs[0].shape(), Dims{3});
  EXPECT_EQ(report.findings[0].first_case, "a.json: cases[0]");
}

}  // namespace
}  // namespace opcert::testing
