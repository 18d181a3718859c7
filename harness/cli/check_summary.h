// What `opcert check` found for each answer, as a table and as JSON.
#pragma once

#include <opcert/harness/cli/answers.h>
#include <opcert/harness/report/text/run_record.h>

#include <optional>

namespace opcert {

// One of the two runs of an answer.
struct CheckRun {
  Decision decision{exit_not_done, "interrupted"};
  std::optional<RunRecord> record;  // unless it could not start
};

struct CheckedAnswer {
  Answer answer;
  CheckRun declared;
  std::optional<CheckRun> beyond;
  Decision decision;
};

// The key that tells check.json from another program's file.
inline constexpr std::string_view check_format_key = "opcert_check";

// "at the declared size"; empty if the answer did not load.
std::string how_judged(const CheckedAnswer& checked);

Decision decide_all(std::span<const CheckedAnswer> all);
std::string format_check_table(std::span<const CheckedAnswer> all);
std::string format_check_json(std::span<const CheckedAnswer> all,
                              std::span<const std::filesystem::path> unanswered);

}  // namespace opcert
