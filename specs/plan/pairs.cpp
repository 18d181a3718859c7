#include <opcert/specs/plan/pairs.h>

#include <algorithm>

namespace opcert {
namespace {

// Pairs that no op can have, left out so that no draws are spent on them.
bool contradicts(Feature a, Feature b) {
  const auto is = [](Feature feature, Factor factor, auto level) {
    return feature.factor == factor && feature.level == static_cast<int>(level);
  };
  if (a.factor == Factor::form && !is(a, Factor::form, CallForm::out)) {
    return b.factor == Factor::out_layout || b.factor == Factor::out_dtype;
  }
  if (is(a, Factor::shape_class, ShapeClass::zero_dim)) {
    return b.level > 0 && b.factor >= Factor::first_layout && b.factor <= Factor::out_layout;
  }
  if (is(a, Factor::count, ListLength::one)) {
    return b.factor == Factor::other_layout || b.factor == Factor::other_dtype;
  }
  return a.factor == Factor::position && b.factor == Factor::data_class &&
         !has_position(static_cast<DataClass>(b.level));
}

}  // namespace

bool FeaturePair::is_long() const {
  return std::ranges::any_of(std::array{a, b}, [](Feature feature) {
    return feature.factor == Factor::shape_class &&
           opcert::is_long(static_cast<ShapeClass>(feature.level));
  });
}

std::vector<Feature> features_of(const CaseSpace& space) {
  std::vector<Feature> features;
  for (int i = 0; i < factor_count; ++i) {
    const auto factor = static_cast<Factor>(i);
    for (const int level : space.levels(factor)) features.push_back({factor, level});
  }
  return features;
}

std::vector<FeaturePair> feature_pairs(const CaseSpace& space, std::uint64_t seed) {
  const std::vector<Feature> features = features_of(space);
  std::vector<std::pair<std::uint64_t, FeaturePair>> drawn;
  for (const Feature a : features) {
    for (const Feature b : features) {
      if (a.factor >= b.factor || contradicts(a, b)) continue;
      const auto number = [](Feature one) {
        return static_cast<int>(one.factor) * 1024 + one.level;
      };
      drawn.push_back(
          {derive_seed(seed, (std::uint64_t{1} << 32U) * number(a) + number(b)), {a, b}});
    }
  }
  std::ranges::sort(drawn, {}, [](const auto& one) { return one.first; });
  std::vector<FeaturePair> pairs;
  pairs.reserve(drawn.size());
  for (const auto& one : drawn) pairs.push_back(one.second);
  return pairs;
}

PairCoverage::PairCoverage(const CaseSpace& space) {
  for (int i = 0; i < factor_count; ++i) {
    const std::vector<int>& levels = space.levels(static_cast<Factor>(i));
    starts_[i + 1] = starts_[i] + (levels.empty() ? 0 : levels.back() + 1);
  }
  seen_.resize(static_cast<std::size_t>(starts_.back()) * starts_.back());
}

std::size_t PairCoverage::slot(Feature a, Feature b) const {
  const auto number = [&](Feature one) {
    return starts_[static_cast<int>(one.factor)] + one.level;
  };
  return static_cast<std::size_t>(number(a)) * starts_.back() + number(b);
}

void PairCoverage::add(const Levels& features) {
  std::array<Feature, factor_count> present{};
  int count = 0;
  for (int i = 0; i < factor_count; ++i) {
    const int level = features[static_cast<Factor>(i)];
    if (level < 0 || level >= starts_[i + 1] - starts_[i]) continue;
    present[count] = {static_cast<Factor>(i), level};
    for (int j = 0; j < count; ++j) {
      auto seen = seen_[slot(present[j], present[count])];
      count_ += seen ? 0 : 1;
      seen = true;
    }
    ++count;
  }
}

}  // namespace opcert
