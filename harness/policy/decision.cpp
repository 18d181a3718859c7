#include <opcert/harness/policy/decision.h>

#include <opcert/harness/policy/evidence.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

// Whether the run tried all that the entry speaks of, so that no match means no failure.
bool was_covered(const KnownEntry& entry, const Report& report, const RunOptions& options) {
  const KnownFailure& failure = entry.failure;
  const auto* plan = std::get_if<PlanWork>(&options.work);
  if (plan == nullptr || plan->shards != 1 || plan->profile < entry.profile) return false;
  if (!plan->addresses.empty() || is_inherited(failure, options)) return false;
  // Other cases may well miss it, and only its own can show that it is gone.
  if (options.seed != suite_seed && failure.saved_case.empty()) return false;
  if (!report.complete || !(failure.scope.dtypes - options.dtypes).empty()) return false;
  if (options.dtypes != known_dtypes &&
      std::ranges::any_of(failure.scope.conditions, may_need_a_second_dtype)) {
    return false;
  }
  const bool needs_strict = std::ranges::count(failure.kinds, Kind::inaccurate) > 0;
  if (needs_strict && accuracy_of(options, failure.op) == Accuracy::fast) return false;

  const auto op = report.ops.find(failure.op);
  if (op == report.ops.end()) return false;
  Counts counts;
  for (const auto& [dtype, of_dtype] : op->second.dtypes) {
    if (failure.scope.dtypes.contains(dtype)) counts += of_dtype;
  }
  return counts.ran() > 0 && counts.not_run == 0;
}

std::vector<KnownFailure> stale_entries(const Report& report, const RunOptions& options,
                                        const Policy& policy) {
  std::vector<KnownFailure> stale;
  for (std::size_t i = 0; i < std::min(policy.known.size(), report.known_hits.size()); ++i) {
    const KnownEntry& entry = policy.known[i];
    const bool met = report.known_hits[i] > 0 || report.known_by_saved_case.contains(i);
    if (!met && !entry.failure.flaky && was_covered(entry, report, options)) {
      stale.push_back(entry.failure);
    }
  }
  return stale;
}

// An entry that takes in far more cases than it was written for is hiding another fault.
std::string first_outgrown(const Report& report, const RunOptions& options, const Policy& policy) {
  constexpr std::int64_t by_chance = 10;
  constexpr std::int64_t larger_profile = 10;
  const auto* plan = std::get_if<PlanWork>(&options.work);
  if (plan == nullptr) return "";
  for (std::size_t i = 0; i < std::min(policy.known.size(), report.known_hits.size()); ++i) {
    const KnownEntry& entry = policy.known[i];
    if (!entry.cases) continue;
    const bool larger = std::min(plan->profile, Profile::standard) > entry.profile;
    const std::int64_t expected = *entry.cases * (larger ? larger_profile : 1);
    const auto op = report.ops.find(entry.failure.op);
    const std::int64_t ran = op == report.ops.end() ? 0 : op->second.counts.ran();
    const std::int64_t most = expected + by_chance + std::min(expected, ran / 5);
    if (report.known_hits[i] <= most) continue;
    return strfmt("{}: this known failure of {} was written for {}, and now has {}",
                  entry.failure.place, entry.failure.op, counted(*entry.cases, "case"),
                  grouped(report.known_hits[i]));
  }
  return "";
}

}  // namespace

Decision decide(const Report& report, const RunOptions& options, const Policy& policy,
                bool interrupted) {
  const Counts counts = report.counts();
  std::int64_t failing = 0;
  std::int64_t explained = 0;
  bool graver_cases = false;
  for (const Finding& finding : report.findings) {
    for (const Kind kind : finding.case_kinds) {
      graver_cases = graver_cases || severity(kind) <= policy.fail_on;
    }
    failing += policy.fails(finding) ? 1 : 0;
    explained += finding.count;
  }
  std::vector<KnownFailure> stale;
  if (!interrupted) stale = stale_entries(report, options, policy);

  if (failing > 0) return {exit_failed, counted(failing, "finding"), stale};
  // A finding has the kind that its case showed in triage, which may be milder than in the run.
  if (graver_cases) return {exit_failed, "failures that are graver than their finding", stale};
  // Their severity is not known, so --fail-on cannot let them pass.
  if (counts.failed > explained) return {exit_failed, "failures that are in no finding", stale};
  if (std::string outgrown = first_outgrown(report, options, policy); !outgrown.empty()) {
    return {exit_failed, std::move(outgrown), stale};
  }
  if (interrupted) return {exit_not_done, "interrupted"};
  if (std::string missing = missing_evidence(report, options); !missing.empty()) {
    return {exit_not_done, std::move(missing)};
  }
  if (!stale.empty()) return {exit_failed, "a known failure no longer fails", stale};
  std::string reason = "no findings";
  if (!report.findings.empty()) {
    reason = strfmt("{} milder than --fail-on {}", counted(std::ssize(report.findings), "finding"),
                    name(policy.fail_on));
  }
  return {exit_passed, reason + limits_of_a_pass(report, options)};
}

}  // namespace opcert
