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

// The plan's summary is one for verdicts. Classes that differ only in their dtypes, and all of
// whose cases passed, are joined.
std::vector<ClassResults> sort_into_classes(const PlanResults& results,
                                            std::span<const FaultScope> faults);

// The verdict on each of `dtypes`, from the classes of a plan of `profile`.
//
// Every case that lies inside the verdicts has passed: one of a level up to theirs, all of whose
// extensions they have.
std::map<DType, Verdict> grade(std::span<const ClassResults> classes, DTypeSet dtypes,
                               Profile profile, Accuracy accuracy);

}  // namespace opcert
