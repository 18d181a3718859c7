#include <opcert/harness/python/check.h>

#include <opcert/harness/policy/decision.h>
#include <opcert/harness/python/hosted.h>
#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/report/text/progress_bar.h>
#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/run/runner.h>
#include <opcert/specs/files/json_tree.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert::python {
namespace {

// Of those that fail the check, one that is not pedantic and one that was shrunk, if there is any.
const Finding* finding_to_raise(const Report& report, const Policy& policy) {
  const auto rank = [](const Finding& finding) {
    return std::pair(severity(finding.outcome.kind) == Severity::pedantic,
                     !finding.diagnosis.finished);
  };
  const Finding* chosen = nullptr;
  for (const Finding& finding : report.findings) {
    const auto is_grave = [&](Kind kind) { return severity(kind) <= policy.fail_on; };
    if (!policy.fails(finding) && std::ranges::none_of(finding.case_kinds, is_grave)) continue;
    if (chosen == nullptr || rank(finding) < rank(*chosen)) chosen = &finding;
  }
  return chosen;
}

std::string finding_json(Finding finding) {
  finding.count = 0;  // it would only say how soon the run stopped
  return strfmt(R"({{"kind":"{}","diagnosis":{},"text":{},"case":{}}})", name(finding.outcome.kind),
                json_string(finding.diagnosis.text), json_string(format_finding(finding)),
                json_string(finding.first_case));
}

Report run_isolated(RunOptions options, const opcert_py_request& request) {
  std::atomic<bool> stop = false;
  options.backend = "opcert.check";
  options.jobs = 1;
  options.stop = &stop;
  options.on_progress = [&, show = options.on_progress](const Progress& progress) {
    stop = stop || request.is_interrupted() != 0;
    show(progress);
  };
  options.start_worker = [&](const std::map<int, int>& descriptors) {
    std::vector<std::int32_t> pairs;
    for (const auto& [theirs, ours] : descriptors) pairs.insert(pairs.end(), {theirs, ours});
    return request.start_worker(pairs.data(), static_cast<std::int32_t>(descriptors.size()));
  };
  return run(options);
}

}  // namespace

std::string check(const opcert_py_backend* backend, const opcert_py_request& request) {
  Policy policy{parse_severity(request.fail_on)};
  if (request.known != nullptr) policy.known = read_known_file(request.known);
  std::erase_if(policy.known,
                [&](const KnownEntry& entry) { return entry.failure.op != request.op; });

  RunOptions options{.work = PlanWork{parse_profile(request.profile)},
                     .ops = {request.op},
                     .accuracy = request.fast != 0 ? Accuracy::fast : Accuracy::strict,
                     .seed = request.seed,
                     .first_fault = policy.fail_on};
  if (request.seconds > 0) options.seconds = request.seconds;
  for (const KnownEntry& entry : policy.known) options.known.push_back(entry.failure);
  // A check has only one call form, so it need not meet a failure that is still there.
  for (KnownEntry& entry : policy.known) entry.failure.flaky = true;

  ProgressBar bar(options.seconds);
  options.on_progress = [&](const Progress& progress) { bar.show(progress); };
  const Report report = request.start_worker != nullptr
                            ? run_isolated(options, request)
                            : run_in_process(options, hosted(backend, Catalogue::builtin()));
  if (const Finding* finding = finding_to_raise(report, policy)) return finding_json(*finding);
  const Decision decision = decide(report, options, policy, false);
  if (decision.status != exit_passed) throw Error(decision.reason);
  const OpReport& op = report.ops.at(request.op);
  return strfmt(R"({{"passed":{},"unsupported":{},"known":{},"ran":"{}"}})", op.counts.passed,
                op.counts.unsupported, op.counts.known, origin_of(op));
}

}  // namespace opcert::python
