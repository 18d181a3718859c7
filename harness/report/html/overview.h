// The facts at the top of report.html and summary.md, in words.
#pragma once

#include <opcert/harness/report/text/run_record.h>

#include <string>
#include <utility>
#include <vector>

namespace opcert {

using Facts = std::vector<std::pair<std::string, std::string>>;

// What ran and what came of it; and what a reader needs only to check the claim. None is empty.
Facts main_facts(const RunRecord& record);
Facts identity_facts(const RunRecord& record);

// What the words in these verdicts mean, for a reader who does not know opcert.
Facts meanings_of(const Verdicts& verdicts);

// Of a row of verdict_rows: "strided (fast), without empty, errors"
std::string describe_claim(const VerdictRow& row);

}  // namespace opcert
