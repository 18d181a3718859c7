#include <opcert/harness/cli/check_summary.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <nlohmann/json.hpp>

#include <array>
#include <set>

namespace opcert {
namespace {

constexpr auto result_names = std::to_array<std::string_view>({"passed", "failed", "not done"});

struct Shown {
  const RunRecord* record;
  const Finding* finding;
};

// Those that fail the answer, or those that are shown apart.
std::vector<Shown> findings_of(const CheckedAnswer& checked, bool failing) {
  std::vector<Shown> shown;
  const auto add = [&](const CheckRun& run, bool counts) {
    if (!run.record) return;
    for (const Finding& finding : run.record->report.findings) {
      if ((counts && run.record->policy.fails(finding)) == failing) {
        shown.push_back({&*run.record, &finding});
      }
    }
  };
  add(checked.declared, true);
  if (checked.beyond) add(*checked.beyond, checked.decision.status == exit_failed);
  return shown;
}

std::string kinds_of(const std::vector<Shown>& shown) {
  std::set<Kind> kinds;
  for (const Shown& one : shown) kinds.insert(one.finding->outcome.kind);
  std::vector<std::string> names;
  names.reserve(kinds.size());
  for (const Kind kind : kinds) names.emplace_back(name(kind));
  return join(names, ", ");
}

std::string origin_of_answer(const CheckedAnswer& checked) {
  const std::optional<RunRecord>& record = checked.declared.record;
  if (!record || record->report.ops.empty()) return "";
  return std::string(origin_of(record->report.ops.begin()->second));
}

// Of a traceback, the first line says what did not load and the last one why.
std::string in_one_line(const std::string& text) {
  const std::size_t first = text.find('\n');
  if (first == std::string::npos) return text;
  return text.substr(0, first) + ' ' + text.substr(text.rfind('\n') + 1);
}

nlohmann::ordered_json findings_json(const std::vector<Shown>& shown) {
  auto list = nlohmann::ordered_json::array();
  for (const auto& [record, finding] : shown) {
    list.push_back({{"calls", finding->smallest.op},
                    {"kind", name(finding->outcome.kind)},
                    {"diagnosis", finding->diagnosis.text},
                    {"file", finding->file.empty() ? "" : (record->out / finding->file).string()}});
  }
  return list;
}

nlohmann::ordered_json run_json(const CheckRun& run) {
  return {{"result", result_names.at(run.decision.status)},
          {"reason", run.decision.reason},
          {"report", run.record ? (run.record->out / "report.json").string() : ""}};
}

}  // namespace

std::string how_judged(const CheckedAnswer& checked) {
  // The worker says it after the device's name.
  constexpr std::string_view mark = "; judged ";
  if (!checked.declared.record) return "";
  const std::string& device = checked.declared.record->report.backend.device;
  const std::size_t at = device.find(mark);
  return at == std::string::npos ? "" : device.substr(at + mark.size());
}

Decision decide_all(std::span<const CheckedAnswer> all) {
  std::array<std::int64_t, result_names.size()> counts{};
  for (const CheckedAnswer& checked : all) ++counts.at(checked.decision.status);
  const int status = counts[exit_failed] > 0     ? exit_failed
                     : counts[exit_not_done] > 0 ? exit_not_done
                                                 : exit_passed;
  return {status, strfmt("of {}, {} passed, {} failed and {} could not be checked",
                         counted(std::ssize(all), "answer"), counts[exit_passed],
                         counts[exit_failed], counts[exit_not_done])};
}

std::string format_check_table(std::span<const CheckedAnswer> all) {
  constexpr std::size_t longest_cause = 300;
  std::vector<std::vector<std::string>> rows{
      {"answer", "result", "ran", "judged", "apart", "cause"}};
  for (const CheckedAnswer& checked : all) {
    const Decision& decision = checked.decision;
    std::string cause = kinds_of(findings_of(checked, true));
    if (cause.empty() && decision.status != exit_passed) cause = in_one_line(decision.reason);
    std::string apart = kinds_of(findings_of(checked, false));
    if (apart.empty() && checked.beyond && checked.beyond->decision.status == exit_not_done) {
      apart = "not done";
    }
    const std::string judged = how_judged(checked);
    rows.push_back({printable(checked.answer.name), std::string(result_names.at(decision.status)),
                    origin_of_answer(checked), printable(judged.substr(0, judged.find(':'))), apart,
                    printable(cause.substr(0, longest_cause))});
  }
  return format_table(rows, "llllll");
}

std::string format_check_json(std::span<const CheckedAnswer> all,
                              std::span<const std::filesystem::path> unanswered) {
  nlohmann::ordered_json json{{check_format_key, 1}, {"exit_status", decide_all(all).status}};
  for (const CheckedAnswer& checked : all) {
    json["answers"].push_back({{"answer", checked.answer.file.string()},
                               {"problem", checked.answer.problem.string()},
                               {"result", result_names.at(checked.decision.status)},
                               {"reason", checked.decision.reason},
                               {"ran", origin_of_answer(checked)},
                               {"judged", how_judged(checked)},
                               {"findings", findings_json(findings_of(checked, true))},
                               {"apart", findings_json(findings_of(checked, false))},
                               {"declared", run_json(checked.declared)},
                               {"beyond", checked.beyond ? run_json(*checked.beyond) : nullptr}});
  }
  json["unanswered"] = nlohmann::ordered_json::array();
  for (const auto& problem : unanswered) json["unanswered"].push_back(problem.string());
  return json.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + '\n';
}

}  // namespace opcert
