#include "zoo/trigger.h"

#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/value_classes.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

namespace opcert::zoo {
namespace {

// Clauses that no condition stands for.
constexpr auto phrases = std::to_array<std::string_view>(
    {"equal values", "close together", "certain values", "after an earlier call", "at times"});

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream{std::string(text)};
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

// Of all the ops' dtypes, those that the specimen is called with.
DTypeSet dtypes_of(const Specimen& specimen) {
  static const std::vector<OpSpec> specs = builtin_specs();
  return std::ranges::find(specs, specimen.op, &OpSpec::name)->dtypes &
         from_c(specimen.domain).dtypes;
}

bool names_dtypes(const Specimen& specimen, const std::string& item, DTypeSet said) {
  DTypeSet named;
  for (const std::string& one : split(item.substr(item.find('=') + 1), ',')) {
    named = named | DTypeSet{parse_dtype(one)};
  }
  const DTypeSet all = dtypes_of(specimen);
  return (said & all) == (item.starts_with("dtypes!") ? all - named : all & named);
}

// A threshold of values is told to within a factor of 2, and "*" is one that the kernel's source
// does not show.
bool means(const std::string& item, std::string condition) {
  if (condition.starts_with('!') && condition.ends_with(":non-contiguous")) {
    condition = condition.substr(1, condition.find(':')) + "contiguous";
  }
  const std::size_t length = item.find_first_of("<>") + 1;
  if (length == 0 || item.compare(0, length, condition, 0, length) != 0) return item == condition;
  if (item.ends_with('*')) return true;
  if (value_property(item).empty()) return item == condition;
  const double ratio = (std::abs(std::stod(item.substr(length))) + 1) /
                       (std::abs(std::stod(condition.substr(length))) + 1);
  return ratio >= 0.5 && ratio <= 2.01;
}

}  // namespace

const Finding* main_finding(const Specimen& specimen, const Report& report) {
  const Finding* main = nullptr;
  for (const Finding& finding : report.findings) {
    if (finding.outcome.kind != specimen.kinds.front()) continue;
    if (main == nullptr || finding.count > main->count) main = &finding;
  }
  return main;
}

std::string difference(const Specimen& specimen, const Diagnosis& diagnosis) {
  std::vector<std::string> said = diagnosis.scope.conditions;
  for (const std::string_view phrase : phrases) {
    if (diagnosis.text.find(phrase) != std::string::npos) said.emplace_back(phrase);
  }
  if (!(dtypes_of(specimen) - diagnosis.scope.dtypes).empty()) said.emplace_back("dtypes");
  std::vector<std::string> faults;
  for (const std::string_view item : specimen.trigger) {
    const bool optional = item.starts_with('?');
    std::size_t found = 0;
    for (const std::string& way : split(item.substr(optional ? 1 : 0), '|')) {
      found += std::erase_if(said, [&](const std::string& one) {
        return one == "dtypes" && way.starts_with(one)
                   ? names_dtypes(specimen, way, diagnosis.scope.dtypes)
                   : means(way, one);
      });
    }
    if (found == 0 && !optional) faults.push_back("lacks " + std::string(item));
  }
  for (const std::string& one : said) faults.push_back("adds " + one);
  return join(faults, ", ");
}

}  // namespace opcert::zoo
