// Proves that the quick profile reaches every path of the built-in kernels, with cases that pass.
#include <gtest/gtest.h>

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/memory/device.h>
#include <opcert/harness/support/thread_pool.h>
#include <opcert/kernels/builtin.h>
#include <opcert/specs/plan/plan.h>

#include <algorithm>
#include <list>
#include <set>

namespace opcert {
namespace {

std::string family_of(const std::string& path) { return path.substr(0, path.find('.')); }

struct Search {
  explicit Search(const OpSpec& op) : plan(op, Domain{}, Profile::quick) {}

  bool may_reach(const std::set<std::string>& paths) const {
    return std::ranges::any_of(
        paths, [&](const auto& path) { return families.contains(family_of(path)); });
  }

  Plan plan;
  std::set<std::string> families;
};

std::set<std::string> paths(bool with_gpu_paths) {
  const std::vector<std::string_view> names = builtin_paths(with_gpu_paths);
  return {names.begin(), names.end()};
}

void expect_all_reached(const std::string& backend, std::set<std::string> unreached) {
  const Catalogue catalogue = Catalogue::builtin();
  Executor executor(catalogue, Backend::load(backend));
  ASSERT_FALSE(unreached.empty());

  // The ops take turns with a batch each. An op's first shows which families of paths it has.
  constexpr std::int64_t batch = 64;
  std::list<Search> searches;
  for (const Op& op : catalogue.ops()) searches.emplace_back(op.spec);
  detail::ThreadPool pool(4);
  for (std::int64_t begin = 0; !searches.empty(); begin += batch) {
    for (Search& search : searches) {
      if (begin > 0 && !search.may_reach(unreached)) continue;
      std::vector<Case> cases;
      for (std::int64_t i = begin; i < std::min(begin + batch, search.plan.size()); ++i) {
        cases.push_back(search.plan.at(i));
      }
      const std::vector<Outcome> outcomes = executor.run(cases, pool);
      for (std::size_t i = 0; i < cases.size(); ++i) {
        ASSERT_FALSE(outcomes[i].failed()) << cases[i].name << ": " << outcomes[i].message;
        for (const Note& note : outcomes[i].notes) {
          unreached.erase(note.text);
          search.families.insert(family_of(note.text));
        }
      }
    }
    searches.remove_if([&](const Search& search) {
      return begin + batch >= search.plan.size() || !search.may_reach(unreached);
    });
  }
  EXPECT_EQ(unreached, std::set<std::string>{});
}

TEST(KernelPaths, AreAllReachedByTheQuickProfile) { expect_all_reached("host", paths(false)); }

// It needs cuBLASLt, and code for compute capability 8.0 or later.
TEST(KernelPaths, AreAllReachedOnAGpu) {
  if (!Device::has_cuda()) GTEST_SKIP() << "there is no GPU";
  std::set<std::string> own = paths(true);
  for (const std::string& path : paths(false)) own.erase(path);
  expect_all_reached("cuda", own);
}

}  // namespace
}  // namespace opcert
