// What a run knows of a fault beyond the cases that met it. A plan cannot try every shape in every
// dtype, and a dtype is not to earn a level by the luck of which cases it was dealt.
#pragma once

#include <opcert/harness/certificate/grading.h>

namespace opcert {

// From the op's findings and known failures. Its ledger has a survey for verdicts.
std::vector<Objection> objections_to(const OpSpec& op, const RunOptions& options,
                                     const Report& report);

}  // namespace opcert
