#include <opcert/harness/policy/known_file.h>

#include <opcert/harness/policy/toml_file.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

// An empty list would read as "none" and act as "any".
std::vector<std::string> some_strings(const TomlValue& value) {
  std::vector<std::string> texts = value.strings();
  if (texts.empty()) throw Error(strfmt("\"{}\" is empty; leave it out to mean any", value.key));
  return texts;
}

void read_member(const TomlValue& value, KnownEntry& entry) {
  KnownFailure& failure = entry.failure;
  const std::string& key = value.key;
  if (key == "op") {
    failure.op = value.string();
  } else if (key == "dtypes") {
    failure.scope.dtypes = {};
    for (const std::string& text : some_strings(value)) {
      failure.scope.dtypes = failure.scope.dtypes | DTypeSet{parse_dtype(text)};
    }
  } else if (key == "kinds") {
    for (const std::string& text : some_strings(value)) failure.kinds.push_back(parse_kind(text));
  } else if (key == "conditions") {
    failure.scope.conditions = value.strings();
  } else if (key == "reason") {
    failure.reason = value.string();
  } else if (key == "flaky") {
    failure.flaky = value.boolean();
  } else if (key == "skip") {
    failure.skip = value.boolean();
  } else if (key == "profile") {
    entry.profile = parse_profile(value.string());
  } else {
    throw Error(unknown_name(
        "key", key, {"op", "dtypes", "kinds", "conditions", "reason", "flaky", "skip", "profile"}));
  }
}

KnownEntry read_entry(const TomlValue& table) {
  if (table.type != TomlValue::Type::table) {
    throw Error(table.place + ": each known failure is a table that starts with [[known]]");
  }
  KnownEntry entry{.failure = {.place = table.place}};
  for (const TomlValue& value : table.items) value.at_place([&] { read_member(value, entry); });
  if (entry.failure.op.empty()) throw Error(table.place + ": the entry needs an \"op\"");
  if (entry.failure.reason.find_first_not_of(" \t\r\n") == std::string::npos) {
    throw Error(table.place + ": the entry needs a \"reason\"");
  }
  return entry;
}

template <class T>
bool all_among(const std::vector<T>& some, const std::vector<T>& all) {
  return std::ranges::all_of(some, [&](const T& one) { return std::ranges::count(all, one) > 0; });
}

// Whether `wide` matches every failure that `narrow` does.
bool subsumes(const KnownFailure& wide, const KnownFailure& narrow) {
  const bool kinds =
      wide.kinds.empty() || (!narrow.kinds.empty() && all_among(narrow.kinds, wide.kinds));
  return wide.op == narrow.op && kinds && (narrow.scope.dtypes - wide.scope.dtypes).empty() &&
         all_among(wide.scope.conditions, narrow.scope.conditions);
}

std::string list_line(std::string_view key, std::vector<std::string> texts) {
  if (texts.empty()) return "";
  for (std::string& text : texts) text = toml_string(text);
  return strfmt("{} = [{}]\n", key, join(texts, ", "));
}

template <class T>
std::vector<std::string> names_of(const std::vector<T>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const T value : values) names.emplace_back(name(value));
  return names;
}

std::string format_entry(const KnownEntry& entry) {
  const KnownFailure& failure = entry.failure;
  std::string text = strfmt("\n[[known]]\nop = {}\n", toml_string(failure.op));
  text += list_line("kinds", names_of(failure.kinds));
  if (failure.scope.dtypes != all_dtypes) {
    text += list_line("dtypes", names_of(failure.scope.dtypes.list()));
  }
  text += list_line("conditions", failure.scope.conditions);
  if (entry.profile != Profile::quick) text += strfmt("profile = \"{}\"\n", name(entry.profile));
  if (failure.flaky) text += "flaky = true\n";
  return text + strfmt("reason = {}\n", toml_string(failure.reason));
}

}  // namespace

std::vector<KnownEntry> parse_known(std::string_view toml, const std::string& file_name) {
  const TomlValue root = parse_toml(toml, file_name);
  check_toml_format(root);
  std::vector<KnownEntry> entries;
  for (const TomlValue& value : root.items) {
    if (value.key == "format") continue;
    if (value.key != "known") {
      throw Error(value.place + ": " + unknown_name("key", value.key, {"format", "known"}));
    }
    if (value.type != TomlValue::Type::array) {
      throw Error(value.place + ": each known failure starts with [[known]], in double brackets");
    }
    for (const TomlValue& table : value.items) entries.push_back(read_entry(table));
  }
  return entries;
}

std::vector<KnownEntry> draft_known(const Report& report, const RunOptions& options) {
  const auto* plan = std::get_if<PlanWork>(&options.work);
  std::vector<KnownEntry> entries;
  for (const Finding& finding : report.findings) {
    const Kind kind = finding.outcome.kind;
    const std::string& diagnosis = finding.diagnosis.text;
    std::vector<Kind> kinds(finding.case_kinds.begin(), finding.case_kinds.end());
    if (!finding.case_kinds.contains(kind)) kinds.push_back(kind);
    // What fuzzing or a replay found, no plan need meet.
    const bool flaky = plan == nullptr || !finding.reproduced || kind == Kind::unstable;
    // Nothing is known of the dtypes that the run left out.
    const Scope scope{finding.scope.dtypes & options.dtypes, finding.scope.conditions};
    entries.push_back(
        {.failure = {.op = finding.smallest.op,
                     .kinds = kinds,
                     .scope = scope,
                     .reason = diagnosis.empty() ? std::string(name(kind)) : diagnosis,
                     .flaky = flaky},
         .profile = plan != nullptr ? plan->profile : Profile::quick});
  }
  return entries;
}

ExtendedKnown extend_known(std::string_view toml, const std::string& file_name,
                           std::span<const KnownEntry> entries) {
  std::vector<KnownEntry> present = parse_known(toml, file_name);
  ExtendedKnown result{.toml = std::string(toml.empty() ? "format = 1\n" : toml)};
  std::string addition = result.toml.ends_with('\n') ? "" : "\n";
  for (const KnownEntry& entry : entries) {
    const auto covers = [&](const KnownEntry& old) { return subsumes(old.failure, entry.failure); };
    if (std::ranges::any_of(present, covers)) continue;
    present.push_back(entry);
    addition += format_entry(entry);
    ++result.added;
  }
  if (result.added == 0) return result;

  const bool crlf = toml.find("\r\n") != std::string_view::npos;
  for (const char c : addition) {
    if (c == '\n' && crlf) result.toml += '\r';
    result.toml += c;
  }
  try {
    parse_known(result.toml, file_name);
  } catch (const Error& error) {
    // As after `known = [...]`, which TOML does not let [[known]] continue.
    throw Error(strfmt("cannot add [[known]] tables to {}: {}", file_name, error.what()));
  }
  return result;
}

}  // namespace opcert
