// Proves that the plans reach every path of the built-in kernels, with cases that pass.
#include <gtest/gtest.h>

#include <opcert/harness/executor.h>
#include <opcert/kernels/builtin.h>
#include <opcert/specs/plan.h>

#include <set>

namespace opcert {
namespace {

TEST(KernelPaths, AreAllReachedByThePlans) {
  const Catalogue catalogue = Catalogue::builtin();
  Executor executor(catalogue, Backend::load("host"));
  std::set<std::string> unreached;
  for (const std::string_view path : builtin_paths()) unreached.insert("path:" + std::string(path));
  ASSERT_FALSE(unreached.empty());

  // Ops of one family share their paths, so one of each goes first; and cheap cases before dear
  // ones.
  std::vector<const OpSpec*> firsts;
  std::vector<const OpSpec*> others;
  std::set<std::string> families;
  for (const Op& op : catalogue.ops()) {
    (families.insert(op.spec.family).second ? firsts : others).push_back(&op.spec);
  }
  const auto run = [&](const std::vector<const OpSpec*>& ops, bool quick) {
    for (const OpSpec* op : ops) {
      if (unreached.empty()) return;
      const Plan plan(*op, {}, Profile::full);
      for (std::int64_t i = 0; i < plan.size() && !unreached.empty(); ++i) {
        const bool is_quick = i < plan.size(Profile::quick) || i >= plan.size(Profile::standard);
        if (is_quick != quick) continue;
        const Case test = plan.at(i);
        if (!test.inputs.empty() && test.inputs[0].layout.numel() > 1 << 22) continue;
        const Outcome outcome = executor.run(test);
        ASSERT_FALSE(outcome.failed()) << test.name << ": " << outcome.message;
        for (const std::string& note : outcome.notes) unreached.erase(note);
      }
    }
  };
  run(firsts, true);
  run(others, true);
  run(firsts, false);
  run(others, false);
  EXPECT_EQ(unreached, std::set<std::string>{});
}

}  // namespace
}  // namespace opcert
