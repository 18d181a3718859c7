// From what became of an op's cases to its verdicts. A pure function.
#pragma once

#include <opcert/harness/certificate/certificate.h>

#include <span>

namespace opcert {

// A reason, other than a case of the plan that did not pass, not to claim such cases.
struct Objection {
  CaseClass cases;
  std::string text;
};

// The verdict on each of `dtypes`. The ledger has a survey for verdicts, of a plan of `profile`.
//
// Every case that lies inside the verdicts has passed: one of a level up to theirs, all of whose
// extensions they have.
std::map<DType, Conformance> grade(const Ledger& ledger, std::span<const Objection> objections,
                                   DTypeSet dtypes, Profile profile, Accuracy accuracy);

}  // namespace opcert
