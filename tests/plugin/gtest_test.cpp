// The matcher, the C++ plug-in wrapper, and suites that run in this process.
#include <opcert/custom_op.h>
#include <opcert/gtest.h>
#include <opcert/specs/files/case_file.h>

#include <gtest/gtest-spi.h>

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <set>

namespace {

using enum opcert::DType;
using opcert::KernelCall;
using opcert::View;

const opcert::Device device = opcert::Device::host();

void my_round(View<const std::uint16_t> x, View<std::uint16_t> y, void* /*stream*/) {
  for (std::int64_t i = 0; i < x.numel(); ++i) {
    y[i] = opcert::encode_16(f16, std::nearbyint(opcert::decode_16(f16, x[i])));
  }
}

bool has_text(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}
#define EXPECT_TEXT(text, part) EXPECT_PRED2(has_text, text, part)

TEST(MyRound, WritesThroughATransposedOutput) {
  const auto x = opcert::input({2, 3}).dtype(f16).data({0.5, 1.5, 2.5, -0.3, 7, 9.5}).build(device);
  const auto y = opcert::output({2, 3}).dtype(f16).permuted({1, 0}).build(device);
  my_round(x.view(), y.view(), device.stream());
  EXPECT_THAT(y, opcert::MatchesReference("round", {x}));
}

TEST(Matcher, ShowsTheTensorAndWhatIsWrong) {
  const auto x = opcert::input({2, 2}).data({0.25, 1.25, 2.25, 3.25}).build(device);
  const auto y = opcert::output({2, 2}).column_major().data({0, 2, 1, 3}).build(device);
  const auto check = [&] { EXPECT_THAT(y, opcert::MatchesReference("round", {x})); };
  EXPECT_NONFATAL_FAILURE(check(), "f32[2,2] strides (1,2) [[0, 2], [1, 3]]");
  EXPECT_NONFATAL_FAILURE(check(), "first at [0,1]: got 2, allowed 1");
}

TEST(Matcher, TakesAttributesAndRefusesACallThatIsNone) {
  const auto x = opcert::input({1}).data({26.0}).build(device);
  const auto y = opcert::output({1}).data({30.0}).build(device);
  EXPECT_THAT(y, opcert::MatchesReference("round", {x}, {{"decimals", -1}}));
  EXPECT_THROW(opcert::MatchesReference("rond", {x}), opcert::Error);
  EXPECT_THROW(opcert::MatchesReference("round", {x, 2}).MatchAndExplain(y, nullptr),
               opcert::Error);
}

TEST(View, IndexesThroughStridesAndChecksItsType) {
  const auto x = opcert::input({2, 3}).arange().column_major().flipped(1).build(device);
  const View<const float> view = x.view();
  EXPECT_EQ(view(1, 2), 5);
  EXPECT_EQ(view[4], 4);
  EXPECT_EQ(view.row(1)[view.stride(-1)], 4);
  EXPECT_THROW(View<double>(x.view()), std::invalid_argument);
  EXPECT_THROW(View<std::int32_t>(x.view()), std::invalid_argument);
}

const opcert::Domain small_f32{.dtypes = {f32}, .max_elements = 512, .invalid_calls = false};
const opcert::SuiteOptions quick{.profile = opcert::Profile::quick, .findings = ""};

opcert::Kernel rounding(bool minds_output_strides) {
  return [=](const KernelCall& call) {
    if (call.has("decimals")) throw opcert::Unsupported("decimals");
    const View<const float> x = call.input(0);
    const View<float> y = call.output();
    // The fault keeps inside the output, and so is one of values alone.
    const bool transposed = !minds_output_strides && y.rank == 2 && y.stride(0) == 1 &&
                            y.stride(1) == y.extent(0) && y.data != x.data;
    for (std::int64_t i = 0; i < x.numel(); ++i) (transposed ? y.data[i] : y[i]) = rintf(x[i]);
  };
}

opcert::Plugin rounder(opcert::Kernel kernel = rounding(true)) {
  return opcert::Plugin("mine").add("round", small_f32, std::move(kernel));
}

std::string only_failure(const opcert::BackendSource& backend, const char* op = "round") {
  const opcert::SuiteResult result = opcert::Suite(backend, quick).conform(op, "");
  return result.failures.size() == 1 ? result.failures[0] : testing::PrintToString(result.failures);
}

OPCERT_CONFORMANCE_TESTS(Rounder, rounder(), quick);
OPCERT_FUZZ_TESTS(Builtin, "host", {.ops = {"roll"}, .fuzz_cases = 50, .findings = ""});

TEST(Suite, ShrinksDiagnosesAndSavesAFault) {
  const std::filesystem::path folder = testing::TempDir() + "opcert-" + std::to_string(getpid());
  const opcert::Suite suite(rounder(rounding(false)), {.findings = folder});
  const opcert::SuiteResult result = suite.conform("round", "Mine.");
  ASSERT_EQ(result.failures.size(), 1U) << testing::PrintToString(result.failures);
  EXPECT_TEXT(result.failures[0], "fails only when out has its dims permuted");
  const std::filesystem::path file = folder / "Mine.round-1.json";
  EXPECT_EQ(opcert::read_case_file(file).at(0).outs.at(0).shape(), (opcert::Dims{2, 2}));

  EXPECT_NONFATAL_FAILURE(opcert::expect_passed(suite.replay(file)), "FAIL round  wrong_value");
  opcert::expect_passed(opcert::Suite(rounder()).replay(file));
  EXPECT_GT(suite.fuzz("round", 1, "").failed, 0);
  std::filesystem::remove_all(folder);
}

TEST(Suite, NeverPassesWithoutRunningACase) {
  const auto declines = [](const KernelCall&) { throw opcert::Unsupported("not yet"); };
  EXPECT_TEXT(only_failure(rounder(declines)),
              "no valid call was judged (the backend does not support it: not yet)");
  EXPECT_TEXT(only_failure(rounder(), "roll"), "roll: the backend does not have it");
  EXPECT_TEXT(only_failure("missing.so"), "missing.so: No such file");
  const opcert::Plugin empty("empty");
  EXPECT_TEXT(only_failure(empty, opcert::Suite(empty).ops().at(0).c_str()), "supports no op");
  const auto unplugged = [](opcert::Plugin&) { throw std::runtime_error("unplugged"); };
  EXPECT_TEXT(only_failure(rounder().on_start(unplugged)), "cannot run here: unplugged");
}

TEST(Suite, MayFailOnUnsupportedCalls) {
  opcert::SuiteOptions options = quick;
  options.fail_on_unsupported = true;
  EXPECT_NONFATAL_FAILURE(
      opcert::expect_passed(opcert::Suite(rounder(), options).conform("round", "")),
      "the backend does not support it: decimals");
}

TEST(Suite, NamesTheResultThatIsWrong) {
  const opcert::Op op = opcert::CustomOp("twice", {f32})
                            .input("x", "n")
                            .output("first", "n")
                            .output("second", "n")
                            .reference([](auto& row) {
                              row.set("first", row["x"]);
                              row.set("second", row["x"]);
                            });
  const auto forgets = [](const KernelCall& call) {
    if (call.form() != opcert::CallForm::fresh) throw opcert::Unsupported("form");
    const View<const float> x = call.input(0);
    const View<float> first = call.output(0);
    call.output(1);
    for (std::int64_t i = 0; i < x.numel(); ++i) first[i] = x[i];
  };
  EXPECT_TEXT(only_failure(opcert::Plugin("mine").add(op, small_f32, forgets), "twice"),
              "\n  second ");
}

TEST(Suite, DoesNotPassOnEmptyTensorsAlone) {
  const auto only_empty = [](const KernelCall& call) {
    if (View<const float>(call.input(0)).numel() > 0) throw opcert::Unsupported("not yet");
  };
  EXPECT_TEXT(only_failure(rounder(only_empty)), "no valid call was judged");
}

TEST(Suite, AcceptsKnownFailuresAndTellsOfStaleOnes) {
  const std::string known = testing::TempDir() + "opcert-known-" + std::to_string(getpid());
  std::ofstream(known)
      << "[[known]]\nop = 'round'\nkinds = ['wrong_value', 'wrong_zero_sign']\nreason = 'r'\n";
  const opcert::SuiteOptions options{
      .profile = opcert::Profile::quick, .findings = "", .known = known};
  const opcert::SuiteResult result =
      opcert::Suite(rounder(rounding(false)), options).conform("round", "");
  opcert::expect_passed(result);
  EXPECT_GT(result.known, 0);
  EXPECT_NONFATAL_FAILURE(
      opcert::expect_passed(opcert::Suite(rounder(), options).conform("round", "")),
      "no longer fails");
  std::filesystem::remove(known);
}

TEST(Suite, StopsAtItsTimeLimit) {
  const opcert::Suite suite(rounder(),
                            {.fuzz_cases = 1'000'000'000, .findings = "", .seconds = 0.5});
  const opcert::SuiteResult result = suite.fuzz("round", 1, "");
  opcert::expect_passed(result);
  EXPECT_GT(result.not_run, result.passed);
}

TEST(Suite, FuzzesWithAFreshSeedWhereGoogleTestDrawsNone) {
  EXPECT_EQ(opcert::detail::fuzz_seed(7, 0), 7);
  EXPECT_EQ(opcert::detail::fuzz_seed(0, 8), 8);
  std::set<int> seeds;
  for (int i = 0; i < 10; ++i) seeds.insert(opcert::detail::fuzz_seed(0, 0));
  EXPECT_GT(seeds.size(), 5U);
}

TEST(Plugin, TurnsExceptionsIntoFindings) {
  const auto refuses = [](const KernelCall&) { throw opcert::Refused("no"); };
  EXPECT_TEXT(only_failure(rounder(refuses)), "refused_valid");
  const auto misspells = [](const KernelCall& call) { call.integer("decimal"); };
  EXPECT_TEXT(only_failure(rounder(misspells)), "did you mean \"decimals\"");
  EXPECT_THROW(rounder().add("round", {}, refuses), opcert::Error);
  EXPECT_THROW(rounder().add("roll", {.dtypes = {}}, refuses), opcert::Error);
}

TEST(Plugin, MayInferItsResults) {
  const auto flattens = [](const KernelCall& call) {
    if (call.form() != opcert::CallForm::fresh) throw opcert::Unsupported("form");
    const View<const float> x = call.input(0);
    if (x.rank == 1) throw opcert::Unsupported("rank");
    call.output(0, f32, {x.numel()});
  };
  EXPECT_TEXT(only_failure(rounder(flattens).infers_results()), "wrong_shape");
}

// Its state is an int, which counts the allocations.
const opcert_memory memory{.struct_size = sizeof memory,
                           .allocate =
                               [](void* count, std::uint64_t bytes) {
                                 ++*static_cast<int*>(count);
                                 return std::malloc(bytes);
                               },
                           .free = [](void*, void* handle) { std::free(handle); },
                           .write =
                               [](void*, void* handle, const void* source, std::uint64_t bytes) {
                                 std::memcpy(handle, source, bytes);
                                 return OPCERT_OK;
                               },
                           .read =
                               [](void*, void* handle, void* target, std::uint64_t bytes) {
                                 std::memcpy(target, handle, bytes);
                                 return OPCERT_OK;
                               }};

TEST(Plugin, MayHaveMemoryOfItsOwn) {
  int allocations = 0;
  const opcert::Suite suite(rounder().own_memory(memory, &allocations), quick);
  opcert::expect_passed(suite.conform("round", ""));
  EXPECT_GT(allocations, 100);
}

TEST(Suite, FailsOnALostDeviceAndInEveryTestAfterIt) {
  static bool lost = false;
  opcert_memory fragile = memory;
  fragile.synchronize = [](void*) { return lost ? OPCERT_FAILED : OPCERT_OK; };
  const auto faults = [](const KernelCall& call) {
    lost = lost || View<const float>(call.input(0)).rank == 5;
    rounding(true)(call);
  };
  int allocations = 0;
  const opcert::Suite suite(rounder(faults).own_memory(fragile, &allocations), quick);
  EXPECT_TEXT(suite.conform("round", "").failures.at(0), "FAIL round  crash");
  const opcert::SuiteResult after = suite.fuzz("round", 1, "");
  EXPECT_EQ(after.skipped, "");
  EXPECT_TEXT(after.failures.at(0), "left the device unusable");
}

}  // namespace
