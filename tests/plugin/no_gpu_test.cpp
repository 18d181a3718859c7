// A test skips where there is no GPU, and fails where one does not work. The CUDA runtime here is a
// stand-in that does not open.
#include <opcert/gtest.h>
#include <opcert/harness/device/runtime.h>
#include <opcert/harness/execution/backend.h>

#include <gtest/gtest-spi.h>

#include <cstdlib>

std::unique_ptr<opcert::detail::Runtime> opcert::detail::cuda_runtime() {
  if (std::getenv("HAS_BROKEN_GPU") == nullptr) throw NoDevice("no CUDA device can be used");
  throw Error("an illegal memory access was encountered");
}

namespace {

class Opening : public opcert::DeviceTest<opcert::Device::cuda> {
 public:
  using DeviceTest::SetUp;
  void TestBody() override {}
};

TEST(Gpu, ThatIsAbsentIsAReasonToSkip) {
  unsetenv("HAS_BROKEN_GPU");
  EXPECT_FALSE(opcert::Device::has_cuda());
  EXPECT_EQ(opcert::Backend::load("").info().name, "host");
  const opcert::SuiteResult result = opcert::Suite("cuda").conform("round", "");
  EXPECT_NE(result.skipped, "");
  EXPECT_TRUE(result.failures.empty());
}

TEST(Gpu, ThatDoesNotWorkIsAFailure) {
  setenv("HAS_BROKEN_GPU", "1", 1);
  EXPECT_THROW(opcert::Device::has_cuda(), opcert::Error);
  EXPECT_THROW(opcert::Backend::load(""), opcert::Error);
  const opcert::SuiteResult result = opcert::Suite("cuda").conform("round", "");
  EXPECT_EQ(result.skipped, "");
  EXPECT_EQ(result.failures.size(), 1U);
  EXPECT_FATAL_FAILURE(Opening().SetUp(), "illegal memory access");
}

}  // namespace
