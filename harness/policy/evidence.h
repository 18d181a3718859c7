// Whether a run shows enough for a pass: that each op which it was asked for was really judged.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <string>

namespace opcert {

// What the run fails to show: "ceil: the backend does not have it". Empty if it shows enough.
std::string missing_evidence(const Report& report, const RunOptions& options);

// What a pass does not cover: "; 36 of 2,111 cases ran, 7 were unsupported". Empty if nothing.
std::string limits_of_a_pass(const Report& report, const RunOptions& options);

}  // namespace opcert
