#include <opcert/harness/certificate/fault_scopes.h>

#include <opcert/harness/certificate/plan_summary.h>
#include <opcert/specs/simplify/simplify.h>
#include <opcert/specs/strfmt.h>

#include <set>

namespace opcert {
namespace {

// A known failure is not diagnosed. One that shows in this many dtypes is taken not to depend on
// the dtype, as far as its entry does not say so.
constexpr int many_dtypes = 3;

// The smallest case is a failing call, and so is each copy of it that triage tried and saw fail.
void add_finding(const OpSpec& op, const PlanResults& results, const Finding& finding,
                 std::vector<FaultScope>& faults) {
  if (!finding.reproduced || finding.first_index >= std::ssize(results.plan_summary.cases)) return;
  const bool large = results.plan_summary.cases[finding.first_index].needs(Extension::large);
  const std::string text = strfmt("the smallest case of a finding fails ({}, from {})",
                                  name(finding.outcome.kind), finding.first_case);
  const auto add = [&](const Case& test) {
    // Which of several calls is at fault is for the plan's own cases to show.
    if (test.before.empty()) faults.push_back({classify(op, test, large), text});
  };
  add(finding.smallest);
  for (const DType dtype : finding.diagnosis.fails_in.list()) {
    const Edit edit = retype(op, main_dtype(finding.smallest), dtype);
    const Domain domain = results.domain.value_or(op.domain);
    if (const auto copy = simplified(op, domain, finding.smallest, edit, true)) add(*copy);
  }
}

// The dtypes that are named by every entry which could have matched a case of this dtype.
DTypeSet named_with(DType dtype, const std::string& op, const RunOptions& options,
                    const Report& report) {
  DTypeSet named = known_dtypes;
  for (std::size_t i = 0; i < std::min(options.known.size(), report.known_hits.size()); ++i) {
    const KnownFailure& known = options.known[i];
    if (known.op != op || report.known_hits[i] == 0) continue;
    if (known.scope.dtypes.contains(dtype)) named = named & known.scope.dtypes;
  }
  return named;
}

void add_known(const std::string& op, const RunOptions& options, const Report& report,
               std::vector<FaultScope>& faults) {
  struct Spread {
    DTypeSet met_in;
    std::set<std::pair<Level, std::uint8_t>> classes;
  };
  std::map<std::uint32_t, Spread> by_named_dtypes;
  const PlanResults& results = report.plan_results.at(op);
  for (std::size_t i = 0; i < std::min(results.marks.size(), results.plan_summary.cases.size());
       ++i) {
    const CaseClass& one = results.plan_summary.cases[i];
    if (results.marks[i] != mark::known || (one.dtypes | one.earlier_dtypes).size() > 1) continue;
    Spread& spread = by_named_dtypes[named_with(one.dtype, op, options, report).bits()];
    spread.met_in = spread.met_in | one.dtypes;
    spread.classes.emplace(one.level, one.extensions);
  }
  for (const auto& [named, spread] : by_named_dtypes) {
    if (spread.met_in.size() < many_dtypes) continue;
    for (const auto& [level, extensions] : spread.classes) {
      for (const DType dtype : DTypeSet::from_bits(named).list()) {
        faults.push_back({{dtype, level, extensions, {dtype}},
                          "known to fail in other dtypes, by an entry that covers this one"});
      }
    }
  }
}

}  // namespace

std::vector<FaultScope> fault_scopes(const OpSpec& op, const RunOptions& options,
                                     const Report& report) {
  std::vector<FaultScope> faults;
  for (const Finding& finding : report.findings) {
    if (finding.smallest.op == op.name) {
      add_finding(op, report.plan_results.at(op.name), finding, faults);
    }
  }
  add_known(op.name, options, report, faults);
  return faults;
}

}  // namespace opcert
