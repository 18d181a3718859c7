// Looks through a plan without running it: its digest, and the level and extensions of each case.
#pragma once

#include <opcert/harness/records/plan_results.h>
#include <opcert/specs/plan/plan.h>

namespace opcert {

// `large` says that the case is one of those that only the full profile has.
CaseClass classify(const OpSpec& op, const Case& test, bool large);

// The digest and each case's dtype.
PlanSummary summarise_plan(const Plan& plan);

// All that verdicts need. `plan` is the op's plan in `domain`, of `profile` and the suite's seed.
PlanSummary summarise_for_verdicts(const OpSpec& op, const Domain& domain, Profile profile,
                                   const Plan& plan);

}  // namespace opcert
