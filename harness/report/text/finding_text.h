// A finding as text for a person: the call, what went wrong, and how to see it again.
#pragma once

#include <opcert/harness/records/report.h>

#include <string>

namespace opcert {

struct FindingStyle {
  bool colour = false;
  bool tolerated = false;  // it does not fail the run: WARN in place of FAIL
  bool region = true;      // show the elements around the first wrong one of a large result
  std::string replay;      // a command, for the last line
};

// Lines that end in newlines. Whatever the backend or a case file supplied is made printable.
std::string format_finding(const Finding& finding, const FindingStyle& style = {});

// "round  wrong_value  (31 cases)"
std::string format_heading(const Finding& finding);

// The finding without the heading and the replay command.
std::string format_finding_details(const Finding& finding, const FindingStyle& style = {});

}  // namespace opcert
