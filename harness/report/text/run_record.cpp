#include <opcert/harness/report/text/run_record.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

namespace opcert {

std::string_view command_name(const RunOptions& options) {
  if (std::holds_alternative<PlanWork>(options.work)) return "run";
  return std::holds_alternative<FuzzWork>(options.work) ? "fuzz" : "replay";
}

std::string describe_work(const RunOptions& options) {
  std::vector<std::string> parts;
  if (const auto* plan = std::get_if<PlanWork>(&options.work)) {
    parts.push_back(plan->addresses.empty() ? strfmt("profile {}", name(plan->profile))
                                            : counted(std::ssize(plan->addresses), "chosen case"));
    if (plan->shards > 1) parts.push_back(strfmt("shard {}/{}", plan->shard, plan->shards));
    parts.push_back(strfmt("seed {}", options.seed));
  } else if (const auto* fuzz = std::get_if<FuzzWork>(&options.work)) {
    parts.push_back(strfmt("fuzzing with seed {}", options.seed));
    if (fuzz->cases) parts.push_back(counted(*fuzz->cases, "case"));
    if (fuzz->small) parts.emplace_back("small tensors");
  } else {
    const auto& replay = std::get<ReplayWork>(options.work);
    if (!replay.cases.empty())
      parts.push_back("replaying " + counted(std::ssize(replay.cases), "case"));
  }
  if (options.probe_outside) parts.emplace_back("probing outside the domain");
  if (options.seconds) parts.push_back(strfmt("up to {} s", *options.seconds));
  parts.push_back(strfmt("accuracy {}", name(options.accuracy)));
  for (const auto& [op, accuracy] : options.op_accuracy) {
    parts.push_back(strfmt("{} for {}", name(accuracy), printable(op)));
  }
  return join(parts, ", ");
}

std::string describe(const BackendInfo& backend) {
  std::string text = backend.name;
  if (!backend.version.empty()) text += " " + backend.version;
  if (!backend.device.empty()) text += " on " + backend.device;
  return printable(text);
}

std::string describe(const Counts& counts) {
  std::string text = grouped(counts.passed) + " passed";
  const auto add = [&](std::int64_t count, std::string_view what) {
    if (count > 0) text += strfmt(", {} {}", grouped(count), what);
  };
  add(counts.failed, "failed");
  add(counts.known, "known");
  add(counts.unsupported, "unsupported");
  add(counts.not_run, "not run");
  return text;
}

std::string_view origin_of(const OpReport& op) {
  if (op.has(NoteKind::fallback)) return "fallback";
  if (op.has(NoteKind::native)) return "native";
  return op.has(NoteKind::unknown_origin) ? "unknown" : "";
}

std::map<std::string, std::int64_t> notes_in_words(const OpReport& op) {
  std::map<std::string, std::int64_t> counts;
  for (const auto& [note, count] : op.notes) counts[to_string(note)] += count;
  return counts;
}

std::string describe(const Decision& decision) {
  const std::string reason = printable(decision.reason);
  if (decision.status == exit_passed) return "PASSED: " + reason;
  return (decision.status == exit_failed ? "FAILED: " : "NOT DONE: ") + reason;
}

std::string replay_command(const RunRecord& record, const Finding& finding) {
  if (finding.file.empty()) return "";
  const RunOptions& options = record.options;
  std::string file = (record.out / finding.file).string();
  if (file.starts_with('-')) file.insert(0, "./");
  const std::string& backend =
      options.backend.empty() ? record.report.backend.name : options.backend;

  std::string command = strfmt("{} replay {} --backend {}", shell_quote(record.program),
                               shell_quote(file), shell_quote(backend));
  if (!options.imports.empty()) command += " --import " + shell_quote(join(options.imports, ","));
  if (accuracy_of(options, finding.smallest.op) == Accuracy::fast) command += " --accuracy fast";
  if (options.probe_outside) command += " --probe-outside";
  if (options.timeout != RunOptions{}.timeout) command += strfmt(" --timeout {}", options.timeout);
  // The project's known failures or accuracy could hide what a flag brought out.
  if (record.has_config) command += " --no-config";
  return command;
}

}  // namespace opcert
