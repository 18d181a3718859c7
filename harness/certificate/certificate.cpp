#include <opcert/harness/certificate/certificate.h>

#include <opcert/harness/certificate/eligibility.h>
#include <opcert/harness/certificate/fault_scopes.h>
#include <opcert/harness/policy/decision.h>
#include <opcert/harness/support/version.h>
#include <opcert/specs/names.h>
#include <opcert/specs/random.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <tuple>

namespace opcert {
namespace {

constexpr auto level_names = std::to_array<std::string_view>({"none", "dense", "rows", "strided"});
constexpr auto extension_names = std::to_array<std::string_view>(
    {"empty", "special-values", "promotion", "high-rank", "errors", "negative-strides", "large"});

}  // namespace

std::string_view name(Level level) { return name_in(level_names, level); }
std::string_view name(Extension extension) { return name_in(extension_names, extension); }
Level parse_level(std::string_view text) { return parse_name<Level>("level", level_names, text); }
Extension parse_extension(std::string_view text) {
  return parse_name<Extension>("extension", extension_names, text);
}

std::string describe(Level level, const Qualifiers& qualifiers) {
  if (qualifiers.empty()) return std::string(name(level));
  return strfmt("{} (only: {})", name(level), join({qualifiers.begin(), qualifiers.end()}, "; "));
}

std::string describe(const Verdict& verdict) {
  std::string text = describe(verdict.level, verdict.qualifiers);
  if (verdict.level == Level::none) return text;
  std::vector<std::string> extensions;
  extensions.reserve(verdict.extensions.size());
  for (const Extension extension : verdict.extensions) extensions.emplace_back(name(extension));
  if (!extensions.empty()) text += " + " + join(extensions, ", ");
  return verdict.accuracy == Accuracy::strict ? text
                                              : strfmt("{} ({})", text, name(verdict.accuracy));
}

std::string digest_of_plans(const std::map<std::string, PlanResults>& plan_results) {
  std::uint64_t digest = 0;
  for (const auto& [op, results] : plan_results) {
    digest = derive_seed(derive_seed(digest, op), results.plan_summary.digest);
  }
  return strfmt("{:016x}", digest);
}

Certificate certify(const RunOptions& options, const Report& report) {
  Certificate certificate{.release = std::string(version()),
                          .suite_version = std::to_string(suite_number),
                          .why_no_verdicts = why_no_verdicts(options)};
  const auto* plan = std::get_if<PlanWork>(&options.work);
  if (plan != nullptr) certificate.plan_digest = digest_of_plans(report.plan_results);
  if (plan == nullptr || !certificate.why_no_verdicts.empty()) return certificate;

  // A backend's own op has the backend's own reference, so no verdict is passed on it.
  for (const OpSpec& op : builtin_specs()) {
    const auto results = report.plan_results.find(op.name);
    if (results == report.plan_results.end()) continue;
    const DTypeSet declared = results->second.domain.value_or(Domain{.dtypes = {}}).dtypes;
    const DTypeSet dtypes = op.dtypes & declared & options.dtypes;
    if (dtypes.empty()) continue;
    const std::vector<ClassResults>& classes = certificate.classes[op.name] =
        sort_into_classes(results->second, fault_scopes(op, options, report));
    certificate.verdicts[op.name] =
        grade(classes, dtypes, plan->profile, accuracy_of(options, op.name));
  }
  if (certificate.verdicts.empty()) {
    certificate.why_no_verdicts = "the run had no op of the suite in a dtype of the backend";
  }
  return certificate;
}

std::vector<VerdictRow> verdict_rows(const Verdicts& verdicts) {
  using Key = std::tuple<int, Accuracy, Qualifiers, std::size_t, std::vector<Extension>>;
  std::map<Key, VerdictRow> rows;
  for (const auto& [op, by_dtype] : verdicts) {
    std::map<Key, std::vector<std::string>> dtypes_in;
    for (const auto& [dtype, verdict] : by_dtype) {
      VerdictRow row{verdict.level, verdict.accuracy, verdict.qualifiers};
      for (const auto& entry : verdict.withheld) row.withheld.push_back(entry.first);
      const Key key(-static_cast<int>(row.level), row.accuracy, row.qualifiers, row.withheld.size(),
                    row.withheld);
      VerdictRow& kept = rows.try_emplace(key, std::move(row)).first->second;
      ++kept.pairs;
      kept.dtypes = kept.dtypes | DTypeSet{dtype};
      dtypes_in[key].emplace_back(name(dtype));
    }
    for (const auto& [key, dtypes] : dtypes_in) {
      rows[key].ops.push_back(dtypes_in.size() == 1 ? op : strfmt("{}[{}]", op, join(dtypes, " ")));
    }
  }
  std::vector<VerdictRow> list;
  list.reserve(rows.size());
  for (auto& entry : rows) list.push_back(std::move(entry.second));
  return list;
}

}  // namespace opcert
