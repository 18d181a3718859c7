// The cases of a conformance run and of a fuzzing run, derived from an OpSpec alone.
#pragma once

#include <opcert/specs/op_spec.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace opcert {

enum class Profile : std::uint8_t { quick, standard, full };
std::string_view name(Profile profile);
Profile parse_profile(std::string_view text);

inline constexpr std::uint64_t suite_seed = 1;

// Names the plans, the accuracy rules and the rules for verdicts: it goes up whenever one changes.
// The first suite went by its release's number, 0.1.0.
inline constexpr int suite_number = 4;

// The address of a case by its position in a plan, which is how a report lists results:
// "round/suite-4/17". It means nothing in another suite, nor in another domain.
std::string address_at(std::string_view op, std::int64_t index,
                       const std::string& suite = std::to_string(suite_number));

// An ordered list of distinct cases inside a domain, made on demand. Each profile is a prefix of
// the next, and the order is breadth first: a run that stops early has seen the most features that
// it could. A case's name is its address, "round/layouts/3fa9c1d2": its op, its section,
// and a hash of what the section asks of it.
//
// The cases past the standard profile's are the large ones, of gigabytes each.
class Plan {
 public:
  // Takes tens of milliseconds. `op` must outlive the plan.
  Plan(const OpSpec& op, const Domain& domain, Profile profile, std::uint64_t seed = suite_seed);

  std::int64_t size() const;
  std::int64_t size(Profile profile) const;  // of this plan's profile or a smaller one
  Case at(std::int64_t index) const;
  std::string_view section_of(std::int64_t index) const;
  // The index of the case whose address is the op's name, a slash and this.
  std::optional<std::int64_t> find(std::string_view address) const;

  // How many cases, at the start, try each feature alone.
  std::int64_t single_features() const;

  // How many pairs of features occur together in a case of the plan.
  std::int64_t feature_pairs() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

// An endless list of cases inside a domain. Successive ones are drawn around pairs of features that
// none before them was drawn around, until all have had their turn. Each is a pure function of the
// seed and its index, so any number of processes can share the list.
class Fuzzer {
 public:
  // `small` keeps to rank 3 and extents of 1 to 8. `op` must outlive the fuzzer.
  Fuzzer(const OpSpec& op, const Domain& domain, std::uint64_t seed, bool small = false);

  // Nothing if the domain is so narrow that no case was found for this index.
  std::optional<Case> at(std::int64_t index) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace opcert
