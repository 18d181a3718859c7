#include <opcert/harness/stored/verify.h>

#include <opcert/harness/certificate/eligibility.h>
#include <opcert/harness/certificate/grading.h>
#include <opcert/harness/stored/consistency.h>
#include <opcert/harness/stored/json_values.h>
#include <opcert/harness/support/text.h>

#include <algorithm>
#include <charconv>
#include <mutex>
#include <set>

namespace opcert {
namespace {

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
    if (path.ends_with(".results")) return;  // check_completeness says more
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
  for (const auto& [op, results] : record.report.plan_results) {
    const std::size_t first = results.marks.find(mark::missing);
    if (first == std::string::npos) continue;
    problems.push_back(strfmt("{0}: {1} without a result, from {0}/{2}", op,
                              counted(std::ranges::count(results.marks, mark::missing), "case"),
                              first));
  }
}

const Verdict* find_verdict(const Verdicts& verdicts, const std::string& op, DType dtype) {
  const auto of_op = verdicts.find(op);
  if (of_op == verdicts.end() || !of_op->second.contains(dtype)) return nullptr;
  return &of_op->second.at(dtype);
}

void check_verdicts(const Verdicts& stated, const Verdicts& earned, Problems& problems) {
  std::set<std::string> ops;
  for (const auto& entry : stated) ops.insert(entry.first);
  for (const auto& entry : earned) ops.insert(entry.first);
  const auto words = [](const Verdict* one) {
    return one != nullptr ? describe(*one) : "no verdict";
  };
  for (const std::string& op : ops) {
    for (const DType dtype : known_dtypes.list()) {
      const Verdict* claim = find_verdict(stated, op, dtype);
      const Verdict* truth = find_verdict(earned, op, dtype);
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
}

// An earlier suite that has a number, and so classes in its reports.
bool is_earlier_suite(const std::string& suite) {
  int number = 0;
  const char* end = suite.data() + suite.size();
  return std::from_chars(suite.data(), end, number).ptr == end && number >= 2 &&
         number < suite_number;
}

// For the ops and dtypes that it has verdicts on, since another suite may have had others.
Verdicts regrade(const RunRecord& record) {
  Verdicts verdicts;
  const Profile profile = std::get<PlanWork>(record.options.work).profile;
  if (!why_no_verdicts(record.options).empty()) return verdicts;
  for (const auto& [op, classes] : record.certificate.classes) {
    const auto stated = record.certificate.verdicts.find(op);
    if (stated == record.certificate.verdicts.end()) continue;
    DTypeSet dtypes;
    for (const auto& entry : stated->second) dtypes = dtypes | DTypeSet{entry.first};
    verdicts[op] = grade(classes, dtypes, profile, accuracy_of(record.options, op));
  }
  return verdicts;
}

void check_without_plans(const RunRecord& record, Verification& result) {
  const Certificate& certificate = record.certificate;
  const bool is_earlier = is_earlier_suite(certificate.suite_version);
  if (is_earlier || !certificate.classes.empty()) {
    check_verdicts(certificate.verdicts, regrade(record), result.problems);
    if (result.problems.empty()) result.notes.emplace_back("its verdicts follow from its results");
  }
  // What else a pass needs has changed from suite to suite.
  const auto fails = [&](const Finding& finding) { return record.policy.fails(finding); };
  if (std::ranges::any_of(record.report.findings, fails) && record.decision.status == exit_passed) {
    result.problems.emplace_back("the result is a pass, but it has findings that fail the run");
  }
  if (result.problems.empty()) result.notes.emplace_back("its counts and findings fit its results");
  if (is_earlier) {
    result.notes.push_back("its cases were not checked: " + other_suite_text(record));
  } else {
    result.needs = other_suite_text(record);
  }
}

void check_with_plans(const RunRecord& record, Verification& result) {
  Problems& problems = result.problems;
  Report summarised = record.report;
  std::map<std::string, Problems> of_plans;
  std::mutex mutex;
  replan(record, [&](Replanned made) {
    Problems found = check_against_plan(record, made);
    const std::scoped_lock lock(mutex);
    of_plans[made.op.name] = std::move(found);
    summarised.plan_results.at(made.op.name).plan_summary = std::move(made.plan_summary);
  });
  for (const auto& [op, results] : record.report.plan_results) {
    if (const auto found = of_plans.find(op); found != of_plans.end()) {
      problems.insert(problems.end(), found->second.begin(), found->second.end());
    } else {
      result.notes.push_back(op + " is the backend's own op: its plan was not checked");
    }
  }

  const bool whole = record.certificate.missing_shards.empty();
  const Certificate earned = whole ? certify(record.options, summarised) : Certificate{};
  check_verdicts(record.certificate.verdicts, earned.verdicts, problems);
  if (problems.empty() && record.certificate.classes != earned.classes) {
    problems.emplace_back("its classes are not those of its plans and results");
  }
  const Decision decision = decide(record.report, record.options, record.policy, false);
  if (record.report.complete &&
      (decision.status != record.decision.status || decision.reason != record.decision.reason)) {
    problems.push_back(strfmt(R"(the result is "{}", but the results give "{}")",
                              describe(record.decision), describe(decision)));
  }
}

}  // namespace

Verification verify(const StoredReport& stored) {
  const RunRecord& record = stored.record;
  require_a_plan(record);
  Verification result;
  Problems& problems = result.problems;
  check_completeness(record, problems);
  check_derived_keys(stored, problems);
  std::ranges::move(check_against_itself(record), std::back_inserter(problems));
  if (record.report.counts().total() == 0) problems.emplace_back("it has no case");
  (has_same_suite(record) ? check_with_plans : check_without_plans)(record, result);
  return result;
}

}  // namespace opcert
