// Checks that a report's counts, result and verdicts follow from a complete set of results for the
// suite's plans. Whether the backend gave those results is for a rerun to show.
#pragma once

#include <opcert/harness/stored/reader.h>

#include <string>
#include <vector>

namespace opcert {

struct Verification {
  std::vector<std::string> problems;  // any one rejects the report
  std::vector<std::string> notes;     // what could not be checked
  std::string
      needs;  // unless empty, why the report cannot be accepted here though nothing is wrong
};

// Throws Error if the report cannot be checked: it is of no plan.
Verification verify(const StoredReport& stored);

}  // namespace opcert
