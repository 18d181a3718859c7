// A failure of one case, and a finding: all the failures that one fault explains.
#pragma once

#include <opcert/harness/triage/call_history.h>
#include <opcert/harness/triage/triage.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace opcert {

// The cases of a finding that one diagnosis covers; or those that none does, with what they have in
// common. No scope that covers a whole finding may be as narrow as its fault.
struct FindingPart {
  Scope scope;
  std::string text;
  Case example;
  std::int64_t count = 0;
};

// The failures with one op, kind and diagnosis.
struct Finding {
  Case smallest;
  Outcome outcome;
  Diagnosis diagnosis;
  bool reproduced = true;
  std::int64_t count = 0;
  Scope scope;                   // the diagnosis's, widened until it covers all `count` cases
  std::string first_case;        // the address or name of the first of them
  std::int64_t first_index = 0;  // how many cases of the op came before that one
  std::vector<std::string> operand_names;  // of `smallest`
  std::string backend_output;              // what the backend printed while it ran `smallest`
  std::string file;                        // relative to the report, once written
  std::string script;  // likewise, of a Python backend: a script that shows the fault
  // The kinds that its cases failed with, which known failures match. They differ from the
  // outcome's where triage found the fault to be unstable.
  std::set<Kind> case_kinds;
  bool saved = false;  // an earlier run found it and it still fails, but no case of this run did
  std::vector<FindingPart> parts;  // not stored in reports
};

// Whether the number of threads is worth telling: for most kernels it makes no difference.
inline bool may_need_its_threads(const Finding& finding) {
  return finding.smallest.threads != usual_threads ||
         std::ranges::any_of(finding.diagnosis.scope.conditions,
                             [](const std::string& one) { return one.starts_with("threads"); });
}

// A diagnosis's conditions in order, less those that only say what is plain.
std::vector<std::string> marked_conditions(const Diagnosis& diagnosis);

namespace detail {

struct Failure {
  std::int64_t index = 0;
  Case test;
  Outcome outcome;
  Traits traits;
  std::vector<std::string> operand_names;
};

// A failure, with what only the parent knows of it.
struct ObservedFailure {
  Failure failure;
  int op = 0;
  std::shared_ptr<const CallHistory> history;  // of its process, up to the end of its batch
  std::int64_t from_end = 0;  // how many cases of the history did not come before it
  std::string output;
  bool large = false;
  std::set<std::string> shared_with;  // other backends that fail the case in the same way
};

}  // namespace detail
}  // namespace opcert
