// Findings that look like one fault, in several ops or of several kinds. They are shown once.
#pragma once

#include <opcert/harness/report/text/run_record.h>

#include <string>
#include <vector>

namespace opcert {

// As positions in the report's findings.
struct Fault {
  std::size_t shown = 0;  // the one with most cases
  std::vector<std::size_t> others;
};

// Worst first.
std::vector<Fault> faults_of(const RunRecord& record);

// "abs, ceil, floor"; "stray_read, wrong_value"; and the cases of them all.
struct FaultSummary {
  std::string ops;
  std::string kinds;
  std::int64_t count = 0;
};
FaultSummary summary_of(const RunRecord& record, const Fault& fault);

// "also abs  wrong_value  (31 cases)", with its diagnosis if that has other words.
std::string also_line(const Finding& other, const Finding& shown);

// The shown finding in full, and a line for each other one.
std::string format_fault(const RunRecord& record, const Fault& fault, bool colour);

}  // namespace opcert
