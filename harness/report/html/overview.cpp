#include <opcert/harness/report/html/overview.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <set>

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
  std::map<std::pair<Level, bool>, std::int64_t, std::greater<>> levels;
  std::int64_t pairs = 0;
  for (const VerdictRow& row : verdict_rows(certificate.verdicts)) {
    levels[{row.level, row.qualifiers.empty()}] += row.pairs;
    pairs += row.pairs;
  }
  std::vector<std::string> parts;
  parts.reserve(levels.size());
  for (const auto& [key, count] : levels) {
    const auto [level, plain] = key;
    parts.push_back(strfmt("{} {}{}", grouped(count),
                           level == Level::none ? "without a level" : name(level),
                           plain ? "" : " within the vendor's limits"));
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
      {"Processor", report.processor},
      {"Date", report.date},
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
  Facts facts = without_empty({
      {"Suite", record.certificate.suite_version},
      {"Plan digest", record.certificate.plan_digest},
      {"Backend file", backend.file},
      {"Its SHA-256", backend.sha256},
      {"Driver", backend.driver},
      {"Libraries", join(libraries, ", ")},
  });
  facts.insert(facts.end(), backend.library_hashes.begin(), backend.library_hashes.end());
  return facts;
}

Facts meanings_of(const Verdicts& verdicts) {
  // By Level and by Extension.
  constexpr auto levels = std::to_array<std::string_view>({
      "not certified: a test failed, or was not run",
      "right on contiguous, aligned tensors of up to four dims",
      "right on contiguous tensors, and on slices whose last dim is contiguous",
      "right on any view: also transposed, stepped and broadcast",
  });
  constexpr auto extensions = std::to_array<std::string_view>({
      "tensors without elements",
      "NaN, infinity, -0 and subnormals",
      "inputs of several dtypes",
      "five to eight dims",
      "refusing calls that are invalid",
      "reversed views",
      "more than two billion elements",
  });
  static_assert(extensions.size() == extension_count);
  Facts of_levels;
  std::set<Extension> withheld;
  bool is_fast = false;
  bool is_qualified = false;
  for (const VerdictRow& row : verdict_rows(verdicts)) {
    const Facts::value_type fact(name(row.level), levels.at(static_cast<std::size_t>(row.level)));
    if (std::ranges::count(of_levels, fact) == 0) of_levels.push_back(fact);
    withheld.insert(row.withheld.begin(), row.withheld.end());
    is_qualified |= !row.qualifiers.empty();
    is_fast |= row.accuracy == Accuracy::fast;
  }
  Facts facts = std::move(of_levels);
  for (const Extension extension : withheld) {
    facts.emplace_back(
        strfmt("without {}", name(extension)),
        strfmt("not certified for {}", extensions.at(static_cast<std::size_t>(extension))));
  }
  if (is_qualified) {
    facts.emplace_back("only",
                       "the vendor's own limits: other calls were not tried, and a looser accuracy "
                       "was allowed where one is named");
  }
  if (is_fast) facts.emplace_back("fast", "judged by the looser bounds that allow fast math");
  return facts;
}

std::string certified_text(const Verdicts& verdicts) {
  std::int64_t earned = 0;
  std::int64_t pairs = 0;
  bool is_qualified = false;
  for (const VerdictRow& row : verdict_rows(verdicts)) {
    pairs += row.pairs;
    if (row.level != Level::none) earned += row.pairs;
    is_qualified |= !row.qualifiers.empty();
  }
  if (earned == 0) return "";
  return strfmt("Certified: {} of {} of op and dtype{}", grouped(earned), counted(pairs, "pair"),
                is_qualified ? ", some only within the vendor's limits" : "");
}

std::vector<std::string> claim_cells(const VerdictRow& row) {
  std::vector<std::string> dtypes;
  for (const DType dtype : row.dtypes.list()) dtypes.emplace_back(name(dtype));
  std::vector<std::string> withheld;
  withheld.reserve(row.withheld.size());
  for (const Extension extension : row.withheld) withheld.emplace_back(name(extension));
  const bool is_fast = row.level != Level::none && row.accuracy == Accuracy::fast;
  return {join(row.ops, ", "), join(dtypes, " "),
          describe(row.level, row.qualifiers) + (is_fast ? " (fast)" : ""), join(withheld, ", ")};
}

}  // namespace opcert
