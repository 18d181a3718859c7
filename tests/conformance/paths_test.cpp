// Proves that the quick profile reaches every path of the built-in kernels, with cases that pass.
#include <gtest/gtest.h>

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/memory/device.h>
#include <opcert/kernels/builtin.h>
#include <opcert/specs/plan/plan.h>

#include <algorithm>
#include <set>

namespace opcert {
namespace {

std::string family_of(const std::string& path) { return path.substr(0, path.find('.')); }

void expect_all_reached(const std::string& backend) {
  const Catalogue catalogue = Catalogue::builtin();
  Executor executor(catalogue, Backend::load(backend));
  std::set<std::string> unreached;
  for (const std::string_view path : builtin_paths(backend == "cuda"))
    unreached.insert(std::string(path));
  ASSERT_FALSE(unreached.empty());

  // The start of a plan shows which families of paths its op has.
  constexpr std::int64_t start = 64;
  for (const Op& op : catalogue.ops()) {
    const Plan plan(op.spec, Domain{}, Profile::quick);
    std::set<std::string> families;
    const auto is_its_own = [&](const std::string& path) {
      return families.contains(family_of(path));
    };
    for (std::int64_t i = 0; i < plan.size(); ++i) {
      if (i >= start && std::ranges::none_of(unreached, is_its_own)) break;
      const Case test = plan.at(i);
      const Outcome outcome = executor.run(test);
      ASSERT_FALSE(outcome.failed()) << test.name << ": " << outcome.message;
      for (const Note& note : outcome.notes) {
        unreached.erase(note.text);
        families.insert(family_of(note.text));
      }
    }
  }
  EXPECT_EQ(unreached, std::set<std::string>{});
}

TEST(KernelPaths, AreAllReachedByTheQuickProfile) { expect_all_reached("host"); }

// It needs cuBLASLt, and code for compute capability 8.0 or later.
TEST(KernelPaths, AreAllReachedOnAGpu) {
  if (!Device::has_cuda()) GTEST_SKIP() << "there is no GPU";
  expect_all_reached("cuda");
}

}  // namespace
}  // namespace opcert
