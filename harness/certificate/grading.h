// From what became of an op's cases to its verdicts. A pure function of the ledger.
#pragma once

#include <opcert/harness/certificate/certificate.h>

namespace opcert {

// The verdict on each of `dtypes`. The ledger has a survey for verdicts, of a plan of `profile`.
//
// Every case that lies inside the verdicts has passed: one of a level up to theirs, all of whose
// extensions they have.
std::map<DType, Conformance> grade(const Ledger& ledger, DTypeSet dtypes, Profile profile,
                                   Accuracy accuracy);

}  // namespace opcert
