// Makes the plans of a stored report again, from its domains and options alone: no backend is
// needed.
#pragma once

#include <opcert/harness/report/text/run_record.h>

#include <functional>

namespace opcert {

struct Replanned {
  const OpSpec& op;
  const Plan& plan;
  PlanSummary plan_summary;  // for verdicts, if the record's run has them
  // Whether the run had its large cases: without --ops, only a family's first op does.
  bool with_large = false;

  bool is_selected(std::int64_t index) const {
    return with_large || index < plan.size(Profile::standard);
  }
};

// Whether this opcert has the suite that the report was made with; what to say if not; and the same
// as an Error.
bool has_same_suite(const RunRecord& record);
std::string other_suite_text(const RunRecord& record);
void require_same_suite(const RunRecord& record);

// Calls `visit` for each op of the suite that the record has results of, on several threads at
// once. A backend's own ops cannot be planned without it. The record is of `opcert run`, without
// probes. Throws Error for a domain that makes no sense, and what `visit` throws.
void replan(const RunRecord& record, const std::function<void(Replanned)>& visit);

}  // namespace opcert
