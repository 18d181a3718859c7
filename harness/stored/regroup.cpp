#include <opcert/harness/stored/regroup.h>

#include <opcert/harness/triage/grouping.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

// One run triages the earliest failure that no diagnosis covers. Mostly its shard did so too; if
// not, the shard had a diagnosis that covered it.
Finding triage_in_shard(const detail::Failure& failure, const Report& shard) {
  const auto distance = [&](const Finding& one) {
    if (one.first_index == failure.index) return 0;
    if (one.diagnosis.scope.covers(failure.traits)) return 1;
    return one.scope.covers(failure.traits) ? 2 : 3;
  };
  const Finding* best = nullptr;
  for (const Finding& one : shard.triages) {
    if (one.smallest.op != failure.test.op || !one.case_kinds.contains(failure.outcome.kind))
      continue;
    if (best == nullptr || distance(one) < distance(*best)) best = &one;
  }
  if (best == nullptr) {
    throw Error(strfmt("{} failed, but its shard has no finding for it", failure.test.name));
  }
  Finding triage = *best;
  triage.count = 0;
  return triage;
}

}  // namespace

std::vector<Finding> regroup(const Replanned& made, const PlanResults& results,
                             std::span<const Report* const> shards) {
  detail::Grouping grouping;
  for (std::int64_t index = 0; index < made.plan.size(); ++index) {
    const std::optional<Kind> kind = mark::kind_of(results.marks[index]);
    if (!kind) continue;
    detail::Failure failure{
        .index = index, .test = made.plan.at(index), .outcome = Outcome::failure(*kind, "")};
    const auto call = results.earlier_calls.find(index);
    if (call != results.earlier_calls.end() && call->second < std::ssize(failure.test.before)) {
      failure.test = up_to(failure.test, call->second);
    }
    failure.traits = traits_of(made.op, failure.test);
    grouping.add({.failure = std::move(failure)});
    if (const auto next =
            grouping.take([](const detail::ObservedFailure& /*any*/) { return true; })) {
      grouping.conclude(*next, triage_in_shard(next->failure, *shards[index % shards.size()]));
    }
  }
  return std::move(grouping).findings();
}

std::vector<Finding> join_findings(const std::string& op, std::span<const Report* const> shards) {
  std::vector<const Finding*> all;
  for (const Report* shard : shards) {
    if (shard == nullptr) continue;
    for (const Finding& finding : shard->findings) {
      if (finding.smallest.op == op && !finding.saved) all.push_back(&finding);
    }
  }
  std::ranges::sort(all, {}, &Finding::first_index);
  std::vector<Finding> joined;
  for (const Finding* finding : all) {
    const auto home = std::ranges::find_if(joined, [&](const Finding& one) {
      return one.outcome.kind == finding->outcome.kind &&
             without_only(one.diagnosis.text) == without_only(finding->diagnosis.text);
    });
    if (home == joined.end()) {
      joined.push_back(*finding);
      continue;
    }
    home->count += finding->count;
    home->case_kinds.insert(finding->case_kinds.begin(), finding->case_kinds.end());
    home->scope.dtypes = home->scope.dtypes | finding->scope.dtypes;
    std::erase_if(home->scope.conditions, [&](const std::string& condition) {
      return std::ranges::count(finding->scope.conditions, condition) == 0;
    });
  }
  return joined;
}

}  // namespace opcert
