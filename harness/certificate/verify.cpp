#include <opcert/harness/certificate/verify.h>

#include <opcert/harness/certificate/json_values.h>
#include <opcert/harness/certificate/marks_text.h>
#include <opcert/harness/certificate/replan.h>
#include <opcert/harness/report/text.h>

#include <algorithm>
#include <mutex>
#include <set>

namespace opcert {
namespace {

using Problems = std::vector<std::string>;

// `written` is what this opcert writes for the record that it read from `stated`. So they differ in
// what is only derived from other keys, such as the total counts, and in what was taken out.
void compare_json(const JsonValue& stated, const JsonValue& written, const std::string& path,
                  Problems& problems) {
  if (written.is(JsonType::object) && stated.is(JsonType::object)) {
    for (const auto& [key, value] : written.members()) {
      // A replay command holds the paths of where the report was made.
      if (key == "replay" || value.is(JsonType::null)) continue;
      const std::string inner = strfmt("{}{}{}", path, path.empty() ? "" : ".", key);
      if (const std::optional<JsonValue> own = stated.find(key)) {
        compare_json(*own, value, inner, problems);
      } else {
        problems.push_back(inner + " is missing");
      }
    }
  } else if (written.is(JsonType::list) && stated.is(JsonType::list)) {
    JsonValue own = stated.begin();
    for (JsonValue item = written.begin(); item != written.end() && own != stated.end(); ++item) {
      if (item.is(JsonType::object)) compare_json(own, item, path + "[]", problems);
      ++own;
    }
  } else if (written.is(JsonType::number) && stated.is(JsonType::number)
                 ? stored::real(stated) != stored::real(written)
                 : stated.describe() != written.describe()) {
    if (path.ends_with(".results")) return;  // check_ledger says more
    problems.push_back(strfmt("{} is {}, but the rest of the report gives {}", path,
                              stated.describe(), written.describe()));
  }
}

void check_derived_keys(const StoredReport& report, Problems& problems) {
  const std::string text = format_json(report.record);
  const JsonTree stated(report.text, "the report", stored::most_nesting);
  const JsonTree written(text, "the report", stored::most_nesting);
  compare_json(stated.root(), written.root(), "", problems);
}

void check_completeness(const RunRecord& record, Problems& problems) {
  const auto& plan = std::get<PlanWork>(record.options.work);
  if (plan.shards > 1) {
    problems.push_back(strfmt("it is shard {} of {}, and the other shards are missing; merge them",
                              plan.shard, plan.shards));
  }
  for (const int shard : record.certificate.missing_shards) {
    problems.push_back(
        strfmt("shard {} of {} is missing", shard, record.certificate.merged_shards));
  }
  if (!record.report.complete && record.certificate.missing_shards.empty()) {
    problems.push_back("the run is incomplete: " + record.report.incomplete_reason);
  }
}

void check_lists_of_ops(const RunRecord& record, Problems& problems) {
  const Report& report = record.report;
  std::set<std::string> ops(record.options.ops.begin(), record.options.ops.end());
  for (const auto& entry : report.ops) ops.insert(entry.first);
  for (const auto& entry : report.ledgers) ops.insert(entry.first);
  for (const Finding& finding : report.findings) ops.insert(finding.smallest.op);
  for (const std::string& op : ops) {
    if (!report.ops.contains(op) || !report.ledgers.contains(op)) {
      problems.push_back(op + ": its results are missing");
    } else if (!record.options.ops.empty() && std::ranges::count(record.options.ops, op) == 0) {
      problems.push_back(op + ": it has results, but --ops left it out");
    }
  }
  if (digest_of_plans(report.ledgers) != record.certificate.plan_digest) {
    problems.emplace_back("the plan's digest is not that of the ops in the report");
  }
}

// All that needs no plan.
void check_ledger(const RunRecord& record, const std::string& op, const Ledger& ledger,
                  const OpReport& stated, Problems& problems) {
  const auto say = [&](const std::string& what) { problems.push_back(op + ": " + what); };
  if (const std::size_t first = ledger.marks.find(mark::missing); first != std::string::npos) {
    say(strfmt("{} without a result, from {}/{}",
               counted(std::ranges::count(ledger.marks, mark::missing), "case"), op, first));
  }
  Counts counts;
  for (const char letter : ledger.marks) count_mark(counts, letter);
  if (counts != stated.counts) {
    say(strfmt("its counts are {}, but its results are {}", describe(stated.counts),
               describe(counts)));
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
  if (stated.domain != (ledger.domain ? to_string(*ledger.domain) : "none")) {
    say("its domain in words is not the domain of its plan");
  }
  const bool fell_back = origin_of(stated) == "fallback";
  const bool has_fallbacks = ledger.marks.find(mark::fallback) != std::string::npos;
  if (fell_back != has_fallbacks && (has_fallbacks || counts.passed == counts.total())) {
    say("its notes and its results disagree on whether it fell back");
  }
}

Problems check_against_plan(const RunRecord& record, const Replanned& made) {
  const std::string& op = made.op.name;
  const Ledger& ledger = record.report.ledgers.at(op);
  if (std::ssize(ledger.marks) != made.plan.size()) {
    return {strfmt("{}: the plan has {}, and the report {}", op, counted(made.plan.size(), "case"),
                   grouped(std::ssize(ledger.marks)))};
  }
  if (ledger.survey.digest != made.survey.digest) {
    return {op + ": the plan's digest is not the one that its seed, profile and domain give"};
  }
  Problems problems;
  const auto& work = std::get<PlanWork>(record.options.work);
  std::map<DType, Counts> dtypes;
  for (std::int64_t index = work.shard; index < made.plan.size(); index += work.shards) {
    const char letter = ledger.marks[index];
    count_mark(dtypes[made.survey.cases[index].dtype], letter);
    if (problems.empty() && made.is_selected(index, record.options) == (letter == mark::left_out)) {
      problems.push_back(strfmt("{}/{} is {}, which the run's options do not explain", op, index,
                                describe_mark(letter)));
    }
  }
  const auto stated = record.report.ops.find(op);
  if (stated == record.report.ops.end()) return problems;
  std::map<DType, Counts> stated_dtypes = stated->second.dtypes;
  for (const DType dtype : all_dtypes.list()) {
    // A failure in an earlier call is counted under that call's dtype.
    const auto rest = [](const Counts& counts) {
      return std::tuple(counts.passed, counts.unsupported, counts.not_run);
    };
    if (rest(dtypes[dtype]) == rest(stated_dtypes[dtype])) continue;
    problems.push_back(strfmt("{} {}: its counts are {}, but its results are {}", op, name(dtype),
                              describe(stated_dtypes[dtype]), describe(dtypes[dtype])));
  }
  return problems;
}

const Conformance* find_verdict(const Verdicts& verdicts, const std::string& op, DType dtype) {
  const auto of_op = verdicts.find(op);
  if (of_op == verdicts.end() || !of_op->second.contains(dtype)) return nullptr;
  return &of_op->second.at(dtype);
}

void check_verdicts(const Verdicts& stated, const Verdicts& earned, Problems& problems) {
  std::set<std::string> ops;
  for (const auto& entry : stated) ops.insert(entry.first);
  for (const auto& entry : earned) ops.insert(entry.first);
  const auto words = [](const Conformance* one) {
    return one != nullptr ? describe(*one) : "no verdict";
  };
  for (const std::string& op : ops) {
    for (const DType dtype : all_dtypes.list()) {
      const Conformance* claim = find_verdict(stated, op, dtype);
      const Conformance* truth = find_verdict(earned, op, dtype);
      if (claim == truth || (claim != nullptr && truth != nullptr && *claim == *truth)) continue;
      problems.push_back(
          words(claim) == words(truth)
              ? strfmt("{} {}: the verdict's details are not those of its results", op, name(dtype))
              : strfmt(R"({} {}: the verdict is "{}", but its results give "{}")", op, name(dtype),
                       words(claim), words(truth)));
    }
  }
}

void require_a_plan(const RunRecord& record) {
  const auto* plan = std::get_if<PlanWork>(&record.options.work);
  if (plan == nullptr || !plan->addresses.empty() || record.options.probe_outside) {
    throw Error("only a report of opcert run, without --case or --probe-outside, can be verified");
  }
  require_same_suite(record);
}

}  // namespace

Verification verify(const StoredReport& stored) {
  const RunRecord& record = stored.record;
  require_a_plan(record);
  Verification result;
  Problems& problems = result.problems;
  check_completeness(record, problems);
  check_derived_keys(stored, problems);
  check_lists_of_ops(record, problems);

  Report surveyed = record.report;
  std::map<std::string, Problems> of_plans;
  std::mutex mutex;
  replan(record, [&](Replanned made) {
    Problems found = check_against_plan(record, made);
    const std::scoped_lock lock(mutex);
    of_plans[made.op.name] = std::move(found);
    surveyed.ledgers.at(made.op.name).survey = std::move(made.survey);
  });
  for (const auto& [op, ledger] : record.report.ledgers) {
    if (const auto found = of_plans.find(op); found != of_plans.end()) {
      problems.insert(problems.end(), found->second.begin(), found->second.end());
    } else {
      result.notes.push_back(op + " is the backend's own op: its plan was not checked");
    }
    const auto stated = record.report.ops.find(op);
    if (stated != record.report.ops.end())
      check_ledger(record, op, ledger, stated->second, problems);
  }

  const bool whole = record.certificate.missing_shards.empty();
  check_verdicts(record.certificate.verdicts,
                 whole ? certify(record.options, surveyed).verdicts : Verdicts{}, problems);
  const Decision decision = decide(record.report, record.options, record.policy, false);
  if (record.report.complete &&
      (decision.status != record.decision.status || decision.reason != record.decision.reason)) {
    problems.push_back(strfmt(R"(the result is "{}", but the results give "{}")",
                              describe(record.decision), describe(decision)));
  }
  if (record.report.counts().total() == 0) problems.emplace_back("it has no case");
  return result;
}

}  // namespace opcert
