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

// "Certified: 14 of 17 pairs of op and dtype"; empty if none has a level.
std::string certified_text(const Verdicts& verdicts);

// The table of verdict_rows.
inline const std::vector<std::string> claim_headings{"Ops", "Their dtypes among", "Level",
                                                     "Without"};
std::vector<std::string> claim_cells(const VerdictRow& row);

}  // namespace opcert
