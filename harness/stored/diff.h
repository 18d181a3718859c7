// What changed from one report to another. It needs no plan, so they may be of different releases.
#pragma once

#include <opcert/harness/report/text/run_record.h>

#include <string>
#include <vector>

namespace opcert {

struct Change {
  std::string label;  // "new", "fixed", "remaining", "verdict", "cases", ...
  std::string text;   // not yet printable
  bool regression = false;
};

// Findings, then verdicts, then cases, then notes on what could not be compared.
std::vector<Change> diff_reports(const RunRecord& before, const RunRecord& after);

}  // namespace opcert
