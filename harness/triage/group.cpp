#include <opcert/harness/triage/group.h>

#include <opcert/specs/fingerprint.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/value_classes.h>

#include <algorithm>

namespace opcert {

std::vector<std::string> marked_conditions(const Diagnosis& diagnosis) {
  std::vector<std::string> marked = diagnosis.scope.conditions;
  std::erase_if(marked, is_plain_condition);
  std::ranges::sort(marked);
  return marked;
}

}  // namespace opcert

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
    return !value_property(condition).empty() || is_plain_condition(condition);
  });
}

bool is_in_place(const Finding& finding) {
  return std::ranges::count(finding.diagnosis.scope.conditions, "call=inplace") > 0;
}

// What a diagnosis says of the way that a call takes through a kernel, and of the values on it.
struct Path {
  std::set<std::string> turns;
  std::set<std::string_view> values;
};

// The first input of a call in place is its `out`.
Path path_of(const Finding& finding, bool beside_a_call_in_place) {
  const std::string first = finding.operand_names.empty() ? "" : finding.operand_names[0] + ':';
  Path path;
  for (const std::string& condition : finding.diagnosis.scope.conditions) {
    const std::string_view last_word = std::string_view(condition).substr(condition.rfind(':') + 1);
    if (const std::string_view value = value_property(condition); !value.empty()) {
      path.values.insert(value);
    } else if (is_plain_condition(condition) ||
               std::ranges::count(dtype_table, last_word, &DTypeInfo::name) > 0 ||
               (beside_a_call_in_place && condition.starts_with("call="))) {
      continue;
    } else if (beside_a_call_in_place && is_in_place(finding) && condition.starts_with(first)) {
      path.turns.insert("out:" + condition.substr(first.size()));
    } else {
      path.turns.insert(condition);
    }
  }
  return path;
}

template <class Choose>
void narrow(Traits& common, const Traits& traits, Choose choose) {
  std::erase_if(common.measures,
                [&](const auto& one) { return !traits.measures.contains(one.first); });
  for (auto& [measure, value] : common.measures) value = choose(value, traits.measures.at(measure));
}

}  // namespace

void Hull::include(const Traits& traits) {
  if (empty()) least_ = most_ = traits;
  dtypes_ = dtypes_ | DTypeSet{traits.dtype};
  std::erase_if(least_.features, [&](const auto& one) { return !traits.features.contains(one); });
  most_.features.insert(traits.features.begin(), traits.features.end());
  narrow(least_, traits, std::ranges::min);
  narrow(most_, traits, std::ranges::max);
}

void Hull::include(const Hull& other) {
  if (other.empty()) return;
  include(other.least_);
  include(other.most_);
  dtypes_ = dtypes_ | other.dtypes_;
}

bool Hull::all_meet(const std::string& condition) const {
  return opcert::all_meet(least_, most_, condition);
}

bool Hull::lies_in(const Scope& scope) const {
  return (dtypes_ - scope.dtypes).empty() &&
         std::ranges::all_of(scope.conditions, [&](const auto& one) { return all_meet(one); });
}

Scope Hull::scope() const {
  Scope scope{dtypes_, {}};
  for (const std::string& feature : least_.features) {
    const std::string_view last_word = std::string_view(feature).substr(feature.rfind(':') + 1);
    const bool says_little = is_plain_condition(feature) || last_word == "given" ||
                             last_word == "absent" ||
                             feature.find(":values:") != std::string::npos ||
                             std::ranges::count(dtype_table, last_word, &DTypeInfo::name) > 0;
    if (!says_little) scope.conditions.push_back(feature);
  }
  if (least_.measures.contains("elements")) {
    scope.conditions.push_back(strfmt("elements>{}", least_.measures.at("elements") - 1));
    scope.conditions.push_back(strfmt("elements<{}", most_.measures.at("elements") + 1));
  }
  return scope;
}

void Group::note_case(std::int64_t index, const std::string& name) {
  if (finding_.count > 0 && index >= finding_.first_index) return;
  finding_.first_index = index;
  finding_.first_case = name;
}

void Group::add(const Failure& failure) {
  all_.include(failure.traits);
  finding_.scope.widen_to(failure.traits);
  if (finding_.diagnosis.scope.covers(failure.traits)) {
    ++covered_;
  } else {
    if (stray_part_.count++ == 0) stray_part_.example = failure.test;
    strays_.include(failure.traits);
    is_exclusive_ = false;
  }
  note_case(failure.index, failure.test.name);
  ++finding_.count;
  finding_.case_kinds.insert(failure.outcome.kind);
}

void Group::absorb(const Group& other) {
  const Finding& theirs = other.finding_;
  const bool is_twin = is_in_place(theirs) && !is_in_place(finding_) && is_on_the_path_of(other);
  is_exclusive_ = is_exclusive_ && (is_twin || other.lies_in(finding_.diagnosis.scope));
  std::erase_if(finding_.scope.conditions, [&](const auto& one) { return !other.all_meet(one); });
  finding_.scope.dtypes = finding_.scope.dtypes | other.all_.dtypes();
  all_.include(other.all_);
  if (theirs.diagnosis.finished && !other.lies_in(finding_.diagnosis.scope)) {
    absorbed_.push_back(
        {theirs.diagnosis.scope, theirs.diagnosis.text, theirs.smallest, other.covered_});
  }
  absorbed_.insert(absorbed_.end(), other.absorbed_.begin(), other.absorbed_.end());
  if (strays_.empty()) stray_part_.example = other.stray_part_.example;
  stray_part_.count += other.stray_part_.count;
  strays_.include(other.strays_);
  note_case(other.finding_.first_index, other.finding_.first_case);
  finding_.count += other.finding_.count;
  finding_.case_kinds.insert(other.finding_.case_kinds.begin(), other.finding_.case_kinds.end());
}

bool Group::all_meet(const std::string& condition) const {
  return std::ranges::count(finding_.scope.conditions, condition) > 0 || all_.all_meet(condition);
}

bool Group::lies_in(const Scope& scope) const {
  return (all_.dtypes() - scope.dtypes).empty() &&
         std::ranges::all_of(scope.conditions, [&](const auto& one) { return all_meet(one); });
}

// A wrong turn shows on other values in each dtype, and a wrong rule for values in each input.
bool Group::is_on_the_path_of(const Group& other) const {
  const bool one_in_place = is_in_place(finding_) != is_in_place(other.finding_);
  if (one_in_place && is_in_place(finding_)) return false;
  const Path mine = path_of(finding_, one_in_place);
  const Path theirs = path_of(other.finding_, one_in_place);
  return mine.turns == theirs.turns &&
         (!mine.turns.empty() || (!mine.values.empty() && mine.values == theirs.values));
}

Finding Group::finished() const {
  Finding finding = finding_;
  Diagnosis& diagnosis = finding.diagnosis;
  if (!is_exclusive_) diagnosis.text = without_only(diagnosis.text);
  finding.parts = {{diagnosis.scope, diagnosis.text, finding.smallest, covered_}};
  finding.parts.insert(finding.parts.end(), absorbed_.begin(), absorbed_.end());
  const auto covers_strays = [&](const FindingPart& part) { return strays_.lies_in(part.scope); };
  if (strays_.empty() || std::ranges::any_of(finding.parts, covers_strays)) return finding;
  finding.parts.push_back({strays_.scope(), "further cases of: " + diagnosis.text,
                           stray_part_.example, stray_part_.count});
  return finding;
}

bool Group::explains(const Group& other) const {
  const Kind kind = finding_.outcome.kind;
  const Kind other_kind = other.finding_.outcome.kind;
  const bool same_words =
      without_only(finding_.diagnosis.text) == without_only(other.finding_.diagnosis.text);
  if (kind == other_kind && same_words) return true;
  // Of two diagnoses of one smallest case, the shorter had a failure that refuted part of the
  // other.
  if (kind == other_kind && finding_.diagnosis.finished && !finding_.smallest.inputs.empty() &&
      fingerprint(finding_.smallest) == fingerprint(other.finding_.smallest)) {
    return finding_.diagnosis.scope.conditions.size() <=
           other.finding_.diagnosis.scope.conditions.size();
  }
  // An element that was read from the result's own poison looks as if it was never written.
  if (same_words && kind == Kind::wrong_value && other_kind == Kind::unwritten_output) return true;
  if (same_words && kind == Kind::unwritten_output && other_kind == Kind::wrong_value) return false;

  // A write outside `out` lands in an input where the two lie side by side.
  if (kind == Kind::stray_write && other_kind == Kind::input_modified &&
      other.all_meet("call=out") &&
      std::ranges::count(other.finding_.diagnosis.scope.conditions, "shared-storage") > 0) {
    return true;
  }

  // Never at the cost of a graver finding, which --fail-on might otherwise let pass.
  const bool may_stand_for_it =
      is_bad_element(kind) && is_bad_element(other_kind) && severity(kind) <= severity(other_kind);
  const bool hides_a_race =
      kind != other_kind && (kind == Kind::unstable || other_kind == Kind::unstable);
  if ((kind == other_kind || may_stand_for_it) && !hides_a_race && is_on_the_path_of(other)) {
    return kind == other_kind || kind == Kind::wrong_value || other_kind != Kind::wrong_value ||
           is_in_place(other.finding_);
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
  return may_stand_for_it && !scope.conditions.empty() && finding_.count > other.finding_.count;
}

}  // namespace opcert::detail
