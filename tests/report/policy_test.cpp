// Exit statuses, the known-failures file and opcert.toml.
#include <opcert/harness/certificate/plan_summary.h>
#include <opcert/harness/policy/decision.h>
#include <opcert/harness/policy/settings.h>
#include <opcert/harness/policy/toml_file.h>
#include <opcert/specs/plan/plan.h>

#include <gtest/gtest.h>

namespace opcert {
namespace {

std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

class Deciding : public testing::Test {
 public:
  void SetUp() override { set_counts({.passed = 10}); }

  void set_counts(Counts counts) {
    report.ops["round"] = {.counts = counts, .dtypes = {{f32, counts}}, .judged = counts.ran()};
  }
  void add_finding(Kind kind) {
    report.findings.push_back(
        {.smallest = {.op = "round"}, .outcome = Outcome::failure(kind, ""), .count = 1});
    ++report.ops["round"].counts.failed;
  }
  KnownEntry& add_unmatched_entry() {
    report.known_hits.push_back(0);
    return policy.known.emplace_back(KnownEntry{.failure = {.op = "round"}});
  }
  int status(bool interrupted = false) const {
    return decide(report, options, policy, interrupted).status;
  }

  Report report;
  RunOptions options;
  Policy policy;
};

TEST_F(Deciding, FailOnLetsOnlyMilderFindingsPass) {
  EXPECT_EQ(status(), 0);
  add_finding(Kind::wrong_zero_sign);
  EXPECT_EQ(status(), 1);
  policy.fail_on = Severity::refusal;
  EXPECT_EQ(status(), 0);
  add_finding(Kind::refused_valid);
  EXPECT_EQ(status(), 1);
  policy.fail_on = Severity::memory;
  EXPECT_EQ(status(), 0);
  add_finding(Kind::hang);
  EXPECT_EQ(status(), 1);
}

TEST_F(Deciding, NeverPassesWhatWasNotSeenThrough) {
  EXPECT_EQ(status(/*interrupted=*/true), 2);
  set_counts({.unsupported = 5, .not_run = 5});
  EXPECT_EQ(status(), 2);
  set_counts({.passed = 5, .failed = 1});
  EXPECT_EQ(status(), 1);
}

TEST_F(Deciding, AnUnmatchedEntryFailsARunThatCoveredIt) {
  KnownEntry& entry = add_unmatched_entry();
  EXPECT_EQ(status(), 1);
  entry.failure.scope.dtypes = options.dtypes = {f32};
  options.ops = {"round"};
  EXPECT_EQ(status(), 1);
  report.known_hits[0] = 1;
  EXPECT_EQ(status(), 0);
}

TEST_F(Deciding, AnUnmatchedEntryPassesARunThatMayHaveMissedIt) {
  const std::vector<std::function<void()>> changes{
      [&] { policy.known[0].failure.flaky = true; },
      [&] { policy.known[0].failure.op = "cat"; },
      [&] { policy.known[0].failure.scope.dtypes = {f16}; },
      [&] { policy.known[0].profile = Profile::full; },
      [&] {
        policy.known[0].failure.kinds = {Kind::inaccurate};
        options.op_accuracy["round"] = Accuracy::fast;
      },
      [&] { options.dtypes = {f32}; },
      [&] { options.seed = 7; },
      [&] { report.known_by_saved_case = {0}; },
      [&] { policy.known[0].failure.backend = "torch:cpu"; },
      [&] { options.work = PlanWork{.shards = 2}; },
      [&] { options.work = FuzzWork{}; },
      [&] { options.work = ReplayWork{}; },
      [&] {
        report.complete = false;
        report.out_of_time = true;
      },
      [&] { set_counts({.passed = 9, .not_run = 1}); },
  };
  for (std::size_t i = 0; i < changes.size(); ++i) {
    report = {};
    options = {};
    policy = {};
    SetUp();
    add_unmatched_entry();
    changes[i]();
    EXPECT_EQ(status(), 0) << "change " << i;
  }
}

TEST(KnownFile, ReadsFormat1) {
  const auto entries = parse_known(read_toml_text("report/known.toml"), "known.toml");
  ASSERT_EQ(entries.size(), 2U);
  const KnownFailure& first = entries[0].failure;
  EXPECT_EQ(first.op, "round");
  EXPECT_EQ(first.place, "known.toml:4");
  EXPECT_EQ(first.kinds, std::vector{Kind::wrong_value});
  EXPECT_TRUE(first.scope == (Scope{{f16, bf16}, {"out:non-contiguous"}}));
  EXPECT_EQ(entries[0].profile, Profile::standard);
  EXPECT_FALSE(first.flaky);
  EXPECT_TRUE(entries[1].failure.flaky);
  EXPECT_TRUE(entries[1].failure.scope == Scope{});
}

TEST(KnownFile, ErrorsNameTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> samples{
      {"format = 2", "k:1: the file has format 2"},
      {"\n[[known]]\nop = 'round'", "k:2: the entry needs a \"reason\""},
      {"[[known]]\nreason = 'r'", "k:1: the entry needs an \"op\""},
      {"[[known]]\ndtype = 'f32'", R"(k:2: unknown key "dtype"; did you mean "dtypes"?)"},
      {"[[known]]\nkinds = ['crsh']", R"(k:2: unknown kind "crsh"; did you mean "crash"?)"},
      {"[[known]]\ndtypes = []", "k:2: \"dtypes\" is empty"},
      {"[[known]]\nflaky = 'no'", "k:2: \"flaky\" takes true or false"},
      {"[known]", "k:1: each known failure starts with [[known]]"},
      {"\n\nop = round", "k:3:6: "},
      {"[.a]", "k:1:2: "},
      {"a" + std::string(2000, '.'), "k:1: more than 1000 dots"},
      {"\xff\xfe", "k:1:1: "},
      {"[[known]]\ncases = -1", "k:2: \"cases\" takes a whole number"},
      {"[[known]]\nsaved_case = '{'", "k:2: saved_case:1:"},
  };
  for (const auto& sample : samples) {
    const std::string message = message_of([&] { parse_known(sample.first, "k"); });
    EXPECT_EQ(message.substr(0, sample.second.size()), sample.second) << message;
  }
}

TEST(KnownFile, DraftsFollowTheOldTextAndAreAddedOnce) {
  Report report;
  report.findings = {{.smallest = {.op = "round"},
                      .outcome = Outcome::failure(Kind::crash, ""),
                      .diagnosis = {.text = "a \"b\"\n\\"},
                      .scope = {{f32}, {"rank>2"}}}};
  const std::vector<KnownEntry> drafts = draft_known(report, {});
  const std::string old = "# mine\n[[known]]\nop = 'round'\ndtypes = 'f16'\nreason = 'r'";
  const ExtendedKnown once = extend_known(old, "k", drafts);
  EXPECT_EQ(once.toml, old + R"(

[[known]]
op = "round"
kinds = ["crash"]
dtypes = ["f32"]
conditions = ["rank>2"]
profile = "standard"
cases = 0
reason = "a \"b\"\n\\"
saved_case = '{"format": 1, "cases": [{"op": "round", "inputs": []}]}'
)");
  EXPECT_EQ(extend_known(once.toml, "k", drafts).toml, once.toml);
}

TEST(Config, PathsAreRelativeToTheFile) {
  Settings settings;
  apply_config(settings, read_toml_text("report/opcert.toml"), "project/opcert.toml");
  EXPECT_EQ(settings.run.backend, "project/build/libmine.so");
  EXPECT_EQ(settings.known, "project/known.toml");
  EXPECT_EQ(settings.out, "project/reports");
  EXPECT_TRUE(settings.run.dtypes == (DTypeSet{f16, f32}));
  EXPECT_EQ(settings.run.timeout, 2.5);
  EXPECT_EQ(settings.fail_on, Severity::value);
  for (const auto& [given, meant] :
       std::map<std::string, std::string>{{"host", "host"},
                                          {"torch:cuda", "torch:cuda"},
                                          {"python:pkg.module", "python:pkg.module"},
                                          {"python:k.py", "python:project/k.py"},
                                          {"/lib/k.so", "/lib/k.so"}}) {
    apply_config(settings, "backend = '" + given + "'", "project/opcert.toml");
    EXPECT_EQ(settings.run.backend, meant);
  }
}

TEST(Config, TheAccuracyFlagWinsOverThatOfAnOp) {
  Settings settings;
  apply_config(settings, read_toml_text("report/opcert.toml"), "opcert.toml");
  EXPECT_EQ(accuracy_of(settings.run, "round"), Accuracy::fast);
  EXPECT_EQ(accuracy_of(settings.run, "cat"), Accuracy::strict);
  apply_setting(settings, "accuracy", "strict");
  EXPECT_EQ(accuracy_of(settings.run, "round"), Accuracy::strict);
}

TEST(Verdicts, AnOpOnVolumesHasNoHighRankInItsPlainestCall) {
  for (const OpSpec& op : builtin_specs()) {
    if (op.family != "convolution" && op.family != "pooling") continue;
    const Case first = Plan(op, {.dtypes = {f32}}, Profile::quick).at(0);
    EXPECT_FALSE(classify(op, first, false).needs(Extension::high_rank)) << op.name;
  }
}

}  // namespace
}  // namespace opcert
