// opcert under GoogleTest: the tensor builder, the matchers, and whole suites from a backend. Link
// opcert::gtest and GTest::gmock_main. Only this header knows GoogleTest, so any version serves.
#pragma once

#include <opcert/harness/gtest/matcher.h>
#include <opcert/harness/gtest/suite.h>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>

namespace opcert {

// Fails the running test once for each finding, or skips it.
inline void expect_passed(const SuiteResult& result, const char* file = __builtin_FILE(),
                          int line = __builtin_LINE()) {
  if (!result.skipped.empty()) GTEST_SKIP() << result.skipped;
  for (const std::string& warning : result.warnings) std::cout << warning;
  for (const std::string& failure : result.failures) ADD_FAILURE_AT(file, line) << failure;
  std::cout << "opcert: " << result.passed << " cases passed, " << result.failed << " failed, "
            << (result.known > 0 ? std::to_string(result.known) + " known, " : "") << result.not_run
            << " unsupported or not run\n";
}

// A fixture with a `device`, such as DeviceTest<Device::cuda>. Its tests skip where there is none.
template <Device (*open)()>
class DeviceTest : public ::testing::Test {
 public:
  Device device = Device::host();

 protected:
  void SetUp() override {
    try {
      device = open();
    } catch (const NoDevice& error) {
      GTEST_SKIP() << error.what();
    } catch (const Error& error) {
      FAIL() << error.what();
    }
  }
};

namespace detail {

// The parameter of a suite's test.
struct OpTest {
  Suite suite;
  std::string op;

  friend void PrintTo(const OpTest& test, std::ostream* stream) { *stream << test.op; }
};

inline std::vector<OpTest> op_tests(const Suite& suite) {
  std::vector<OpTest> tests;
  for (std::string& op : suite.ops()) tests.push_back({suite, std::move(op)});
  return tests;
}

// GoogleTest aborts on a name with other characters; the test then says that the op is unknown.
inline std::string op_test_name(const ::testing::TestParamInfo<OpTest>& info) {
  std::string name = info.param.op.empty() ? "_" : info.param.op;
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

inline void conform(const OpTest& test, const char* suite, const char* file, int line) {
  expect_passed(test.suite.conform(test.op, std::string(suite) + '.'), file, line);
}

inline void fuzz(const OpTest& test, const char* suite, const char* file, int line) {
  const int seed = fuzz_seed(::testing::UnitTest::GetInstance()->random_seed(),
                             ::testing::GTEST_FLAG(random_seed));
  std::cout << "opcert: --gtest_random_seed=" << seed << " repeats these cases\n" << std::flush;
  expect_passed(test.suite.fuzz(test.op, seed, std::string(suite) + ".fuzz."), file, line);
}

}  // namespace detail
}  // namespace opcert

#define OPCERT_DETAIL_TESTS(Name, Kind, function, ...)                                             \
  class Name##Kind : public ::testing::TestWithParam<::opcert::detail::OpTest> {};                 \
  TEST_P(Name##Kind, Op) { ::opcert::detail::function(GetParam(), #Name, __FILE__, __LINE__); }    \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      , Name##Kind, ::testing::ValuesIn(::opcert::detail::op_tests(::opcert::Suite(__VA_ARGS__))), \
      ::opcert::detail::op_test_name)

// Each takes a name, a BackendSource and optionally SuiteOptions, and makes a test for every op of
// the backend: NameConformance.Op/OP and NameFuzz.Op/OP.
#define OPCERT_CONFORMANCE_TESTS(Name, ...) \
  OPCERT_DETAIL_TESTS(Name, Conformance, conform, __VA_ARGS__)
#define OPCERT_FUZZ_TESTS(Name, ...) OPCERT_DETAIL_TESTS(Name, Fuzz, fuzz, __VA_ARGS__)
