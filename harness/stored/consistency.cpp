#include <opcert/harness/stored/consistency.h>

#include <opcert/harness/certificate/eligibility.h>
#include <opcert/harness/report/files/marks_text.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <set>

namespace opcert {
namespace {

// Numbers of cases, by the set of bins that they may lie in. A bin is a bit: a kind, or a dtype.
using Tally = std::map<std::uint32_t, std::int64_t>;

// Whether the cases can fill each of the single `bins` exactly. By Hall's theorem they can, if the
// totals agree and no set of bins has less room than the cases that have nowhere else to go.
bool can_be_sorted(const Tally& cases, const Tally& bins) {
  std::uint32_t all = 0;
  for (const Tally* tally : {&cases, &bins}) {
    for (const auto& [set, count] : *tally) {
      if (count < 0) return false;
      if (count > 0) all |= set;
    }
  }
  const auto within = [](const Tally& tally, std::uint32_t some) {
    std::int64_t sum = 0;
    for (const auto& [set, count] : tally) sum += (set & ~some) == 0 ? count : 0;
    return sum;
  };
  for (std::uint32_t some = all; some != 0; some = (some - 1) & all) {
    if (within(cases, some) > within(bins, some)) return false;
  }
  return within(cases, 0) == 0 && within(cases, all) == within(bins, all);
}

// A failure in an earlier call is counted under that call's dtype.
DTypeSet dtypes_to_blame(const Case& test) {
  DTypeSet dtypes{main_dtype(test)};
  for (const Case& earlier : test.before) dtypes = dtypes | DTypeSet{main_dtype(earlier)};
  return dtypes;
}

void check_lists_of_ops(const RunRecord& record, Problems& problems) {
  const Report& report = record.report;
  std::set<std::string> ops(record.options.ops.begin(), record.options.ops.end());
  for (const auto& entry : report.ops) ops.insert(entry.first);
  for (const auto& entry : report.plan_results) ops.insert(entry.first);
  for (const Finding& finding : report.findings) ops.insert(finding.smallest.op);
  for (const std::string& op : ops) {
    if (!report.ops.contains(op) || !report.plan_results.contains(op)) {
      problems.push_back(op + ": its results are missing");
    } else if (!record.options.ops.empty() && std::ranges::count(record.options.ops, op) == 0) {
      problems.push_back(op + ": it has results, but --ops left it out");
    }
  }
  if (digest_of_plans(report.plan_results) != record.certificate.plan_digest) {
    problems.emplace_back("the plan's digest is not that of the ops in the report");
  }
}

// A finding may join cases of several kinds, and does not say how many it has of each.
void check_kinds(const Report& report, const std::string& op, Problems& problems) {
  const std::string& marks = report.plan_results.at(op).marks;
  const auto bit = [](Kind kind) { return 1U << static_cast<unsigned>(kind); };
  Tally in_results;
  for (const char letter : marks) {
    if (const std::optional<Kind> kind = mark::kind_of(letter)) ++in_results[bit(*kind)];
  }
  Tally in_findings;
  for (const Finding& finding : report.findings) {
    if (finding.smallest.op != op || finding.saved) continue;
    const char first =
        finding.first_index < std::ssize(marks) ? marks[finding.first_index] : mark::left_out;
    if (const auto kind = mark::kind_of(first); !kind || !finding.case_kinds.contains(*kind)) {
      problems.push_back(strfmt("{}: a finding of {} begins at case {}, whose result is \"{}\"", op,
                                name(finding.outcome.kind), finding.first_index,
                                describe_mark(first)));
    }
    std::uint32_t kinds = 0;
    for (const Kind kind : finding.case_kinds) {
      kinds |= bit(kind);
      ++in_findings[bit(kind)];
    }
    in_findings[kinds] += finding.count - std::ssize(finding.case_kinds);
  }
  if (!can_be_sorted(in_findings, in_results)) {
    problems.push_back(op + ": its findings do not have the kinds that its cases failed with");
  }
}

void check_scopes(const RunRecord& record, const std::string& op, Problems& problems) {
  DTypeSet of_findings;
  for (const Finding& finding : record.report.findings) {
    if (finding.smallest.op == op) of_findings = of_findings | finding.scope.dtypes;
  }
  DTypeSet of_entries;
  for (std::size_t i = 0; i < record.options.known.size(); ++i) {
    const KnownFailure& known = record.options.known[i];
    if (known.op == op && record.report.known_hits[i] > 0)
      of_entries = of_entries | known.scope.dtypes;
  }
  for (const auto& [dtype, counts] : record.report.ops.at(op).dtypes) {
    if (counts.failed > 0 && !of_findings.contains(dtype)) {
      problems.push_back(
          strfmt("{} {}: cases failed, but no finding covers the dtype", op, name(dtype)));
    }
    if (counts.known > 0 && !of_entries.contains(dtype)) {
      problems.push_back(
          strfmt("{} {}: cases are known to fail, but no entry covers the dtype", op, name(dtype)));
    }
  }
}

void check_plan_results(const RunRecord& record, const std::string& op, const PlanResults& results,
                        const OpReport& stated, Problems& problems) {
  const auto say = [&](const std::string& what) { problems.push_back(op + ": " + what); };
  Counts counts;
  for (const char letter : results.marks) count_mark(counts, letter);
  if (counts != stated.counts) {
    say(strfmt("its counts are {}, but its results are {}", describe(stated.counts),
               describe(counts)));
  }
  if (stated.judged > counts.ran() || stated.excused > counts.not_run) {
    say("it has more judged or excused cases than its results allow");
  }
  Counts by_dtype;
  for (const auto& entry : stated.dtypes) by_dtype += entry.second;
  if (by_dtype != counts) say("its counts per dtype do not add up to its results");

  std::int64_t in_findings = 0;
  for (const Finding& finding : record.report.findings) {
    if (finding.smallest.op == op) in_findings += finding.count;
  }
  if (in_findings != counts.failed) {
    say(strfmt("{} failed, but its findings have {}", counted(counts.failed, "case"),
               grouped(in_findings)));
  }
  std::int64_t hits = 0;
  for (std::size_t i = 0; i < record.options.known.size(); ++i) {
    if (record.options.known[i].op == op) hits += record.report.known_hits[i];
  }
  if (hits < counts.known || (hits > 0 && counts.known == 0)) {
    say(strfmt("{} known to fail, but its known failures have {}", counted(counts.known, "case"),
               grouped(hits)));
  }
  if (stated.domain != (results.domain ? to_string(*results.domain) : "none")) {
    say("its domain in words is not the domain of its plan");
  }
  const bool fell_back = stated.has(NoteKind::fallback);
  const bool has_fallbacks = results.marks.find(mark::fallback) != std::string::npos;
  if (fell_back != has_fallbacks && (has_fallbacks || counts.passed == counts.total())) {
    say("its notes and its results disagree on whether it fell back");
  }
}

void check_classes(const RunRecord& record, Problems& problems) {
  for (const auto& [op, classes] : record.certificate.classes) {
    std::map<char, std::int64_t> unsorted;
    if (const auto results = record.report.plan_results.find(op);
        results != record.report.plan_results.end()) {
      for (const char letter : results->second.marks) ++unsorted[letter];
    }
    for (const ClassResults& one : classes) {
      for (const auto& [letter, count] : one.marks) unsorted[letter] -= count;
    }
    if (std::ranges::any_of(unsorted, [](const auto& entry) { return entry.second != 0; })) {
      problems.push_back(op + ": its classes do not add up to its results");
    }
  }
}

// Only the backend can tell whether its host memory comes with streams, and only its GPU whether
// it has guard pages.
void check_checks_not_made(const RunRecord& record, Problems& problems) {
  const Report& report = record.report;
  const opcert_memory_kind memory = report.backend.memory;
  std::set<std::string> stated(report.checks_not_made.begin(), report.checks_not_made.end());
  const auto expect = [&](std::string_view check, bool must, bool may) {
    const bool listed = stated.erase(std::string(check)) > 0;
    if (listed ? may : !must) return;
    problems.push_back(strfmt("checks_not_made {} {}, but this run {} that check",
                              listed ? "has" : "lacks", check, listed ? "makes" : "cannot make"));
  };
  expect(name(Kind::stray_read), memory == OPCERT_MEMORY_OWN, memory != OPCERT_MEMORY_HOST);
  expect(name(Kind::wrong_stream), memory == OPCERT_MEMORY_OWN, memory != OPCERT_MEMORY_CUDA);
  const bool origin_unknown =
      runs_the_suite(record.options) && std::ranges::any_of(report.ops, [](const auto& op) {
        return op.second.has(NoteKind::unknown_origin);
      });
  expect("fallback", origin_unknown, origin_unknown);
  for (const std::string& other : stated) {
    problems.push_back(strfmt("checks_not_made has {}, which is no check", other));
  }
}

}  // namespace

Problems check_against_itself(const RunRecord& record) {
  Problems problems;
  check_lists_of_ops(record, problems);
  check_checks_not_made(record, problems);
  check_classes(record, problems);
  for (const auto& [op, results] : record.report.plan_results) {
    const auto stated = record.report.ops.find(op);
    if (stated == record.report.ops.end()) continue;
    check_plan_results(record, op, results, stated->second, problems);
    check_kinds(record.report, op, problems);
    check_scopes(record, op, problems);
  }
  return problems;
}

Problems check_against_plan(const RunRecord& record, const Replanned& made) {
  const std::string& op = made.op.name;
  const PlanResults& results = record.report.plan_results.at(op);
  if (std::ssize(results.marks) != made.plan.size()) {
    return {strfmt("{}: the plan has {}, and the report {}", op, counted(made.plan.size(), "case"),
                   grouped(std::ssize(results.marks)))};
  }
  if (results.plan_summary.digest != made.plan_summary.digest) {
    return {op + ": the plan's digest is not the one that its seed, profile and domain give"};
  }
  Problems problems;
  const auto& work = std::get<PlanWork>(record.options.work);
  std::map<DType, Counts> dtypes;
  Tally failed;
  Tally known;
  for (std::int64_t index = work.shard; index < made.plan.size(); index += work.shards) {
    const char letter = results.marks[index];
    count_mark(dtypes[made.plan_summary.cases[index].dtype], letter);
    if (letter == mark::known || mark::kind_of(letter)) {
      ++(letter == mark::known ? known : failed)[dtypes_to_blame(made.plan.at(index)).bits()];
    }
    if (problems.empty() && made.is_selected(index) == (letter == mark::left_out)) {
      problems.push_back(strfmt("{} is {}, which the run's options do not explain",
                                address_at(op, index), describe_mark(letter)));
    }
  }
  const auto stated = record.report.ops.find(op);
  if (stated == record.report.ops.end()) return problems;
  std::map<DType, Counts> stated_dtypes = stated->second.dtypes;
  Tally stated_failed;
  Tally stated_known;
  for (const DType dtype : known_dtypes.list()) {
    stated_failed[DTypeSet{dtype}.bits()] = stated_dtypes[dtype].failed;
    stated_known[DTypeSet{dtype}.bits()] = stated_dtypes[dtype].known;
    const auto rest = [](const Counts& counts) {
      return std::tuple(counts.passed, counts.unsupported, counts.not_run);
    };
    if (rest(dtypes[dtype]) == rest(stated_dtypes[dtype])) continue;
    problems.push_back(strfmt("{} {}: its counts are {}, but its results are {}", op, name(dtype),
                              describe(stated_dtypes[dtype]), describe(dtypes[dtype])));
  }
  if (!can_be_sorted(failed, stated_failed) || !can_be_sorted(known, stated_known)) {
    problems.push_back(op + ": its failures are counted under other dtypes than their cases have");
  }
  if (stated->second.feature_pairs != made.plan.feature_pairs()) {
    problems.push_back(strfmt("{}: the plan has {}, and the report {}", op,
                              counted(made.plan.feature_pairs(), "feature pair"),
                              grouped(stated->second.feature_pairs)));
  }
  return problems;
}

}  // namespace opcert
