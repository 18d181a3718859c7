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

  // The start of each plan has every feature once, and so most of the paths.
  for (const std::int64_t most : {std::int64_t{200}, Domain::no_limit}) {
    for (const Op& op : catalogue.ops()) {
      if (unreached.empty()) break;
      const Plan plan(op.spec, {}, Profile::quick);
      for (std::int64_t i = 0; i < std::min(plan.size(), most); ++i) {
        const Case test = plan.at(i);
        const Outcome outcome = executor.run(test);
        ASSERT_FALSE(outcome.failed()) << test.name << ": " << outcome.message;
        for (const Note& note : outcome.notes) unreached.erase(note.text);
      }
    }
  }
  EXPECT_EQ(unreached, std::set<std::string>{});
}

}  // namespace
}  // namespace opcert
