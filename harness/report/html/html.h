// The larger parts of report.html.
#pragma once

#include <opcert/harness/report/html/page.h>
#include <opcert/harness/report/text/run_record.h>

#include <string>

namespace opcert {

void add_matrix(Page& page, const RunRecord& record);
void add_findings(Page& page, const RunRecord& record);

// The ids that links lead to. An op goes by its position, since its name may be any text.
std::string finding_id(std::size_t position);
std::string coverage_id(const Report& report, const std::string& op);

}  // namespace opcert
