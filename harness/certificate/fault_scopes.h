// What a run knows of a fault beyond the cases that met it. A plan cannot try every shape in every
// dtype, and a dtype is not to earn a level by the luck of which cases it was dealt.
#pragma once

#include <opcert/harness/certificate/grading.h>

namespace opcert {

// From the op's findings and known failures. Its results has a summary for verdicts.
std::vector<FaultScope> fault_scopes(const OpSpec& op, const RunOptions& options,
                                     const Report& report);

}  // namespace opcert
