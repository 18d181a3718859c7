// From what became of an op's cases to its verdicts. A pure function.
#pragma once

#include <opcert/harness/certificate/certificate.h>

#include <span>

namespace opcert {

// A reason, other than a case of the plan that did not pass, not to claim such cases.
struct FaultScope {
  CaseClass cases;
  std::string text;
};

// The verdict on each of `dtypes`. The results has a summary for verdicts, of a plan of `profile`.
//
// Every case that lies inside the verdicts has passed: one of a level up to theirs, all of whose
// extensions they have.
std::map<DType, Verdict> grade(const PlanResults& results, std::span<const FaultScope> faults,
                               DTypeSet dtypes, Profile profile, Accuracy accuracy);

}  // namespace opcert
