// The end of a run on the terminal.
#include <opcert/harness/report/text/faults.h>
#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/report/text/verdict_text.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

constexpr std::size_t most_reasons_shown = 3;

std::string counts_table(const Report& report) {
  if (report.ops.empty()) return "";
  std::vector<std::vector<std::string>> rows{
      {"op", "passed", "failed", "known", "unsupported", "not run", ""}};
  for (const auto& [op, result] : report.ops) {
    const Counts& counts = result.counts;
    const bool narrowed = !result.domain.empty() && result.domain != "any";
    std::vector<std::string> remarks;
    if (!origin_of(result).empty()) remarks.push_back(strfmt("ran: {}", origin_of(result)));
    if (narrowed) remarks.push_back("domain: " + printable(result.domain));
    rows.push_back({printable(op), grouped(counts.passed), grouped(counts.failed),
                    grouped(counts.known), grouped(counts.unsupported), grouped(counts.not_run),
                    join(remarks, "  ")});
  }
  return format_table(rows, "lrrrrrl") + '\n';
}

// Why cases of an op were unsupported or not run, the commonest reasons first.
std::string reasons_text(const std::string& op, const OpReport& result) {
  std::vector<std::pair<std::int64_t, std::string>> reasons;
  reasons.reserve(result.skipped.size());
  for (const auto& [reason, count] : result.skipped) reasons.emplace_back(-count, reason);
  std::ranges::sort(reasons);
  std::string text;
  std::int64_t rest = 0;
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    const auto& [negated_count, reason] = reasons[i];
    if (i >= most_reasons_shown) {
      rest -= negated_count;
      continue;
    }
    text += strfmt("{}: {} skipped: {}\n", printable(op), counted(-negated_count, "case"),
                   printable(reason));
  }
  if (rest > 0) {
    text += strfmt("{}: {} skipped for other reasons\n", printable(op), counted(rest, "case"));
  }
  return text;
}

}  // namespace

std::string format_summary(const RunRecord& record, bool colour) {
  const Report& report = record.report;
  std::string text = "\n";
  for (const Fault& fault : faults_of(record)) text += format_fault(record, fault, colour) + '\n';
  for (const KnownFailure& entry : record.decision.stale) {
    text += strfmt("{} {}: this known failure of {} no longer fails; remove it ({})\n\n",
                   painted("STALE", Colour::red, colour), printable(entry.place),
                   printable(entry.op), printable(entry.reason));
  }

  if (record.command.empty()) text += counts_table(report);  // the others have their own
  for (const auto& [op, result] : report.ops) text += reasons_text(op, result);
  text += format_verdicts(record.certificate);
  if (!report.checks_not_made.empty()) {
    text += "not checked on this backend: " + printable(join(report.checks_not_made, ", ")) + '\n';
  }
  if (!report.complete) {
    text += painted("incomplete: ", Colour::yellow, colour) + printable(report.incomplete_reason);
    text += '\n';
  }
  text += strfmt("{} in {:.1f} s\n", describe(report.counts()), report.seconds);
  const bool passed = record.decision.status == exit_passed;
  return text + painted(describe(record.decision), passed ? Colour::green : Colour::red, colour) +
         '\n';
}

}  // namespace opcert
