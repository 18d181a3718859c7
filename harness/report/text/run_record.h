// All that is known of a finished run: what the summary and the report files are made from.
#pragma once

#include <opcert/harness/certificate/certificate.h>
#include <opcert/harness/policy/decision.h>
#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace opcert {

struct RunRecord {
  RunOptions options;
  Policy policy;
  Report report;
  Decision decision;
  Certificate certificate;

  std::string program = "opcert";  // as the user called it
  std::filesystem::path out;
  bool has_config = false;  // an opcert.toml was read, or a replay would find one
  // "sweep" or "bench", whose work is an empty replay; empty for the others.
  std::string command;
};

// "run", "fuzz" or "replay"
std::string_view command_name(const RunOptions& options);

// "profile quick, shard 0/4, seed 1"; "host 0.1.0 on ..."
std::string describe_work(const RunOptions& options);
std::string describe(const BackendInfo& backend);

// "9,120 passed, 31 failed": the counts that are not zero.
std::string describe(const Counts& counts);

// Of a Python backend: "native", "fallback" if any call fell back to PyTorch or to the CPU, or
// "unknown". Empty for other backends.
std::string_view origin_of(const OpReport& op);
std::map<std::string, std::int64_t> notes_in_words(const OpReport& op);

// "PASSED: no findings"
std::string describe(const Decision& decision);

// The shell command that shows a finding again, from the folder that the run was started in. Empty
// until the finding has a file.
std::string replay_command(const RunRecord& record, const Finding& finding);

// The contents of report.json, junit.xml and report.html.
std::string format_json(const RunRecord& record);
std::string format_junit(const RunRecord& record);
std::string format_html(const RunRecord& record);

// For the terminal: the findings, a table of ops, and the result.
std::string format_summary(const RunRecord& record, bool colour);

}  // namespace opcert
