#include <opcert/specs/plan/plan.h>

#include <opcert/specs/plan/pairs.h>
#include <opcert/specs/plan/sections.h>

#include <utility>

namespace opcert {

struct Fuzzer::State {
  CaseSpace space;
  std::uint64_t seed;
  bool small;
  std::vector<FeaturePair> pairs;
  CaseRequests invalid;
  CaseRequests fast_paths;

  // A size that no plan lists: faults hide between the powers of two as well.
  CaseRequest any_size(CaseRequest request, Random& random) const {
    const int rank = 1 + random.below(4);
    if ((space.ranks() >> rank & 1U) == 0) return request;
    Dims shape;
    for (std::int64_t bits = random.between(4, 14); shape.size() < rank;) {
      const std::int64_t share = shape.size() == rank - 1 ? bits : random.between(0, bits);
      shape.push_back(random.between(std::int64_t{1} << share, std::int64_t{2} << share));
      bits -= share;
    }
    random.shuffle(shape);
    request.shape = shape;
    request.axis = random.below(rank);
    return request;
  }

  CaseRequest request_at(std::int64_t index, const CaseRequest& open, Random& random) const {
    if (!small && !invalid.empty() && random.chance(0.02)) return random.pick(invalid);
    if (!small && random.chance(0.05)) return any_size(open, random);
    if (!fast_paths.empty() && random.chance(space.op().signature ? 0.3 : 0.08)) {
      // Each comes round again and again, and so may have a further feature.
      CaseRequest request = random.pick(fast_paths);
      request.plain_share = 0.9;
      return request;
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
  const CaseGrid plain(state->space, state->seed);
  state->invalid = sections::invalid(plain, false).rows();
  if (small) {
    std::erase_if(state->pairs, [](const FeaturePair& pair) {
      return pair.a.factor == Factor::shape_class || pair.b.factor == Factor::shape_class;
    });
  } else {
    state->fast_paths = (sections::fast_paths(plain, false) + sections::sequences(plain, false) +
                         sections::dims(plain, true) + sections::dim_pairs(plain, false))
                            .rows();
  }
  // The checks that cost time keep to their share of cases, which pinning them would raise.
  std::erase_if(state->pairs,
                [](const FeaturePair& pair) { return pair.b.factor == Factor::execution; });
  state_ = std::move(state);
}

std::optional<Case> Fuzzer::at(std::int64_t index) const {
  Random random(derive_seed(state_->seed, index));
  const CaseRequest open{.plain_share = random.pick({0.3, 0.6, 0.9}), .small = state_->small};
  CaseRequest request = state_->request_at(index, open, random);
  if (index == 0) request.threads = usual_threads;  // as in a plan
  std::optional<Drawn> drawn = state_->space.draw(request, random.bits());
  if (!drawn) drawn = state_->space.draw(open, random.bits());
  if (!drawn) drawn = state_->space.draw({.plain_share = 1, .small = open.small}, random.bits());
  if (!drawn) return std::nullopt;
  return std::move(drawn->test);
}

}  // namespace opcert
