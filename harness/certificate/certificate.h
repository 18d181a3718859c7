// What a run certifies: a verdict per op and dtype. docs/guide/vendors.md has the rules.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// "dense"; "special-values". The parsers throw Error, with the nearest name.
std::string_view name(Level level);
std::string_view name(Extension extension);
Level parse_level(std::string_view text);
Extension parse_extension(std::string_view text);

using Qualifiers = std::set<std::string>;

// The verdict on one op and dtype.
struct Verdict {
  Level level = Level::none;
  std::vector<Extension> extensions;  // earned, at that level
  Accuracy accuracy = Accuracy::strict;

  // Why it has no higher level: "3 failed". Empty if it has the highest that has cases.
  std::string why_not_higher;
  // The extensions that have cases and were not earned, and why. Empty without a level.
  std::map<Extension, std::string> withheld;
  // The backend's own limits, within which alone it holds: "no broadcasting", "within 12 ulp".
  Qualifiers qualifiers;

  bool operator==(const Verdict&) const = default;
};

// "dense (only: new calls; within 12 ulp)"
std::string describe(Level level, const Qualifiers& qualifiers);
// "strided + empty, errors (fast)"; "none"
std::string describe(const Verdict& verdict);

using Verdicts = std::map<std::string, std::map<DType, Verdict>>;

// What became of the cases of one class. Verdicts follow from these alone, so any later release can
// check them without the plans.
struct ClassResults {
  CaseClass cases;                     // its `dtype` is not used
  std::map<char, std::int64_t> marks;  // how many cases have each
  std::string fault;                   // a reason beside them not to claim such cases
  Qualifiers qualifiers;               // of a verdict that claims them

  bool operator==(const ClassResults&) const = default;
};

struct Certificate {
  std::string release;        // of the opcert that made the plans and judged the cases
  std::string suite_version;  // its suite_number; for the first suite, "0.1.0"
  std::string plan_digest;    // 16 hex digits; empty unless the command was `run`

  // An entry per op of the suite and dtype that the backend declares and the run asked for.
  Verdicts verdicts;
  std::string why_no_verdicts;  // "verdicts need the standard or the full profile"
  std::map<std::string, std::vector<ClassResults>> classes;  // of the ops that have verdicts

  int merged_shards = 0;  // N, in the merged report of shards I/N
  std::vector<int> missing_shards;
};

std::string digest_of_plans(const std::map<std::string, PlanResults>& plan_results);

// The certificate of a run that has just ended, whose plan results have their summaries.
Certificate certify(const RunOptions& options, const Report& report);

// The ops and dtypes that have one level, accuracy and set of qualifiers, and lack the same
// extensions.
struct VerdictRow {
  Level level = Level::none;
  Accuracy accuracy = Accuracy::strict;
  Qualifiers qualifiers;
  std::vector<Extension> withheld;
  // "round" for every dtype that the op has a verdict on, else "round[f16 f32]".
  std::vector<std::string> ops;
  std::int64_t pairs = 0;  // of an op and a dtype
  DTypeSet dtypes;         // of any of those
};

// All verdicts in a few rows, the best first.
std::vector<VerdictRow> verdict_rows(const Verdicts& verdicts);

}  // namespace opcert
