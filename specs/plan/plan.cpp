#include <opcert/specs/plan/plan.h>

#include <opcert/specs/names.h>
#include <opcert/specs/plan/pairs.h>
#include <opcert/specs/plan/sections.h>
#include <opcert/specs/strfmt.h>

#include <array>
#include <charconv>
#include <map>
#include <unordered_set>
#include <utility>

namespace opcert {
namespace {

constexpr auto profile_names = std::to_array<std::string_view>({"quick", "standard", "full"});

// Pairs of features, packed many to a case: each pair that the section's cases so far lack gets
// one.
struct Covering {
  double plain_share = 1;  // of the other factors
  bool long_dims = false;  // pairs that need a dim past 65,535 too
};

struct PlanSection {
  std::string_view name;
  Profile profile;
  CaseGrid (*grid)(const CaseGrid& plain, bool few) = nullptr;  // or else:
  Covering covering;
};

// In the order in which they run. A name may come in several profiles; a case that an earlier row
// has is not repeated. docs/how-it-works.md gives each section's goal.
constexpr auto plan_table = std::to_array<PlanSection>({
    {"features", Profile::quick, sections::features},
    {"invalid", Profile::quick, sections::invalid},
    {"pairs", Profile::quick, nullptr, {0.35}},
    {"calls", Profile::quick, sections::calls},
    {"dims", Profile::quick, sections::dims},
    {"options", Profile::quick, sections::options},
    {"lists", Profile::quick, sections::lists},
    {"layouts", Profile::quick, sections::layouts},
    {"unit-dims", Profile::quick, sections::unit_dims},
    {"dim-pairs", Profile::quick, sections::dim_pairs},
    {"sequences", Profile::quick, sections::sequences},
    {"long-rows", Profile::quick, sections::long_rows},
    {"random-sums", Profile::quick, sections::random_sums},
    {"values", Profile::quick, sections::values},
    {"extremes", Profile::quick, sections::extremes},
    {"casts", Profile::quick, sections::casts},
    {"guards", Profile::quick, sections::guards},
    {"fast-paths", Profile::quick, sections::fast_paths},
    {"tiles", Profile::quick, sections::tiles},
    {"many-rows", Profile::quick, sections::many_rows},
    {"threads", Profile::quick, sections::threads},
    {"millions", Profile::quick, sections::millions},

    // With all else plain, since a fault of a fast path shows only there.
    {"plain-pairs", Profile::standard, nullptr, {1}},
    {"layouts", Profile::standard, sections::layouts},
    {"dims", Profile::standard, sections::dims},
    {"dim-pairs", Profile::standard, sections::dim_pairs},
    {"values", Profile::standard, sections::values},
    {"extremes", Profile::standard, sections::extremes},
    {"casts", Profile::standard, sections::casts},
    {"guards", Profile::standard, sections::guards},
    {"fast-paths", Profile::standard, sections::fast_paths},
    {"options", Profile::standard, sections::options},
    {"unit-dims", Profile::standard, sections::unit_dims},
    {"lists", Profile::standard, sections::lists},
    {"sizes", Profile::standard, sections::sizes},
    // Pairs that few calls can have get more tries.
    {"pairs", Profile::standard, nullptr, {0.6, true}},
    {"pairs", Profile::standard, nullptr, {0.9, true}},
    {"pairs", Profile::standard, nullptr, {0.8, true}},
    {"pairs", Profile::standard, nullptr, {0.3, true}},
    {"tiles", Profile::standard, sections::tiles},
    {"long-rows", Profile::standard, sections::long_rows},
    {"random-sums", Profile::standard, sections::random_sums},
    {"many-rows", Profile::standard, sections::many_rows},
    {"launches", Profile::standard, sections::launches},
    {"threads", Profile::standard, sections::threads},
    {"millions", Profile::standard, sections::millions},

    {"billions", Profile::full, sections::billions},
});

// A case is kept as the arguments that draw it again.
struct Entry {
  CaseRequest request;
  std::uint64_t seed;
  std::string_view section;
  std::uint32_t id;

  std::string address() const { return strfmt("{}/{:08x}", section, id); }
};

class Planner {
 public:
  Planner(const CaseSpace& space, std::uint64_t seed) : space_(space), seed_(seed), all_(space) {}

  void add(const PlanSection& section) {
    const std::uint64_t seed = derive_seed(seed_, section.name);
    if (section.grid != nullptr) {
      const CaseGrid grid = section.grid({space_, seed}, section.profile == Profile::quick);
      for (const CaseRequest& request : grid.rows()) add(section.name, seed, request);
      return;
    }
    PairCoverage& own = coverage_.try_emplace(section.name, space_).first->second;
    for (const FeaturePair& pair : feature_pairs(space_, seed)) {
      if (own.has(pair) || (pair.is_long() && !section.covering.long_dims)) continue;
      const CaseRequest request = pair.pinned_in({.plain_share = section.covering.plain_share});
      if (const std::optional<Levels> features = add(section.name, seed, request))
        own.add(*features);
    }
  }

  std::vector<Entry>& entries() { return entries_; }
  std::int64_t pairs() const { return all_.count(); }

 private:
  std::optional<Levels> add(std::string_view section, std::uint64_t section_seed,
                            const CaseRequest& request) {
    const std::uint64_t key = request.key();
    const auto id = static_cast<std::uint32_t>(key);
    if (!tried_[section].insert(id).second) return std::nullopt;
    const std::uint64_t seed = derive_seed(section_seed, key);
    const std::optional<Drawn> drawn = space_.draw(request, seed);
    if (!drawn) return std::nullopt;
    entries_.push_back({request, seed, section, id});
    // A call that is refused or not judged tests none of its features.
    if (request.invalidity == Invalidity::none) all_.add(drawn->features);
    return drawn->features;
  }

  const CaseSpace& space_;
  std::uint64_t seed_;
  PairCoverage all_;
  std::map<std::string_view, PairCoverage> coverage_;
  std::map<std::string_view, std::unordered_set<std::uint32_t>> tried_;
  std::vector<Entry> entries_;
};

}  // namespace

std::string_view name(Profile profile) { return name_in(profile_names, profile); }

Profile parse_profile(std::string_view text) {
  return parse_name<Profile>("profile", profile_names, text);
}

std::string address_at(std::string_view op, std::int64_t index, const std::string& suite) {
  return strfmt("{}/suite-{}/{}", op, suite, index);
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
  for (const PlanSection& section : plan_table) {
    if (section.profile <= profile) planner.add(section);
    state->sizes[static_cast<int>(section.profile)] = std::ssize(planner.entries());
    if (&section == plan_table.data()) state->single_features = std::ssize(planner.entries());
  }
  state->pairs = planner.pairs();
  state->entries = std::move(planner.entries());
  state_ = std::move(state);
}

std::int64_t Plan::size() const { return std::ssize(state_->entries); }

std::int64_t Plan::size(Profile profile) const { return state_->sizes[static_cast<int>(profile)]; }

std::int64_t Plan::single_features() const { return state_->single_features; }

std::int64_t Plan::feature_pairs() const { return state_->pairs; }

std::string_view Plan::section_of(std::int64_t index) const {
  return state_->entries.at(index).section;
}

std::optional<std::int64_t> Plan::find(std::string_view address) const {
  const std::string_view last = address.substr(address.rfind('/') + 1);
  std::int64_t index = -1;
  std::from_chars(last.data(), last.data() + last.size(), index);
  if (index >= 0 && index < size() && address_at("", index).substr(1) == address) return index;
  const auto found = std::ranges::find_if(state_->entries, [&](const Entry& entry) {
    return address.starts_with(entry.section) && entry.address() == address;
  });
  if (found == state_->entries.end()) return std::nullopt;
  return found - state_->entries.begin();
}

Case Plan::at(std::int64_t index) const {
  const Entry& entry = state_->entries.at(index);
  std::optional<Drawn> drawn = state_->space.draw(entry.request, entry.seed);
  if (!drawn) {
    throw Error("the variants of " + state_->space.op().name +
                " gave another call the second time: they must draw from Draw::random() alone");
  }
  drawn->test.name = drawn->test.op + '/' + entry.address();
  return std::move(drawn->test);
}

}  // namespace opcert
