// Proves that the quick profile reaches every path of the built-in kernels, with cases that pass.
#include <gtest/gtest.h>

#include <opcert/harness/execution/executor.h>
#include <opcert/kernels/builtin.h>
#include <opcert/specs/plan/plan.h>

#include <set>

namespace opcert {
namespace {

TEST(KernelPaths, AreAllReachedByTheQuickProfile) {
  const Catalogue catalogue = Catalogue::builtin();
  Executor executor(catalogue, Backend::load("host"));
  std::set<std::string> unreached;
  for (const std::string_view path : builtin_paths()) unreached.insert(std::string(path));
  ASSERT_FALSE(unreached.empty());

  std::vector<Plan> plans;
  std::int64_t longest = 0;
  for (const Op& op : catalogue.ops()) {
    longest = std::max(longest, plans.emplace_back(op.spec, Domain{}, Profile::quick).size());
  }
  // The plans take turns, since the start of each has every feature once, and so most of the paths.
  for (std::int64_t i = 0; i < longest && !unreached.empty(); ++i) {
    for (const Plan& plan : plans) {
      if (i >= plan.size()) continue;
      const Case test = plan.at(i);
      const Outcome outcome = executor.run(test);
      ASSERT_FALSE(outcome.failed()) << test.name << ": " << outcome.message;
      for (const Note& note : outcome.notes) unreached.erase(note.text);
    }
  }
  EXPECT_EQ(unreached, std::set<std::string>{});
}

}  // namespace
}  // namespace opcert
