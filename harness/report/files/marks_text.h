// A results's marks as report.json has them: "1200p3Vu" is 1,200 passes, 3 wrong values and one
// unsupported case. A shard lists only its own cases.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace opcert {

std::string format_marks(std::string_view marks, const PlanWork& work);

// The marks of a plan of `size` cases. Throws Error for what is no such text.
std::string parse_marks(std::string_view text, const PlanWork& work, std::int64_t size);

// "passed", "failed with wrong_value"; empty for a letter that is no mark.
std::string describe_mark(char letter);

// Adds a case with this mark.
void count_mark(Counts& counts, char letter);

// The same notation for how many cases have each mark: "3V120p". The second throws Error.
std::string format_mark_counts(const std::map<char, std::int64_t>& counts);
std::map<char, std::int64_t> parse_mark_counts(std::string_view text);

}  // namespace opcert
