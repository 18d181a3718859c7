#include <opcert/harness/report/html/overview.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

namespace opcert {
namespace {

Facts without_empty(Facts facts) {
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

std::string verdicts_text(const Certificate& certificate) {
  if (certificate.verdicts.empty()) {
    return certificate.why_no_verdicts.empty() ? "" : "none: " + certificate.why_no_verdicts;
  }
  std::map<Level, std::int64_t, std::greater<>> levels;
  std::int64_t pairs = 0;
  for (const auto& op : certificate.verdicts) {
    for (const auto& entry : op.second) ++levels[entry.second.level];
    pairs += std::ssize(op.second);
  }
  std::vector<std::string> parts;
  parts.reserve(levels.size());
  for (const auto& [level, count] : levels) {
    parts.push_back(grouped(count) + " " +
                    (level == Level::none ? "without a level" : std::string(name(level))));
  }
  return strfmt("{} of op and dtype: {}", counted(pairs, "pair"), join(parts, ", "));
}

std::string shards_text(const Certificate& certificate) {
  if (certificate.merged_shards == 0) return "";
  const std::int64_t missing = std::ssize(certificate.missing_shards);
  return strfmt("{} of {} merged", certificate.merged_shards - missing, certificate.merged_shards);
}

}  // namespace

Facts main_facts(const RunRecord& record) {
  const Report& report = record.report;
  return without_empty({
      {"Backend", describe(report.backend)},
      {"Verdicts", verdicts_text(record.certificate)},
      {"Cases", strfmt("{} in {:.1f} s", describe(report.counts()), report.seconds)},
      {"Run", counted(std::ssize(report.ops), "op") + ", " + describe_work(record.options)},
      {"Shards", shards_text(record.certificate)},
      {"Incomplete", report.incomplete_reason},
      {"Not checked", join(report.checks_not_made, ", ")},
  });
}

Facts identity_facts(const RunRecord& record) {
  const BackendInfo& backend = record.report.backend;
  std::vector<std::string> libraries;
  libraries.reserve(backend.libraries.size());
  for (const auto& [library, release] : backend.libraries) {
    libraries.push_back(strfmt("{} {}", library, release));
  }
  return without_empty({
      {"Suite", record.certificate.suite_version},
      {"Plan digest", record.certificate.plan_digest},
      {"Backend file", backend.file},
      {"Its SHA-256", backend.sha256},
      {"Driver", backend.driver},
      {"Libraries", join(libraries, ", ")},
  });
}

std::string describe_claim(const VerdictRow& row) {
  std::string text(name(row.level));
  if (row.accuracy == Accuracy::fast) text += " (fast)";
  for (std::size_t i = 0; i < row.withheld.size(); ++i) {
    text += strfmt(", {}{}", i == 0 ? "without " : "", name(row.withheld[i]));
  }
  return text;
}

}  // namespace opcert
