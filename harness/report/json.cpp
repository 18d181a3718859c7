// report.json, format 1. docs/reports.md describes its keys.
#include <opcert/harness/policy/settings.h>
#include <opcert/harness/report/run_record.h>

#include <nlohmann/json.hpp>

namespace opcert {
namespace {

using Json = nlohmann::ordered_json;

Json counts_json(const Counts& counts) {
  return {{"passed", counts.passed},
          {"failed", counts.failed},
          {"known", counts.known},
          {"unsupported", counts.unsupported},
          {"not_run", counts.not_run}};
}

Json dims_json(const Dims& dims) { return Integers(dims.begin(), dims.end()); }

template <class T>
Json names_json(const std::vector<T>& values) {
  Json names = Json::array();
  for (const T value : values) names.push_back(name(value));
  return names;
}

Json scope_json(const Scope& scope) {
  return {{"dtypes", names_json(scope.dtypes.list())}, {"conditions", scope.conditions}};
}

Json options_json(const RunRecord& record) {
  const RunOptions& options = record.options;
  Json json{{"backend", options.backend},
            {"ops", options.ops},
            {"dtypes", names_json(options.dtypes.list())},
            {"accuracy", name(options.accuracy)},
            {"op_accuracy", Json::object()},
            {"jobs", options.jobs},
            {"timeout", options.timeout},
            {"fail_on", name(record.policy.fail_on)}};
  for (const auto& [op, accuracy] : options.op_accuracy) json["op_accuracy"][op] = name(accuracy);
  if (options.seconds) json["seconds"] = *options.seconds;
  if (const auto* plan = std::get_if<PlanWork>(&options.work)) {
    json["profile"] = name(plan->profile);
    json["shard"] = plan->shard;
    json["shards"] = plan->shards;
  } else if (const auto* fuzz = std::get_if<FuzzWork>(&options.work)) {
    if (fuzz->cases) json["cases"] = *fuzz->cases;
    json["small"] = fuzz->small;
  }
  return json;
}

Json backend_json(const BackendInfo& backend) {
  constexpr std::array memory_names{"host", "cuda", "own"};
  return {{"name", backend.name},
          {"version", backend.version},
          {"device", backend.device},
          {"memory", memory_names.at(backend.memory)}};
}

Json op_details_json(const OpReport& op) {
  Json dtypes = Json::object();
  for (const auto& [dtype, counts] : op.dtypes) {
    dtypes[std::string(name(dtype))] = counts_json(counts);
  }
  Json json{{"dtypes", dtypes},
            {"domain", op.domain},
            {"feature_pairs", op.feature_pairs},
            {"notes", op.notes},
            {"skipped", op.skipped}};
  if (const std::string_view ran = origin_of(op); !ran.empty()) json["ran"] = ran;
  return json;
}

Json finding_json(const RunRecord& record, const Finding& finding) {
  const Outcome& outcome = finding.outcome;
  Json json{{"op", finding.smallest.op},
            {"kind", name(outcome.kind)},
            {"count", finding.count},
            {"file", finding.file},
            {"diagnosis", finding.diagnosis.text},
            {"severity", name(severity(outcome.kind))},
            {"fails_run", record.policy.fails(finding)},
            {"message", outcome.message},
            {"scope", scope_json(finding.scope)},
            {"reproduced", finding.reproduced},
            {"first_case", finding.first_case},
            {"first_index", finding.first_index},
            {"operands", finding.operand_names},
            {"backend_output", finding.backend_output},
            {"replay", replay_command(record, finding)}};
  if (!finding.script.empty()) json["script"] = finding.script;
  if (outcome.operand >= 0) json["operand"] = outcome.operand;
  if (const auto& mismatch = outcome.mismatch) {
    json["mismatch"] = {{"result", mismatch->result}, {"shape", dims_json(mismatch->shape)},
                        {"count", mismatch->count},   {"first", dims_json(mismatch->first)},
                        {"got", mismatch->got},       {"allowed", mismatch->allowed}};
  }
  return json;
}

Json known_json(const RunRecord& record) {
  const std::vector<std::int64_t>& hits = record.report.known_hits;
  Json list = Json::array();
  for (std::size_t i = 0; i < record.policy.known.size(); ++i) {
    const KnownFailure& entry = record.policy.known[i].failure;
    list.push_back({{"op", entry.op},
                    {"kinds", names_json(entry.kinds)},
                    {"scope", scope_json(entry.scope)},
                    {"reason", entry.reason},
                    {"flaky", entry.flaky},
                    {"place", entry.place},
                    {"count", i < hits.size() ? hits[i] : 0},
                    {"stale", std::ranges::count(record.decision.stale, entry.place,
                                                 &KnownFailure::place) > 0}});
  }
  return list;
}

}  // namespace

std::string format_json(const RunRecord& record) {
  const Report& report = record.report;
  Json json{{"format", 1},
            {"version", version()},
            {"command", command_name(record.options)},
            {"exit_status", record.decision.status},
            {"result", record.decision.reason},
            {"complete", report.complete},
            {"incomplete_reason", report.incomplete_reason},
            {"counts", counts_json(report.counts())},
            {"seconds", report.seconds},
            {"seed", record.options.seed},
            {"backend", backend_json(report.backend)},
            {"checks_not_made", report.checks_not_made},
            {"options", options_json(record)},
            {"ops", Json::object()},
            {"findings", Json::array()},
            {"known_failures", known_json(record)},
            {"op_details", Json::object()}};
  for (const auto& [op, result] : report.ops) {
    json["ops"][op] = counts_json(result.counts);
    json["op_details"][op] = op_details_json(result);
  }
  for (const Finding& finding : report.findings) {
    json["findings"].push_back(finding_json(record, finding));
  }
  return json.dump(1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace opcert
