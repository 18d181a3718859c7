// Whatever a backend does to its process, the run finds the case responsible and goes on.
#include "workers/unruly.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

namespace opcert::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::string scratch_file() {
  return ::testing::TempDir() + "opcert-workers-" + std::to_string(getpid());
}

struct Fatality {
  std::string how;
  Kind kind;
  std::string message;
};

class Fatal : public ::testing::TestWithParam<Fatality> {};

TEST_P(Fatal, IsAFindingForTheOneCaseAndAllOthersAreCountedOnce) {
  RunOptions options = unruly(GetParam().how, many_cases({500, 900}));
  if (GetParam().kind == Kind::hang) options.timeout = 0.5;
  options.backend_memory = 64 << 20;
  const Report report = run(options);

  EXPECT_EQ(report.counts(), (Counts{.passed = many - 2, .failed = 2}));
  EXPECT_TRUE(report.complete);
  ASSERT_EQ(report.findings.size(), 1U);
  const Finding& finding = report.findings[0];
  EXPECT_EQ(name(finding.outcome.kind), name(GetParam().kind));
  EXPECT_TRUE(has(finding.outcome.message, GetParam().message));
  EXPECT_EQ(finding.count, 2);
  EXPECT_EQ(finding.first_case, "500");
  EXPECT_TRUE(finding.reproduced);
  EXPECT_EQ(main_dtype(finding.smallest), f64);
  EXPECT_LE(finding.smallest.inputs[0].layout.numel(), 1);
}

INSTANTIATE_TEST_SUITE_P(Workers, Fatal,
                         ::testing::Values(Fatality{"segfault", Kind::crash, "SIGSEGV"},
                                           Fatality{"exit", Kind::crash, "exited with status 0"},
                                           Fatality{"hang", Kind::hang,
                                                    "did not finish within 0.5 s"},
                                           Fatality{"hog", Kind::crash, "MiB of memory"},
                                           Fatality{"garble", Kind::crash, "garbled"},
                                           Fatality{"orphan", Kind::crash, "SIGABRT"},
                                           Fatality{"late_fault", Kind::crash, ""}),
                         [](const auto& one) { return one.param.how; });

TEST(Workers, KeepTheStartAndEndOfWhatABackendPrints) {
  const Report report = run(unruly("chatter", ReplayWork{{round_case(f64, {1})}}));
  ASSERT_EQ(report.findings.size(), 1U);
  const std::string& output = report.findings[0].backend_output;
  EXPECT_TRUE(output.starts_with("first words\n"));
  EXPECT_TRUE(output.ends_with("last words"));
  EXPECT_TRUE(has(output, "bytes left out"));
  EXPECT_LT(output.size(), 10'000U);
}

TEST(Workers, ReportACrashThatDoesNotRecur) {
  std::ofstream(scratch_file()) << "crash";
  const Report report = run(unruly("once:" + scratch_file(), many_cases({700})));
  EXPECT_EQ(report.counts(), (Counts{.passed = many - 1, .failed = 1}));
  ASSERT_EQ(report.findings.size(), 1U);
  EXPECT_FALSE(report.findings[0].reproduced);
  EXPECT_EQ(report.findings[0].first_case, "700");
  EXPECT_TRUE(has(report.findings[0].outcome.message, "SIGABRT"));
}

TEST(Workers, DoNotCountPausedTime) {
  RunOptions options = unruly("compile", ReplayWork{{round_case(f64)}});
  options.timeout = 0.3;
  EXPECT_EQ(run(options).counts(), Counts{.passed = 1});
}

TEST(Workers, TimeEachCaseAndNotTheBatch) {
  RunOptions options = unruly("slow", FuzzWork{.cases = 200, .small = true});
  options.timeout = 0.3;
  options.jobs = 1;
  EXPECT_EQ(run(options).counts(), Counts{.passed = 200});
}

TEST(Workers, ReplaceAProcessThatGrowsSlowlyWithoutBlamingACase) {
  std::vector<int> leaking(40);
  std::ranges::generate(leaking, [i = 300]() mutable { return i++; });
  RunOptions options = unruly("leak", many_cases(leaking));
  options.backend_memory = 64 << 20;
  EXPECT_EQ(run(options).counts(), Counts{.passed = many});
}

TEST(Workers, AllowMemoryForALargeResultOfSmallOperands) {
  const auto matrix = [](const Dims& shape) {
    return InputSpec::tensor(f64, Layout::row_major(shape));
  };
  RunOptions options = unruly(
      "scratch", ReplayWork{{{.op = "mm", .inputs = {matrix({1500, 1}), matrix({1, 1500})}}}});
  options.backend_memory = 64 << 20;
  EXPECT_EQ(run(options).counts(), Counts{.passed = 1});
}

TEST(Workers, GiveUpAnOpThatKeepsHangingAndFinishTheOthers) {
  ReplayWork work{std::vector(30, round_case(f64, {1}))};
  work.cases.push_back(
      {.op = "roll", .attrs = {{"shifts", std::int64_t{1}}}, .inputs = round_case(f32).inputs});
  RunOptions options = unruly("hang", work);
  options.timeout = 0.3;
  options.jobs = 1;
  const Report report = run(options);
  EXPECT_EQ(report.ops.at("round").counts, (Counts{.failed = 3, .not_run = 27}));
  EXPECT_EQ(report.ops.at("roll").counts, Counts{.passed = 1});
  EXPECT_FALSE(report.complete);
  EXPECT_EQ(report.incomplete_reason, "round was given up after 3 hangs");
}

TEST(Workers, SayWhyABackendDidNotLoad) {
  EXPECT_EQ(error_of(unruly("load_error", PlanWork{})), "the licence has run out");

  const std::string crash = error_of(unruly("load_crash", PlanWork{}));
  EXPECT_TRUE(has(crash, "SIGABRT"));
  EXPECT_TRUE(has(crash, "no driver"));

  RunOptions options = unruly("load_hang", PlanWork{});
  options.load_timeout = 0.3;
  EXPECT_TRUE(has(error_of(options), "made no progress for 0.3 s"));

  options = unruly("none", PlanWork{});
  options.worker_command = {"/no/such/program"};
  EXPECT_TRUE(has(error_of(options), "cannot start /no/such/program: No such file"));
  options.worker_command = {"sh", "-c", "echo no torch; exit 3"};
  EXPECT_TRUE(has(error_of(options), "exited with status 3\nIt printed:\nno torch"));
}

// The supervisor, the child and the child's own helper, once the backend hangs.
std::vector<pid_t> await_spawned() {
  for (const auto began = Clock::now(); seconds_since(began) < 30;
       std::this_thread::sleep_for(5ms)) {
    std::vector<pid_t> pids(3);
    if (std::ifstream(scratch_file()) >> pids[0] >> pids[1] >> pids[2]) {
      std::filesystem::remove(scratch_file());
      return pids;
    }
  }
  ADD_FAILURE() << "the backend was never called";
  return {};
}

TEST(Workers, EndWithinASecondOfAStopAndLeaveNoProcess) {
  std::atomic<bool> stop = false;
  RunOptions options = unruly("spawn:" + scratch_file(), many_cases({600}));
  options.stop = &stop;
  options.timeout = 60;
  std::vector<pid_t> pids;
  Clock::time_point stopped;
  std::thread stopper([&] {
    pids = await_spawned();
    stopped = Clock::now();
    stop = true;
  });
  const Report report = run(options);
  stopper.join();

  EXPECT_LT(seconds_since(stopped), 1);
  EXPECT_EQ(report.incomplete_reason, "interrupted");
  EXPECT_GT(report.counts().not_run, 0);
  EXPECT_EQ(report.counts().total(), many);
  for (const pid_t pid : pids) EXPECT_NE(kill(pid, 0), 0);
}

TEST(Workers, DoNotOutliveAKilledParent) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // so that the orphaned supervisor can be waited for
  const RunOptions options = unruly("spawn:" + scratch_file(), ReplayWork{{round_case(f64)}});
  const pid_t parent = fork();
  if (parent == 0) _exit(run(options).complete ? 0 : 1);
  const std::vector<pid_t> pids = await_spawned();
  kill(parent, SIGKILL);
  waitpid(parent, nullptr, 0);

  ASSERT_FALSE(pids.empty());
  EXPECT_EQ(waitpid(pids[0], nullptr, 0), pids[0]);
  for (const pid_t pid : pids) EXPECT_NE(kill(pid, 0), 0);
}

}  // namespace
}  // namespace opcert::testing
