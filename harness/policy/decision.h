// Whether a run has passed: the one rule for every command, the GoogleTest macros and opcert.check.
// A pure function of the report and the policy.
#pragma once

#include <opcert/harness/policy/known_file.h>
#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <string>
#include <vector>

namespace opcert {

inline constexpr int exit_passed = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_not_done = 2;

struct Policy {
  Severity fail_on = Severity::pedantic;
  std::vector<KnownEntry> known;  // in the order of RunOptions::known

  bool fails(const Finding& finding) const { return severity(finding.outcome.kind) <= fail_on; }
};

struct Decision {
  int status = exit_passed;
  std::string reason;               // "2 findings"
  std::vector<KnownFailure> stale;  // entries that this run should have met, and did not
};

Decision decide(const Report& report, const RunOptions& options, const Policy& policy,
                bool interrupted);

}  // namespace opcert
