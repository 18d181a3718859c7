#include <opcert/harness/policy/decision.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

// Whether the run tried all that the entry speaks of, so that no match means no failure.
bool was_covered(const KnownEntry& entry, const Report& report, const RunOptions& options) {
  const KnownFailure& failure = entry.failure;
  const auto* plan = std::get_if<PlanWork>(&options.work);
  if (plan == nullptr || plan->shards != 1 || plan->profile < entry.profile) return false;
  if (!plan->addresses.empty()) return false;
  if (!report.complete || !(failure.scope.dtypes - options.dtypes).empty()) return false;
  if (options.dtypes != all_dtypes &&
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
    if (report.known_hits[i] == 0 && !entry.failure.flaky && was_covered(entry, report, options)) {
      stale.push_back(entry.failure);
    }
  }
  return stale;
}

std::string findings_text(std::int64_t count) {
  return strfmt("{} finding{}", count, count == 1 ? "" : "s");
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

  if (failing > 0) return {exit_failed, findings_text(failing), stale};
  // A finding has the kind that its case showed in triage, which may be milder than in the run.
  if (graver_cases) return {exit_failed, "failures that are graver than their finding", stale};
  // Their severity is not known, so --fail-on cannot let them pass.
  if (counts.failed > explained) return {exit_failed, "failures that are in no finding", stale};
  if (interrupted) return {exit_not_done, "interrupted"};
  if (counts.ran() == 0) return {exit_not_done, "no case ran"};
  // Hangs that a broad entry accepts must not stand in for the cases that they kept from running.
  if (!report.complete && !options.seconds) return {exit_not_done, report.incomplete_reason};
  if (!stale.empty()) return {exit_failed, "a known failure no longer fails", stale};
  std::string reason = "no findings";
  if (!report.findings.empty()) {
    reason = strfmt("{} milder than --fail-on {}", findings_text(std::ssize(report.findings)),
                    name(policy.fail_on));
  }
  return {exit_passed, report.complete ? reason : reason + ", in an incomplete run"};
}

}  // namespace opcert
