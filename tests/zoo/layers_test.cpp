// opcert against the zoo's layers. Their plans are long, so a run ends with its first failure.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>

#include "zoo/trial.h"

namespace opcert::zoo {
namespace {

std::vector<std::string> layer_names(bool wrong) {
  std::vector<std::string> list;
  for (const auto file : {attention_faults, layer_faults}) {
    for (const Specimen& specimen : file()) {
      if (specimen.kinds.empty() != wrong) list.emplace_back(specimen.name);
    }
  }
  return list;
}

class WrongLayer : public ::testing::TestWithParam<std::string> {};
class RightLayer : public ::testing::TestWithParam<std::string> {};

TEST_P(WrongLayer, Fails) {
  const Specimen& specimen = *find_specimen(GetParam());
  RunOptions options = options_for(specimen);
  std::atomic<bool> stop = false;
  options.stop = &stop;
  options.on_progress = [&](const Progress& progress) { stop = progress.failed > 0; };
  const Report report = run(options);
  EXPECT_GT(report.counts().failed, 0);
  for (const Finding& finding : report.findings) {
    EXPECT_EQ(std::ranges::count(specimen.kinds, finding.outcome.kind), 1)
        << name(finding.outcome.kind);
  }
}

TEST_P(RightLayer, Passes) {
  const Report report = run(options_for(*find_specimen(GetParam())));
  EXPECT_TRUE(report.complete);
  EXPECT_EQ(report.counts().passed, report.counts().total());
  EXPECT_GT(report.counts().passed, 1000);
}

INSTANTIATE_TEST_SUITE_P(Zoo, WrongLayer, ::testing::ValuesIn(layer_names(true)),
                         [](const auto& one) { return one.param; });
INSTANTIATE_TEST_SUITE_P(Zoo, RightLayer, ::testing::ValuesIn(layer_names(false)),
                         [](const auto& one) { return one.param; });

}  // namespace
}  // namespace opcert::zoo
