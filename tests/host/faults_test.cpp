// Kernels get the verdicts on the host runtime that a GPU would give them.
#include <opcert/gtest.h>

namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;

std::vector<std::string> findings(const std::string& op) {
  const opcert::Suite suite(PLUGIN, {.profile = opcert::Profile::quick, .findings = ""});
  return suite.conform(op, "").failures;
}

TEST(HostFaults, UnwrittenSharedMemoryReachesTheResult) {
  EXPECT_THAT(findings("sum"), Contains(AllOf(HasSubstr("wrong_value"), HasSubstr("nan"))));
}

TEST(HostFaults, AMissingAtomicIsARaceThoughTheLauncherDropsTheError) {
  EXPECT_THAT(findings("mean"),
              Contains(ContainsRegex(
                  "a race on global memory.*faults.cu:[0-9]+.*another block.*faults.cu:[0-9]+")));
}

TEST(HostFaults, RepeatedIndicesMayCompete) {
  EXPECT_THAT(findings("scatter"), testing::IsEmpty());
}

TEST(HostFaults, FastPowerHasNoNegativeBase) {
  EXPECT_THAT(findings("square"), Contains(HasSubstr("wrong_value")));
}

TEST(HostFaults, AHostPointerIsAFault) {
  EXPECT_THAT(findings("ceil"), Contains(HasSubstr("read the host's stack")));
}

TEST(HostFaults, TheDefaultStreamIsRightOnlyBetweenTwoWaits) {
  EXPECT_THAT(findings("neg"), testing::IsEmpty());
  EXPECT_THAT(findings("abs"),
              Contains(AllOf(HasSubstr("wrong_stream"), HasSubstr("nothing waits"))));
}

}  // namespace
