#include <opcert/specs/plan/plan.h>

#include <opcert/specs/names.h>
#include <opcert/specs/plan/dispatch.h>
#include <opcert/specs/plan/fast_paths.h>
#include <opcert/specs/plan/large_dense.h>
#include <opcert/specs/plan/pairs.h>
#include <opcert/specs/plan/sections.h>
#include <opcert/specs/plan/sizes.h>

#include <array>
#include <utility>

namespace opcert {
namespace {

constexpr auto profile_names = std::to_array<std::string_view>({"quick", "standard", "full"});

constexpr int quick_fast_paths = 600;

// A case is kept as the arguments that draw it again.
struct Entry {
  CaseRequest request;
  std::uint64_t seed;
};

bool is_first_variant(const CaseRequest& request) { return request.pinned[Factor::variant] == 0; }

class Planner {
 public:
  Planner(const CaseSpace& space, std::uint64_t seed)
      : space_(space), seed_(seed), random_(seed), coverage_(space) {}

  void add_quick() {
    // Each feature alone, then every pair, packed many to a case.
    for (const Feature feature : features_of(space_)) {
      // A kernel may keep the number of threads of its first call, which must not be one.
      const CaseRequest first{.plain_share = 1, .threads = usual_threads};
      add(first.with(feature.factor, feature.level));
    }
    single_features_ = std::ssize(entries_);
    add(invalid_calls(space_));
    cover(coverage_, 0.35, [](const FeaturePair& pair) { return !pair.is_long(); });
    add(dtype_grid(space_));
    add(crossed_variants(space_, {3, 5, 7}, 4));
    add(list_lengths(space_, 1, 65));
    add(layout_grid(space_, {{3, 5}, {2, 5, 3, 4}}, true));
    add(unit_dim_patterns(space_, true, random_));
    add(near_numbers(space_));
    add(long_rows(space_, 4200, true, random_));
    for (const CaseRequest& request : value_grid(space_)) {
      // A packed pair may have too few elements to hold the values that matter.
      if (is_first_variant(request)) add(request);
      // For an op that rounds, a tie in one dtype and variant is too common to leave to luck.
      const bool ties = request.pinned.as<DataClass>(Factor::data_class) == DataClass::ties;
      if (!ties || !space_.op().tie_unit) continue;
      for (const int form : space_.levels(Factor::form)) add(request.with(Factor::form, form));
    }
    add(float_casts(space_));
    add(integer_casts(space_));
    fast_paths_ = fast_path_pairs(space_, random_);
    for (int i = 0; i < quick_fast_paths && !fast_paths_.empty(); ++i, fast_paths_.pop_back()) {
      add(fast_paths_.back());
    }
    add(batched_lists(space_, 66));
    add(broad_shapes(space_, true, random_));
    add_apart(flush_ends(space_, {Factor::shape_class, Factor::dtype, Factor::form, Factor::variant,
                                  Factor::count}));
    add_apart(flush_starts(space_));
    add_named("unit axis strides", unit_axis_strides(space_));
    add_named("few far means", far_means(space_, true));
    add_named("few thread counts", thread_counts(space_, {7}));
    add_named("few millions", million_elements(space_, true));
  }

  void add_standard() {
    // Every pair again with all else plain: a fault of a fast path shows only there.
    PairCoverage alone(space_);
    cover(alone, 1, [](const FeaturePair& pair) { return !pair.is_long(); });
    add(layout_grid(space_, {{3, 5}, {4, 2, 3}, {2, 5, 3, 4}}, false));
    // Vector bodies, and tiles with ragged edges.
    add(layout_grid(space_, {{2, 8, 3, 16}, {35, 67}, {2, 65, 33}}, false));
    for (const CaseRequest& request : value_grid(space_)) {
      if (!is_first_variant(request)) add(request);
    }
    add(cast_grid(space_));
    add_apart(flush_ends(
        space_, {Factor::axis, Factor::other_dtype, Factor::first_layout, Factor::other_layout}));
    add(fast_paths_);
    add(crossed_variants(space_, {16, 32, 48}, 3));
    add(size_sweep(space_, 3, 12, random_));
    add(unit_dim_patterns(space_, false, random_));
    add(model_widths(space_, random_));
    add(list_lengths(space_, 66, 4097));
    add(batched_lists(space_, 131));
    cover(coverage_, 0.6, [](const FeaturePair& pair) { return pair.is_long(); });
    add(product_tiles(space_, random_));
    add(whole_tile_products(space_, random_));
    add(long_rows(space_, 300, true, random_));
    add(long_rows(space_, 4200, false, random_));
    add(all_values(space_));
    // Pairs that few calls can have get more tries.
    for (const double plain_share : {0.9, 0.6, 0.9, 0.3}) {
      cover(coverage_, plain_share, [](const FeaturePair& /*pair*/) { return true; });
    }
    add(broad_shapes(space_, false, random_));
    add(long_data(space_, random_));
    add(launch_limits(space_));
    add(large_planes(space_, random_));
    add(long_rows(space_, 33000, true, random_));
    add(size_sweep(space_, 13, 17, random_));
    add_named("far means", far_means(space_, false));
    add_named("thread counts", thread_counts(space_, {1, 2, 4, 16, 67}));
    add_named("millions", million_elements(space_, false));
  }

  void add_full() { add(large_cases(space_)); }

  std::vector<Entry>& entries() { return entries_; }
  std::int64_t single_features() const { return single_features_; }
  std::int64_t pairs() const { return coverage_.count(); }

 private:
  std::optional<Levels> add(const CaseRequest& request) {
    const std::uint64_t seed = derive_seed(seed_, draws_++);
    const std::optional<Drawn> drawn = space_.draw(request, seed);
    if (!drawn) return std::nullopt;
    entries_.push_back({request, seed});
    // A call that is refused or not judged tests none of its features.
    if (request.invalidity == Invalidity::none) coverage_.add(drawn->features);
    return drawn->features;
  }

  void add(const CaseRequests& requests) {
    for (const CaseRequest& request : requests) add(request);
  }

  // These count for no pair and have seeds of their own, so the other cases do not depend on them.
  void add_apart(const CaseRequests& requests) {
    for (const CaseRequest& request : requests) {
      const std::uint64_t seed = derive_seed(derive_seed(seed_, "apart"), draws_apart_++);
      if (space_.draw(request, seed)) entries_.push_back({request, seed});
    }
  }

  // The same, with seeds that depend on no other section either.
  void add_named(std::string_view section, const CaseRequests& requests) {
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const std::uint64_t seed = derive_seed(derive_seed(seed_, section), i);
      if (space_.draw(requests[i], seed)) entries_.push_back({requests[i], seed});
    }
  }

  template <class Wanted>
  void cover(PairCoverage& coverage, double plain_share, Wanted wanted) {
    for (const FeaturePair& pair : feature_pairs(space_, random_.bits())) {
      if (!wanted(pair) || coverage.has(pair)) continue;
      if (const auto features = add(pair.pinned_in({.plain_share = plain_share})))
        coverage.add(*features);
    }
  }

  const CaseSpace& space_;
  std::uint64_t seed_;
  std::int64_t single_features_ = 0;
  std::uint64_t draws_ = 0;
  std::uint64_t draws_apart_ = 0;
  Random random_;
  PairCoverage coverage_;
  CaseRequests fast_paths_;  // those that the quick profile leaves
  std::vector<Entry> entries_;
};

}  // namespace

std::string_view name(Profile profile) { return name_in(profile_names, profile); }

Profile parse_profile(std::string_view text) {
  return parse_name<Profile>("profile", profile_names, text);
}

struct Plan::State {
  CaseSpace space;
  std::vector<Entry> entries;
  std::array<std::int64_t, profile_names.size()> sizes{};
  std::int64_t single_features = 0;
  std::int64_t pairs = 0;
};

Plan::Plan(const OpSpec& op, const Domain& domain, Profile profile, std::uint64_t seed) {
  auto state = std::make_shared<State>(State{.space = {op, domain}});
  Planner planner(state->space, derive_seed(seed, op.name));
  const std::array stages{&Planner::add_quick, &Planner::add_standard, &Planner::add_full};
  for (int i = 0; i < std::ssize(stages); ++i) {
    if (i <= static_cast<int>(profile)) (planner.*stages[i])();
    state->sizes[i] = std::ssize(planner.entries());
  }
  state->single_features = planner.single_features();
  state->pairs = planner.pairs();
  state->entries = std::move(planner.entries());
  state_ = std::move(state);
}

std::int64_t Plan::size() const { return std::ssize(state_->entries); }

std::int64_t Plan::size(Profile profile) const { return state_->sizes[static_cast<int>(profile)]; }

std::int64_t Plan::single_features() const { return state_->single_features; }

std::int64_t Plan::feature_pairs() const { return state_->pairs; }

Case Plan::at(std::int64_t index) const {
  const Entry& entry = state_->entries.at(index);
  std::optional<Drawn> drawn = state_->space.draw(entry.request, entry.seed);
  if (!drawn) {
    throw Error("the variants of " + state_->space.op().name +
                " gave another call the second time: they must draw from Draw::random() alone");
  }
  drawn->test.name = drawn->test.op + '/' + std::to_string(index);
  return std::move(drawn->test);
}

}  // namespace opcert
