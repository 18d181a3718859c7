// A report names its suite by a number, so the same number must always mean the same cases.
#include <opcert/specs/fingerprint.h>
#include <opcert/specs/plan/plan.h>
#include <opcert/specs/random.h>
#include <opcert/specs/strfmt.h>

#include <gtest/gtest.h>

#include <map>

namespace opcert {
namespace {

// Of the full plans of all ops. A line is never changed once it is released.
const std::map<int, std::string> digests{
    {2, "d90dcb66e7dc3c35"},
    {3, "7e4a9da71837bbb9"},
    {4, "7e4a9da71837bbb9"},
};

TEST(Suite, ChangesItsNumberWithItsPlans) {
  std::uint64_t digest = 0;
  for (const OpSpec& op : builtin_specs()) {
    const Plan plan(op, op.domain, Profile::full);
    digest = derive_seed(derive_seed(digest, op.name), plan.size(Profile::quick));
    digest = derive_seed(digest, plan.size(Profile::standard));
    for (std::int64_t index = 0; index < plan.size(); ++index) {
      const Case test = plan.at(index);
      digest = derive_seed(derive_seed(digest, fingerprint(test)), test.seed);
    }
  }
  EXPECT_EQ(digests.rbegin()->first, suite_number);
  EXPECT_EQ(strfmt("{:016x}", digest), digests.rbegin()->second)
      << "The plans have changed. Raise suite_number, and add a line with the new digest.";
}

}  // namespace
}  // namespace opcert
