// summary.md: a run in brief, for a pull request or the page of a CI job.
#pragma once

#include <opcert/harness/report/text/run_record.h>

#include <string>
#include <string_view>

namespace opcert {

// Its first line, which tells it from a user's file of that name.
inline constexpr std::string_view markdown_start = "<!-- opcert summary -->\n";

std::string format_markdown(const RunRecord& record);

}  // namespace opcert
