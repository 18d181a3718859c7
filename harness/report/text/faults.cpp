#include <opcert/harness/report/text/faults.h>

#include <opcert/harness/report/text/finding_text.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

bool has_the_words_of(const Finding& a, const Finding& b) {
  return without_only(a.diagnosis.text) == without_only(b.diagnosis.text);
}

bool look_alike(const Finding& a, const Finding& b) {
  if (!a.diagnosis.finished || !b.diagnosis.finished) return false;
  const bool same_op = a.smallest.op == b.smallest.op;
  const Kind kind = a.outcome.kind;
  if (same_op == (kind == b.outcome.kind)) return false;
  if (const std::vector<std::string> marked = marked_conditions(a.diagnosis); !marked.empty()) {
    return marked == marked_conditions(b.diagnosis) &&
           !(a.diagnosis.scope.dtypes & b.diagnosis.scope.dtypes).empty();
  }
  // Ops that are wrong on any call each have a formula of their own, and an error its own cause.
  const bool is_error = kind == Kind::crash || kind == Kind::refused_valid;
  return !same_op && has_the_words_of(a, b) && kind != Kind::wrong_value &&
         kind != Kind::inaccurate && kind != Kind::reference_mismatch &&
         (!is_error || a.outcome.message == b.outcome.message);
}

void add_once(std::vector<std::string>& names, std::string_view name) {
  if (std::ranges::count(names, name) == 0) names.emplace_back(name);
}

}  // namespace

std::vector<Fault> faults_of(const RunRecord& record) {
  const std::vector<Finding>& findings = record.report.findings;
  std::vector<Fault> faults;
  std::vector<bool> taken(findings.size());
  for (std::size_t first = 0; first < findings.size(); ++first) {
    if (taken[first]) continue;
    std::vector<std::size_t> members{first};
    for (std::size_t done = 0; done < members.size(); ++done) {
      const Finding& member = findings[members[done]];
      for (std::size_t i = first + 1; i < findings.size(); ++i) {
        if (taken[i] || record.policy.fails(findings[i]) != record.policy.fails(member)) continue;
        taken[i] = look_alike(member, findings[i]);
        if (taken[i]) members.push_back(i);
      }
    }
    std::ranges::sort(members);
    const std::size_t shown =
        *std::ranges::max_element(members, {}, [&](std::size_t i) { return findings[i].count; });
    std::erase(members, shown);
    faults.push_back({shown, std::move(members)});
  }
  return faults;
}

FaultSummary summary_of(const RunRecord& record, const Fault& fault) {
  std::vector<std::size_t> members = fault.others;
  members.insert(members.begin(), fault.shown);
  std::vector<std::string> ops;
  std::vector<std::string> kinds;
  std::int64_t count = 0;
  for (const std::size_t member : members) {
    const Finding& finding = record.report.findings[member];
    add_once(ops, finding.smallest.op);
    add_once(kinds, name(finding.outcome.kind));
    count += finding.count;
  }
  return {join(ops, ", "), join(kinds, ", "), count};
}

std::string also_line(const Finding& other, const Finding& shown) {
  const std::string heading = "also " + format_heading(other);
  return has_the_words_of(other, shown) ? heading
                                        : heading + "   " + printable(other.diagnosis.text);
}

std::string format_fault(const RunRecord& record, const Fault& fault, bool colour) {
  const Finding& shown = record.report.findings[fault.shown];
  std::string text = format_finding(shown, {.colour = colour,
                                            .tolerated = !record.policy.fails(shown),
                                            .replay = replay_command(record, shown)});
  if (!shown.script.empty()) {
    text += "  as a script: " + printable(shell_quote((record.out / shown.script).string())) + '\n';
  }
  for (const std::size_t position : fault.others) {
    const Finding& other = record.report.findings[position];
    text += "  " + also_line(other, shown);
    if (!other.file.empty())
      text += "   " + printable(shell_quote((record.out / other.file).string()));
    text += '\n';
  }
  return text;
}

}  // namespace opcert
