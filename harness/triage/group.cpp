#include <opcert/harness/triage/group.h>

#include <algorithm>

namespace opcert::detail {
namespace {

// A misplaced element is judged as any of these by chance: it may be the other zero, lie near the
// right value, or equal the poison.
bool is_bad_element(Kind kind) {
  return kind == Kind::wrong_value || kind == Kind::unwritten_output || kind == Kind::unstable ||
         kind == Kind::inaccurate || kind == Kind::wrong_zero_sign;
}

bool needs_all_of(const Scope& scope, const Scope& wide) {
  return !wide.conditions.empty() && (scope.dtypes - wide.dtypes).empty() &&
         std::ranges::all_of(wide.conditions, [&](const std::string& condition) {
           return std::ranges::count(scope.conditions, condition) > 0;
         });
}

// Whether nearly any case of more than a few elements would meet the conditions.
bool needs_only_values(const Scope& scope) {
  return std::ranges::all_of(scope.conditions, [](const std::string& condition) {
    return condition.starts_with("values:") || condition.starts_with("magnitude");
  });
}

template <class Choose>
void narrow(Traits& common, const Traits& traits, Choose choose) {
  std::erase_if(common.features, [&](const auto& one) { return !traits.features.contains(one); });
  std::erase_if(common.measures,
                [&](const auto& one) { return !traits.measures.contains(one.first); });
  for (auto& [measure, value] : common.measures) value = choose(value, traits.measures.at(measure));
}

}  // namespace

void Group::include(const Traits& traits) {
  if (dtypes_.empty()) least_ = most_ = traits;
  dtypes_ = dtypes_ | DTypeSet{traits.dtype};
  narrow(least_, traits, std::ranges::min);
  narrow(most_, traits, std::ranges::max);
  finding_.scope.widen_to(traits);
}

void Group::note_case(std::int64_t index, const std::string& name) {
  if (finding_.count > 0 && index >= finding_.first_index) return;
  finding_.first_index = index;
  finding_.first_case = name;
}

void Group::add(const Failure& failure) {
  include(failure.traits);
  note_case(failure.index, failure.test.name);
  ++finding_.count;
  finding_.case_kinds.insert(failure.outcome.kind);
}

void Group::absorb(const Group& other) {
  include(other.least_);
  include(other.most_);
  dtypes_ = dtypes_ | other.dtypes_;
  finding_.scope.dtypes = finding_.scope.dtypes | other.dtypes_;
  note_case(other.finding_.first_index, other.finding_.first_case);
  finding_.count += other.finding_.count;
  finding_.case_kinds.insert(other.finding_.case_kinds.begin(), other.finding_.case_kinds.end());
}

bool Group::lies_in(const Scope& scope) const {
  return (dtypes_ - scope.dtypes).empty() && scope.covers(least_) && scope.covers(most_);
}

bool Group::explains(const Group& other) const {
  const Kind kind = finding_.outcome.kind;
  const Kind other_kind = other.finding_.outcome.kind;
  const bool same_words = finding_.diagnosis.text == other.finding_.diagnosis.text;
  if (kind == other_kind && same_words) return true;
  // An element that was read from the result's own poison looks as if it was never written.
  if (same_words && kind == Kind::wrong_value && other_kind == Kind::unwritten_output) return true;
  if (same_words && kind == Kind::unwritten_output && other_kind == Kind::wrong_value) return false;

  // A write outside `out` lands in an input where the two lie side by side.
  if (kind == Kind::stray_write && other_kind == Kind::input_modified &&
      other.least_.features.contains("call=out") &&
      std::ranges::count(other.finding_.diagnosis.scope.conditions, "shared-storage") > 0) {
    return true;
  }

  // A diagnosis that covers everything is no evidence that two findings have one cause.
  const Scope& scope = finding_.diagnosis.scope;
  if (scope == Scope{}) return false;
  // Shrinking may lead into a diagnosis from outside it: to the other sign of an argument, or to
  // another dtype, where a fault depends on a count of bytes.
  const bool shrinks_into_it = needs_all_of(other.finding_.diagnosis.scope, scope);
  if (!other.lies_in(scope) && !shrinks_into_it) return false;
  if (kind == other_kind) return true;
  // Whether an access far outside ends the process depends on what happens to be mapped there.
  if (other_kind == Kind::crash && (kind == Kind::stray_read || kind == Kind::stray_write)) {
    return !scope.conditions.empty();
  }
  const bool by_chance = kind == Kind::wrong_value && other_kind == Kind::unwritten_output;
  const bool rare = other.finding_.count * 100 <= finding_.count;
  if (by_chance && (rare || !scope.conditions.empty())) return true;
  // In the dtypes where a formula is wrong, it is bound to be nearly right at times.
  if (kind == Kind::wrong_value && other_kind == Kind::inaccurate) {
    return finding_.count > other.finding_.count;
  }
  // A lost -0 fails on most data, and would take in every other small fault of its op.
  if (severity(kind) == Severity::pedantic && needs_only_values(scope) && !shrinks_into_it) {
    return false;
  }
  // Never at the cost of a graver finding, which --fail-on might otherwise let pass.
  return is_bad_element(kind) && is_bad_element(other_kind) && !scope.conditions.empty() &&
         severity(kind) <= severity(other_kind) && finding_.count > other.finding_.count;
}

}  // namespace opcert::detail
