// opcert against the zoo, through the real runner: each fault is found, shrunk, named and replayed.
#include <opcert/specs/files/case_file.h>

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "zoo/trial.h"
#include "zoo/trigger.h"

namespace opcert::zoo {
namespace {

// Some faults depend on how two operands or two elements relate, which a diagnosis cannot say, so
// their findings split.
std::size_t most_findings(std::string_view name) {
  if (name == "last_of_a_tie") return 5;
  return name == "clamp_min_wins" || name == "where_by_arithmetic" || name == "sum_in_f16" ? 3 : 2;
}

// Their diagnoses lack a part of the trigger, or add one.
constexpr auto misdiagnosed = std::to_array<std::string_view>(
    {"adds_a_half", "always_fast_accum", "batch_in_grid_z", "clamp_min_wins",
     "divides_by_the_stride", "five_dims_at_most", "integer_keys_as_floats",
     "integers_by_way_of_f64", "maximum_through_double", "one_pass_layer_norm",
     "promotes_through_double", "remainder_of_c", "scales_the_bias", "tail_keeps_the_scale",
     "ties_up", "where_by_arithmetic"});

std::string summary(const Report& report) {
  std::string text;
  for (const Finding& finding : report.findings) {
    text += "\n" + std::string(name(finding.outcome.kind)) + ": " + finding.diagnosis.text;
  }
  return text;
}

// As a user would: from the text of its case file.
void expect_failure_on_replay(RunOptions options, const Finding& finding) {
  options.work = ReplayWork{parse_cases(format_cases({&finding.smallest, 1}), "finding.json")};
  // With no time to shrink it again, which would also wait for a hang twice.
  std::atomic<bool> stop = false;
  options.stop = &stop;
  options.on_progress = [&](const Progress& progress) { stop = progress.failed > 0; };
  EXPECT_EQ(run(options).counts(), Counts{.failed = 1}) << format_cases({&finding.smallest, 1});
}

void expect_exposed(const Specimen& specimen, const RunOptions& options) {
  const Report report = run(options);
  SCOPED_TRACE(summary(report));
  EXPECT_LE(report.findings.size(), most_findings(specimen.name));
  for (const Finding& finding : report.findings) {
    EXPECT_EQ(std::ranges::count(specimen.kinds, finding.outcome.kind), 1);
    expect_failure_on_replay(options, finding);
  }
  const Finding* main = main_finding(specimen, report);
  ASSERT_NE(main, nullptr) << "no " << name(specimen.kinds.front());
  if (std::ranges::count(misdiagnosed, specimen.name) == 0) {
    EXPECT_EQ(difference(specimen, main->diagnosis), "");
  }
  for (int i = 0; i < main->smallest.operand_count(); ++i) {
    EXPECT_LE(main->smallest.operand(i).layout.numel(), specimen.most_elements);
  }
}

std::vector<std::string> names(bool wrong) {
  std::vector<std::string> list;
  for (const Specimen& specimen : specimens()) {
    if (specimen.kinds.empty() != wrong) list.emplace_back(specimen.name);
  }
  return list;
}

class Wrong : public ::testing::TestWithParam<std::string> {};
class Right : public ::testing::TestWithParam<std::string> {};

TEST_P(Wrong, IsExposed) {
  const Specimen& specimen = *find_specimen(GetParam());
  if (is_left_out(specimen)) {
    GTEST_SKIP() << "takes minutes and gigabytes: set OPCERT_ZOO_LARGE";
  }
  expect_exposed(specimen, options_for(specimen));
}

TEST_P(Right, Passes) {
  const Report report = run(options_for(*find_specimen(GetParam())));
  EXPECT_EQ(summary(report), "");
  EXPECT_TRUE(report.complete);
  EXPECT_EQ(report.counts().passed, report.counts().total());
  EXPECT_GT(report.counts().passed, 20);
}

constexpr auto by_name = [](const auto& one) { return one.param; };
INSTANTIATE_TEST_SUITE_P(Zoo, Wrong, ::testing::ValuesIn(names(true)), by_name);
INSTANTIATE_TEST_SUITE_P(Zoo, Right, ::testing::ValuesIn(names(false)), by_name);

TEST(Zoo, NineDiagnosesInTenMatchTheirTriggers) {
  EXPECT_LE(10 * misdiagnosed.size(), names(true).size());
}

TEST(Zoo, ADiagnosisMatchesOnlyIfItSaysAllOfATriggerAndNoMore) {
  const Specimen specimen{.op = "neg", .trigger = {"rank>5", "?input:gaps", "dtypes=f16"}};
  const auto saying = [&](DTypeSet dtypes, std::vector<std::string> conditions) {
    return difference(specimen, {{dtypes, std::move(conditions)}});
  };
  EXPECT_EQ(saying({f16}, {"rank>5"}), "");
  EXPECT_EQ(saying({f16}, {"input:gaps", "rank>5"}), "");
  EXPECT_EQ(saying({f16}, {"rank>4"}), "lacks rank>5, adds rank>4");
  EXPECT_EQ(saying({f16, f32}, {"rank>5"}), "lacks dtypes=f16, adds dtypes");
}

TEST(Zoo, AllcloseSeesOnlyWhatDenseRandomDataShows) {
  EXPECT_TRUE(fails_allclose(*find_specimen("one_unwritten")));
  EXPECT_FALSE(fails_allclose(*find_specimen("ignores_strides")));
  EXPECT_FALSE(fails_allclose(*find_specimen("column_major_result")));
}

// The faults of cuda_plugin.cu.
struct OnGpu {
  const char* name;
  std::vector<Kind> kinds;
  Profile profile = Profile::quick;
};

class Gpu : public ::testing::TestWithParam<OnGpu> {};

TEST_P(Gpu, GivesItsFindingAndTheRunEnds) {
  if (OPCERT_HAS_CUDA == 0) GTEST_SKIP() << "built without CUDA";
  const OnGpu& fault = GetParam();
  RunOptions options = options_for(
      {.name = fault.name, .op = "copy", .kinds = {Kind::crash}, .profile = fault.profile});
  options.backend = beside_program("libzoo_cuda.so");
  options.backend_memory = 0;
  try {
    describe_backend(options);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("no GPU") == std::string::npos) throw;
    GTEST_SKIP() << error.what();
  }
  const Report report = run(options);
  std::cout << report.counts().failed << " of " << report.counts().total() << " failed in "
            << report.seconds << " s " << report.incomplete_reason << summary(report) << '\n';
  EXPECT_GT(report.counts().passed, 0);
  EXPECT_EQ(report.findings.empty(), fault.kinds.empty());
  for (const Finding& finding : report.findings) {
    EXPECT_EQ(std::ranges::count(fault.kinds, finding.outcome.kind), 1)
        << name(finding.outcome.kind);
    expect_failure_on_replay(options, finding);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Zoo, Gpu,
    ::testing::Values(
        OnGpu{"right"},
        OnGpu{"illegal_address", {Kind::crash, Kind::stray_write, Kind::stray_read}},
        OnGpu{"stray_read", {Kind::stray_read}}, OnGpu{"default_stream", {Kind::wrong_stream}},
        OnGpu{"unwritten_shared", {Kind::wrong_value, Kind::unstable}},
        OnGpu{"narrow_offsets", {Kind::crash, Kind::stray_read, Kind::wrong_value}, Profile::full}),
    [](const auto& one) { return one.param.name; });

}  // namespace
}  // namespace opcert::zoo
