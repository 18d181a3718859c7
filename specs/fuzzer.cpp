#include <opcert/specs/plan.h>

#include <opcert/specs/generate/fast_paths.h>
#include <opcert/specs/generate/pairs.h>
#include <opcert/specs/generate/sections.h>

#include <utility>

namespace opcert {

struct Fuzzer::State {
  CaseSpace space;
  std::uint64_t seed;
  bool small;
  std::vector<FeaturePair> pairs;
  Sketches invalid;
  Sketches fast_paths;

  // A size that no plan lists: faults hide between the powers of two as well.
  Sketch any_size(Sketch sketch, Random& random) const {
    const int rank = 1 + random.below(4);
    if ((space.ranks() >> rank & 1U) == 0) return sketch;
    Dims shape;
    for (std::int64_t bits = random.between(4, 14); shape.size() < rank;) {
      const std::int64_t share = shape.size() == rank - 1 ? bits : random.between(0, bits);
      shape.push_back(random.between(std::int64_t{1} << share, std::int64_t{2} << share));
      bits -= share;
    }
    random.shuffle(shape);
    sketch.shape = shape;
    sketch.axis = random.below(rank);
    return sketch;
  }

  Sketch sketch_at(std::int64_t index, const Sketch& open, Random& random) const {
    if (!small && !invalid.empty() && random.chance(0.02)) return random.pick(invalid);
    if (!small && random.chance(0.05)) return any_size(open, random);
    if (!fast_paths.empty() && random.chance(0.08)) {
      // Each comes round again and again, and so may have a further feature.
      Sketch sketch = random.pick(fast_paths);
      sketch.calm = 0.9;
      return sketch;
    }
    if (pairs.empty()) return open;
    const FeaturePair& pair = pairs[index % std::ssize(pairs)];
    // A long case costs as much as a thousand others.
    return pair.is_long() && !random.chance(0.05) ? open : pair.pinned_in(open);
  }
};

Fuzzer::Fuzzer(const OpSpec& op, const Domain& domain, std::uint64_t seed, bool small) {
  auto state = std::make_shared<State>(
      State{.space = {op, domain}, .seed = derive_seed(seed, op.name), .small = small});
  state->pairs = feature_pairs(state->space, state->seed);
  state->invalid = invalid_calls(state->space);
  if (small) {
    std::erase_if(state->pairs, [](const FeaturePair& pair) {
      return pair.a.factor == Factor::geometry || pair.b.factor == Factor::geometry;
    });
  } else {
    Random random(state->seed);
    state->fast_paths = fast_path_pairs(state->space, random);
  }
  // The checks that cost time keep to their share of cases, which pinning them would raise.
  std::erase_if(state->pairs,
                [](const FeaturePair& pair) { return pair.b.factor == Factor::execution; });
  state_ = std::move(state);
}

std::optional<Case> Fuzzer::at(std::int64_t index) const {
  Random random(derive_seed(state_->seed, index));
  const Sketch open{.calm = random.pick({0.3, 0.6, 0.9}), .small = state_->small};
  const Sketch sketch = state_->sketch_at(index, open, random);
  std::optional<Drawn> drawn = state_->space.draw(sketch, random.bits());
  if (!drawn) drawn = state_->space.draw(open, random.bits());
  if (!drawn) drawn = state_->space.draw({.calm = 1, .small = open.small}, random.bits());
  if (!drawn) return std::nullopt;
  return std::move(drawn->test);
}

}  // namespace opcert
