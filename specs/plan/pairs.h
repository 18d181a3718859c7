// Pairs of features: listing them, and keeping count of those that cases have had.
#pragma once

#include <opcert/specs/generate/case_space.h>

#include <vector>

namespace opcert {

struct Feature {
  Factor factor;
  int level;
};

struct FeaturePair {
  Feature a;
  Feature b;

  CaseRequest pinned_in(const CaseRequest& request) const {
    return request.with(a.factor, a.level).with(b.factor, b.level);
  }
  bool is_long() const;  // it needs a dim past 65,535
};

std::vector<Feature> features_of(const CaseSpace& space);

// Every pair of levels of two factors, in an order that is drawn from `seed` and that a further
// level leaves as it is. Some cannot occur together.
std::vector<FeaturePair> feature_pairs(const CaseSpace& space, std::uint64_t seed);

class PairCoverage {
 public:
  explicit PairCoverage(const CaseSpace& space);

  void add(const Levels& features);
  bool has(const FeaturePair& pair) const { return seen_[slot(pair.a, pair.b)]; }
  std::int64_t count() const { return count_; }

 private:
  std::size_t slot(Feature a, Feature b) const;

  std::array<int, factor_count + 1> starts_{};  // of each factor's levels, in one numbering
  std::vector<bool> seen_;
  std::int64_t count_ = 0;
};

}  // namespace opcert
