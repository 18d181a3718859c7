#include <opcert/harness/stored/merge.h>

#include <opcert/harness/stored/consistency.h>
#include <opcert/harness/stored/regroup.h>
#include <opcert/harness/stored/run_facts.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <mutex>
#include <set>

namespace opcert {
namespace {

using Shards = std::vector<const Report*>;  // by number, with null for a missing one

const PlanWork& work_of(const StoredReport& report) {
  const auto* plan = std::get_if<PlanWork>(&report.record.options.work);
  if (plan == nullptr || !plan->addresses.empty()) {
    throw Error(strfmt("{} is no shard of opcert run", report.file.string()));
  }
  if (!report.record.certificate.missing_shards.empty()) {
    throw Error(
        strfmt("{} is merged already; merge the shards' own reports", report.file.string()));
  }
  return *plan;
}

std::vector<std::pair<std::string, std::string>> facts_of(const StoredReport& report) {
  const RunRecord& record = report.record;
  std::vector<std::pair<std::string, std::string>> facts{
      {"number of shards", std::to_string(work_of(report).shards)},
      {"suite version", record.certificate.suite_version}};
  for (const auto& fact : run_facts(record.options, record.report.backend))
    facts.emplace_back(fact);
  std::vector<std::string> known;
  for (const KnownFailure& one : record.options.known) {
    std::string text =
        strfmt("{} {:x} {}", one.op, one.scope.dtypes.bits(), join(one.scope.conditions, " "));
    for (const Kind kind : one.kinds) text += strfmt(" {}", name(kind));
    if (!one.backend.empty()) text += " of " + one.backend;
    known.push_back(one.skip ? text + " skipped" : text);
  }
  std::vector<std::string> domains;
  for (const auto& [op, result] : record.report.ops) domains.push_back(op + ": " + result.domain);
  facts.emplace_back("--fail-on", name(record.policy.fail_on));
  facts.emplace_back("list of known failures", join(known, "; "));
  facts.emplace_back("list of ops and domains", join(domains, "; "));
  return facts;
}

Shards sort_shards(std::span<const StoredReport> reports) {
  constexpr std::size_t longest_shown = 100;
  const StoredReport& first = reports.front();
  const auto agreed = facts_of(first);
  std::vector<const StoredReport*> by_number(work_of(first).shards);
  Shards shards(by_number.size());
  for (const StoredReport& report : reports) {
    const auto facts = facts_of(report);
    if (const auto [ours, theirs] = std::ranges::mismatch(agreed, facts); ours != agreed.end()) {
      const bool shown = std::max(ours->second.size(), theirs->second.size()) <= longest_shown;
      throw Error(strfmt("{} and {} are not of one run: they differ in their {}{}",
                         first.file.string(), report.file.string(), ours->first,
                         shown ? strfmt(R"(, "{}" and "{}")", ours->second, theirs->second) : ""));
    }
    const int number = work_of(report).shard;
    if (const StoredReport* other = std::exchange(by_number[number], &report)) {
      throw Error(strfmt("{} and {} overlap: both are shard {} of {}", other->file.string(),
                         report.file.string(), number, shards.size()));
    }
    shards[number] = &report.record.report;
  }
  return shards;
}

void refuse(const StoredReport& shard, const Problems& problems) {
  if (problems.empty()) return;
  throw Error(strfmt("{} contradicts itself: {}", shard.file.string(), problems.front()));
}

void check_shard(const StoredReport& shard) {
  const Report& report = shard.record.report;
  // It was stopped before its backend had loaded.
  if (!report.complete && report.ops.empty() && report.plan_results.empty()) return;
  refuse(shard, check_against_itself(shard.record));
  for (const auto& [op, results] : report.plan_results) {
    if (report.complete && results.marks.find(mark::missing) != std::string::npos) {
      refuse(shard, {op + ": a case has no result, though the run is complete"});
    }
  }
}

// This is what shows results that are filed under another shard's number.
void check_shard(const StoredReport& shard, const Replanned& made) {
  const auto& plan_results = shard.record.report.plan_results;
  const auto results = plan_results.find(made.op.name);
  if (results == plan_results.end() || results->second.marks.empty()) return;
  refuse(shard, check_against_plan(shard.record, made));
}

// Stands for the cases of a shard that is missing, or ended before it had planned the op.
constexpr char unknown = '\0';

void add_plan_results(const std::string& op, PlanResults& sum, const PlanResults& part,
                      std::size_t number, std::size_t shards) {
  sum.domain = part.domain;
  if (part.marks.empty()) return;
  if (sum.marks.empty()) {
    sum.plan_summary.digest = part.plan_summary.digest;
    sum.marks.assign(part.marks.size(), unknown);
  }
  if (sum.plan_summary.digest != part.plan_summary.digest ||
      sum.marks.size() != part.marks.size()) {
    throw Error(strfmt("the shards are not of one run: they differ in their plan of {}", op));
  }
  for (std::size_t i = number; i < part.marks.size(); i += shards) sum.marks[i] = part.marks[i];
  sum.earlier_calls.insert(part.earlier_calls.begin(), part.earlier_calls.end());
}

Report sum_up(const Shards& shards, const Report& first) {
  Report sum{.backend = first.backend};
  sum.known_hits.resize(first.known_hits.size());
  std::vector<std::string> reasons;
  bool only_time = true;
  for (std::size_t number = 0; number < shards.size(); ++number) {
    if (shards[number] == nullptr) continue;
    const Report& shard = *shards[number];
    for (const std::string& check : shard.checks_not_made) {
      if (std::ranges::count(sum.checks_not_made, check) == 0) sum.checks_not_made.push_back(check);
    }
    if (!shard.complete) reasons.push_back(strfmt("shard {}: {}", number, shard.incomplete_reason));
    only_time = only_time && (shard.complete || shard.out_of_time);
    sum.known_by_saved_case.insert(shard.known_by_saved_case.begin(),
                                   shard.known_by_saved_case.end());
    sum.seconds = std::max(sum.seconds, shard.seconds);
    sum.date = std::max(sum.date, shard.date);
    if (sum.processor.find(shard.processor) == std::string::npos) {
      sum.processor += (sum.processor.empty() ? "" : "; ") + shard.processor;
    }
    for (const auto& [op, part] : shard.ops) {
      sum.ops[op].add(part);
      sum.ops[op].domain = part.domain;
    }
    for (const auto& [op, part] : shard.plan_results) {
      add_plan_results(op, sum.plan_results[op], part, number, shards.size());
    }
    for (std::size_t i = 0; i < sum.known_hits.size(); ++i) {
      sum.known_hits[i] += shard.known_hits.at(i);
    }
  }
  sum.complete = reasons.empty();
  sum.out_of_time = !sum.complete && only_time;
  sum.incomplete_reason = join(reasons, "; ");
  return sum;
}

// Without the plan, it is not known which of them the run's filters would have left out.
void count_absent(PlanResults& results, OpReport& result, const Replanned* made) {
  for (std::int64_t index = 0; index < std::ssize(results.marks); ++index) {
    if (results.marks[index] != unknown) continue;
    const bool selected = made == nullptr || made->is_selected(index);
    results.marks[index] = selected ? mark::missing : mark::left_out;
    if (!selected) continue;
    ++result.counts.not_run;
    ++result.skipped["their shard is missing"];
    if (made != nullptr) ++result.dtypes[made->plan_summary.cases[index].dtype].not_run;
  }
}

// Those of earlier runs, where no other finding has their op and kind.
void add_saved_findings(Report& report, const Shards& shards) {
  for (const Report* shard : shards) {
    if (shard == nullptr) continue;
    for (const Finding& finding : shard->findings) {
      const auto is_alike = [&](const Finding& one) {
        return one.smallest.op == finding.smallest.op && one.outcome.kind == finding.outcome.kind;
      };
      if (finding.saved && std::ranges::none_of(report.findings, is_alike))
        report.findings.push_back(finding);
    }
  }
}

// Gives the plan results their summaries, and the report its findings.
void finish_ops(RunRecord& record, std::span<const StoredReport> reports, const Shards& shards) {
  Report& report = record.report;
  std::set<std::string> done;
  std::mutex mutex;
  const auto finish = [&](Replanned made) {
    PlanResults& results = report.plan_results.at(made.op.name);
    if (results.marks.empty()) {
      results.marks.assign(made.plan.size(), unknown);
    } else if (results.plan_summary.digest != made.plan_summary.digest ||
               std::ssize(results.marks) != made.plan.size()) {
      throw Error(strfmt("the shards' plan of {} is not this opcert's", made.op.name));
    }
    for (const StoredReport& shard : reports) check_shard(shard, made);
    std::vector<Finding> findings = regroup(made, results, shards);
    const std::scoped_lock lock(mutex);
    count_absent(results, report.ops[made.op.name], &made);
    std::ranges::move(findings, std::back_inserter(report.findings));
    results.plan_summary = std::move(made.plan_summary);
    done.insert(made.op.name);
  };
  if (!record.options.probe_outside) replan(record, finish);

  for (auto& [op, results] : report.plan_results) {
    if (done.contains(op)) continue;
    count_absent(results, report.ops[op], nullptr);
    std::ranges::move(join_findings(op, shards), std::back_inserter(report.findings));
  }
  add_saved_findings(report, shards);
  std::ranges::sort(report.findings, {}, [](const Finding& finding) {
    return std::tie(finding.outcome.kind, finding.smallest.op, finding.first_index);
  });
}

std::string missing_text(const std::vector<int>& missing, std::size_t shards) {
  constexpr std::size_t most_listed = 20;
  std::vector<std::string> numbers;
  for (std::size_t i = 0; i < std::min(missing.size(), most_listed); ++i) {
    numbers.push_back(std::to_string(missing[i]));
  }
  if (missing.size() > most_listed) numbers.emplace_back("...");
  return missing.size() == 1 ? strfmt("shard {} of {} is missing", numbers.front(), shards)
                             : strfmt("shards {} of {} are missing", join(numbers, ", "), shards);
}

}  // namespace

RunRecord merge_reports(std::span<const StoredReport> reports) {
  const Shards shards = sort_shards(reports);
  RunRecord record = reports.front().record;
  require_same_suite(record);
  for (const StoredReport& shard : reports) check_shard(shard);
  if (shards.size() == 1) return record;

  record.options.work = PlanWork{.profile = work_of(reports.front()).profile};
  Report& report = record.report = sum_up(shards, reports.front().record.report);
  finish_ops(record, reports, shards);

  Certificate& certificate = record.certificate = certify(record.options, report);
  certificate.merged_shards = static_cast<int>(shards.size());
  for (int number = 0; number < certificate.merged_shards; ++number) {
    if (shards[number] == nullptr) certificate.missing_shards.push_back(number);
  }
  if (!certificate.missing_shards.empty()) {
    certificate.verdicts.clear();
    certificate.classes.clear();
    certificate.why_no_verdicts = missing_text(certificate.missing_shards, shards.size());
    report.incomplete_reason.insert(0, certificate.why_no_verdicts + (report.complete ? "" : "; "));
    report.complete = report.out_of_time = false;
  }
  record.decision = decide(report, record.options, record.policy, false);
  return record;
}

}  // namespace opcert
