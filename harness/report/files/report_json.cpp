// report.json, format 1. docs/reference/formats.md describes its keys. Those that the first release
// did not have are left out where they say nothing, so that its reports are written back as they
// were.
#include <opcert/harness/report/files/marks_text.h>
#include <opcert/harness/report/files/stored_names.h>
#include <opcert/harness/report/text/run_record.h>
#include <opcert/specs/files/case_file.h>
#include <opcert/specs/strfmt.h>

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
  const DTypeSet dtypes = scope.dtypes == known_dtypes ? all_dtypes : scope.dtypes;
  return {{"dtypes", names_json(dtypes.list())}, {"conditions", scope.conditions}};
}

Json options_json(const RunRecord& record) {
  const RunOptions& options = record.options;
  Json json{{"backend", options.backend},
            {"imports", options.imports},
            {"ops", options.ops},
            {"dtypes", names_json(options.dtypes.list())},
            {"accuracy", name(options.accuracy)},
            {"op_accuracy", Json::object()},
            {"probe_outside", options.probe_outside},
            {"jobs", options.jobs},
            {"timeout", options.timeout},
            {"fail_on", name(record.policy.fail_on)}};
  for (const auto& [op, accuracy] : options.op_accuracy) json["op_accuracy"][op] = name(accuracy);
  if (options.seconds) json["seconds"] = *options.seconds;
  if (const auto* plan = std::get_if<PlanWork>(&options.work)) {
    json["profile"] = name(plan->profile);
    json["shard"] = plan->shard;
    json["shards"] = plan->shards;
    if (!plan->addresses.empty()) json["addresses"] = plan->addresses;
  } else if (const auto* fuzz = std::get_if<FuzzWork>(&options.work)) {
    if (fuzz->cases) json["cases"] = *fuzz->cases;
    json["small"] = fuzz->small;
  }
  return json;
}

Json backend_json(const BackendInfo& backend) {
  Json json{{"name", backend.name},     {"version", backend.version},
            {"device", backend.device}, {"memory", stored::memory_names.at(backend.memory)},
            {"file", backend.file},     {"sha256", backend.sha256},
            {"driver", backend.driver}, {"libraries", backend.libraries}};
  if (!backend.code_digest.empty()) json["code_digest"] = backend.code_digest;
  if (!backend.library_hashes.empty()) json["library_hashes"] = backend.library_hashes;
  return json;
}

Json verdicts_json(const Verdicts& verdicts) {
  Json json = Json::object();
  for (const auto& [op, by_dtype] : verdicts) {
    for (const auto& [dtype, verdict] : by_dtype) {
      Json& one = json[op][std::string(name(dtype))];
      one = {{"level", name(verdict.level)},
             {"extensions", names_json(verdict.extensions)},
             {"accuracy", name(verdict.accuracy)}};
      if (!verdict.qualifiers.empty()) one["qualifiers"] = verdict.qualifiers;
      if (!verdict.why_not_higher.empty()) one["why_not_higher"] = verdict.why_not_higher;
      for (const auto& [extension, why] : verdict.withheld) {
        one["withheld"][std::string(name(extension))] = why;
      }
    }
  }
  return json;
}

// Only its limits.
Json domain_json(const Domain& domain) {
  const Domain any;
  Json json = Json::object();
  if (domain.dtypes != any.dtypes) json["dtypes"] = names_json(domain.dtypes.list());
  if (domain.forms != any.forms) {
    json["forms"] = Json::array();
    for (const CallForm form : {CallForm::fresh, CallForm::out, CallForm::inplace}) {
      if (domain.has(form)) json["forms"].push_back(name(form));
    }
  }
  if (domain.ranks != any.ranks) {
    json["ranks"] = Json::array();
    for (int rank = 0; rank <= max_rank; ++rank) {
      if (domain.has_rank(rank)) json["ranks"].push_back(rank);
    }
  }
  if (domain.layouts != any.layouts)
    json["layouts"] = name_in(stored::layout_names, domain.layouts);
  for (const auto& [key, member] : stored::domain_sizes) {
    if (domain.*member != any.*member) json[key] = domain.*member;
  }
  for (const auto& [key, member] : stored::domain_flags) {
    if (!(domain.*member)) json[key] = false;
  }
  if (!domain.attributes.empty()) json["attributes"] = domain.attributes;
  if (domain.absolute_error > 0) json["absolute_error"] = domain.absolute_error;
  return json;
}

Json plan_json(const PlanResults& results, const PlanWork& work) {
  Json json{{"digest", strfmt("{:016x}", results.plan_summary.digest)},
            {"domain", results.domain ? domain_json(*results.domain) : Json()},
            {"cases", results.marks.size()},
            {"results", format_marks(results.marks, work)}};
  // Only merging needs them.
  if (work.shards > 1 && !results.earlier_calls.empty())
    json["earlier_calls"] = results.earlier_calls;
  return json;
}

Json class_json(const ClassResults& one) {
  const CaseClass& cases = one.cases;
  Json json{{"level", name(cases.level)}, {"extensions", Json::array()}};
  for (int i = 0; i < extension_count; ++i) {
    const auto extension = static_cast<Extension>(i);
    if (cases.needs(extension)) json["extensions"].push_back(name(extension));
  }
  json["dtypes"] = names_json(cases.dtypes.list());
  if (!cases.earlier_dtypes.empty())
    json["earlier_dtypes"] = names_json(cases.earlier_dtypes.list());
  json["results"] = format_mark_counts(one.marks);
  if (!one.fault.empty()) json["fault"] = one.fault;
  if (!one.qualifiers.empty()) json["qualifiers"] = one.qualifiers;
  return json;
}

std::string hex(const Array& array) {
  std::string text;
  for (const std::uint8_t byte : array.as<std::uint8_t>()) text += strfmt("{:02x}", unsigned{byte});
  return text;
}

Json mismatch_json(const Mismatch& mismatch) {
  Json json{{"result", mismatch.result}, {"shape", dims_json(mismatch.shape)},
            {"count", mismatch.count},   {"first", dims_json(mismatch.first)},
            {"got", mismatch.got},       {"allowed", mismatch.allowed}};
  if (mismatch.window_got.empty()) return json;
  std::string wrong;
  for (const std::uint8_t flag : mismatch.window_wrong) wrong += flag != 0 ? '1' : '0';
  json["window"] = {
      {"origin", dims_json(mismatch.window_origin)}, {"shape", dims_json(mismatch.window_shape)},
      {"dtype", name(mismatch.window_got.dtype())},  {"got", hex(mismatch.window_got)},
      {"expected", hex(mismatch.window_expected)},   {"wrong", wrong}};
  return json;
}

Json op_details_json(const OpReport& op) {
  Json dtypes = Json::object();
  for (const auto& [dtype, counts] : op.dtypes) {
    dtypes[std::string(name(dtype))] = counts_json(counts);
  }
  Json json{{"dtypes", dtypes},
            {"domain", op.domain},
            {"feature_pairs", op.feature_pairs},
            {"notes", notes_in_words(op)},
            {"skipped", op.skipped}};
  if (const std::string_view ran = origin_of(op); !ran.empty()) json["ran"] = ran;
  if (op.judged > 0) json["judged"] = op.judged;
  if (op.excused > 0) json["excused"] = op.excused;
  if (op.cut_early) json["cut_early"] = true;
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
  if (outcome.earlier_call >= 0) json["earlier_call"] = outcome.earlier_call;
  if (outcome.mismatch) json["mismatch"] = mismatch_json(*outcome.mismatch);
  json["diagnosis_scope"] = scope_json(finding.diagnosis.scope);
  json["fails_in"] = names_json(finding.diagnosis.fails_in.list());
  json["case_kinds"] =
      names_json(std::vector(finding.case_kinds.begin(), finding.case_kinds.end()));
  json["notes"] = Json::array();
  for (const Note& note : outcome.notes) json["notes"].push_back(to_string(note));
  if (!finding.diagnosis.finished) json["diagnosed"] = false;
  if (finding.saved) json["saved"] = true;
  // As text, since other JSON writers would not keep every bit of its numbers.
  json["case"] = format_cases({&finding.smallest, 1});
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
                    {"skip", entry.skip},
                    {"profile", name(record.policy.known[i].profile)},
                    {"place", entry.place},
                    {"count", i < hits.size() ? hits[i] : 0},
                    {"stale", std::ranges::count(record.decision.stale, entry.place,
                                                 &KnownFailure::place) > 0}});
    Json& json = list.back();
    if (!entry.backend.empty()) json["backend"] = entry.backend;
    if (const auto cases = record.policy.known[i].cases) json["cases"] = *cases;
    if (!entry.saved_case.empty()) json["saved_case"] = entry.saved_case;
    if (record.report.known_by_saved_case.contains(i)) json["saved_case_fails"] = true;
  }
  return list;
}

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

// What lies deep, or is short and flat, gets one line: a verdict can then be found with grep.
void write_lines(const Json& json, int depth, std::string& text) {
  constexpr int deepest = 3;
  constexpr std::size_t short_line = 100;
  const bool flat = std::ranges::none_of(json, &Json::is_structured);
  if (depth == deepest || !json.is_structured() || (flat && dumped(json).size() < short_line)) {
    text += dumped(json);
    return;
  }
  const char* separator = json.is_object() ? "{\n" : "[\n";
  for (const auto& item : json.items()) {
    text += std::exchange(separator, ",\n") + std::string(depth + 1, ' ');
    if (json.is_object()) text += dumped(item.key()) + ": ";
    write_lines(item.value(), depth + 1, text);
  }
  text += '\n' + std::string(depth, ' ') + (json.is_object() ? '}' : ']');
}

}  // namespace

std::string format_json(const RunRecord& record) {
  const Report& report = record.report;
  const Certificate& certificate = record.certificate;
  Json json{
      {"format", stored::format},
      {"version", certificate.release},
      {"command", record.command.empty() ? command_name(record.options) : record.command},
      {"exit_status", record.decision.status},
      {"result", record.decision.reason},
      {"complete", report.complete},
      {"incomplete_reason", report.incomplete_reason},
      {"counts", counts_json(report.counts())},
      {"seconds", report.seconds},
      {"seed", record.options.seed},
      {"suite", {{"version", certificate.suite_version}, {"plan_digest", certificate.plan_digest}}},
      {"backend", backend_json(report.backend)},
      {"checks_not_made", report.checks_not_made},
      {"options", options_json(record)},
      {"verdicts", verdicts_json(certificate.verdicts)},
      {"why_no_verdicts", certificate.why_no_verdicts},
      {"ops", Json::object()},
      {"findings", Json::array()},
      {"known_failures", known_json(record)},
      {"op_details", Json::object()},
      {"plans", Json::object()}};
  if (!report.date.empty()) json["date"] = report.date;
  if (!report.processor.empty()) json["processor"] = report.processor;
  if (report.out_of_time) json["out_of_time"] = true;
  if (certificate.merged_shards > 0) {
    json["merged"] = {{"shards", certificate.merged_shards},
                      {"missing", certificate.missing_shards}};
  }
  for (const auto& [op, result] : report.ops) {
    json["ops"][op] = counts_json(result.counts);
    json["op_details"][op] = op_details_json(result);
  }
  for (const Finding& finding : report.findings) {
    json["findings"].push_back(finding_json(record, finding));
  }
  if (const auto* plan = std::get_if<PlanWork>(&record.options.work)) {
    for (const auto& [op, results] : report.plan_results)
      json["plans"][op] = plan_json(results, *plan);
  }
  for (const auto& [op, classes] : certificate.classes) {
    Json& list = json["classes"][op] = Json::array();
    for (const ClassResults& one : classes) list.push_back(class_json(one));
  }
  for (const Finding& triage : report.triages)
    json["triages"].push_back(finding_json(record, triage));
  std::string text;
  write_lines(json, 0, text);
  return text + '\n';
}

}  // namespace opcert
