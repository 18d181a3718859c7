#include <opcert/harness/policy/known_file.h>

#include <opcert/harness/policy/toml_file.h>
#include <opcert/specs/files/case_file.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <charconv>

namespace opcert {
namespace {

// An empty list would read as "none" and act as "any".
std::vector<std::string> some_strings(const TomlValue& value) {
  std::vector<std::string> texts = value.strings();
  if (texts.empty()) throw Error(strfmt("\"{}\" is empty; leave it out to mean any", value.key));
  return texts;
}

std::int64_t count_in(const TomlValue& value) {
  std::uint32_t count = 0;
  const char* end = value.text.data() + value.text.size();
  const auto read = std::from_chars(value.text.data(), end, count);
  if (value.type == TomlValue::Type::number && read.ec == std::errc{} && read.ptr == end)
    return count;
  throw Error(strfmt("\"{}\" takes a whole number", value.key));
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
  } else if (key == "backend") {
    failure.backend = value.string();
  } else if (key == "cases") {
    entry.cases = count_in(value);
  } else if (key == "saved_case") {
    parse_cases(failure.saved_case = value.string(), key);
  } else {
    throw Error(unknown_name("key", key,
                             {"op", "dtypes", "kinds", "conditions", "reason", "flaky", "skip",
                              "profile", "backend", "cases", "saved_case"}));
  }
}

KnownEntry read_entry(const TomlValue& table, const std::string& backend) {
  if (table.type != TomlValue::Type::table) {
    throw Error(table.place + ": each known failure is a table that starts with [[known]]");
  }
  KnownEntry entry{.failure = {.place = table.place, .backend = backend}};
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
  const bool backend = wide.backend.empty() || wide.backend == narrow.backend;
  return wide.op == narrow.op && kinds && backend &&
         (narrow.scope.dtypes - wide.scope.dtypes).empty() &&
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

// `backend` is that of the file.
std::string format_entry(const KnownEntry& entry, const std::string& backend) {
  const KnownFailure& failure = entry.failure;
  std::string text = strfmt("\n[[known]]\nop = {}\n", toml_string(failure.op));
  text += list_line("kinds", names_of(failure.kinds));
  if (failure.scope.dtypes != known_dtypes) {
    text += list_line("dtypes", names_of(failure.scope.dtypes.list()));
  }
  text += list_line("conditions", failure.scope.conditions);
  if (entry.profile != Profile::quick) text += strfmt("profile = \"{}\"\n", name(entry.profile));
  if (entry.cases) text += strfmt("cases = {}\n", *entry.cases);
  if (failure.flaky) text += "flaky = true\n";
  if (failure.skip) text += "skip = true\n";
  if (failure.backend != backend) text += strfmt("backend = {}\n", toml_string(failure.backend));
  text += strfmt("reason = {}\n", toml_string(failure.reason));
  if (failure.saved_case.empty()) return text;
  return text + strfmt("saved_case = {}\n", toml_line(failure.saved_case));
}

std::string backend_of(const TomlValue& root) {
  std::string backend;
  if (const TomlValue* value = root.find("backend")) {
    value->at_place([&] { backend = value->string(); });
  }
  return backend;
}

// At most so many cases of the run match the entry that is drafted from the finding.
std::int64_t most_matches(const Finding& finding, const Report& report) {
  std::int64_t cases = 0;
  for (const Finding& other : report.findings) {
    const auto is_shared = [&](Kind kind) { return finding.case_kinds.contains(kind); };
    if (other.smallest.op == finding.smallest.op &&
        std::ranges::any_of(other.case_kinds, is_shared) &&
        !(other.scope.dtypes & finding.scope.dtypes).empty()) {
      cases += other.count;
    }
  }
  const auto op = report.ops.find(finding.smallest.op);
  if (op == report.ops.end()) return cases;
  for (const auto& [dtype, counts] : op->second.dtypes) {
    if (finding.scope.dtypes.contains(dtype)) cases += counts.known;
  }
  return cases;
}

// One that was read from a report has only its scope.
std::vector<FindingPart> parts_of(const Finding& finding) {
  if (!finding.parts.empty()) return finding.parts;
  return {{finding.scope, finding.diagnosis.text, finding.smallest, finding.count}};
}

// On one line; empty if it would swell the file.
std::string short_case_text(const Case& test) {
  constexpr std::size_t longest = 2000;
  std::string text = format_cases({&test, 1});
  std::erase(text, '\n');
  return text.size() <= longest ? text : "";
}

}  // namespace

std::vector<KnownEntry> parse_known(std::string_view toml, const std::string& file_name) {
  const TomlValue root = parse_toml(toml, file_name);
  check_toml_format(root);
  std::vector<KnownEntry> entries;
  for (const TomlValue& value : root.items) {
    if (value.key == "format" || value.key == "backend") continue;
    if (value.key != "known") {
      throw Error(value.place + ": " +
                  unknown_name("key", value.key, {"format", "backend", "known"}));
    }
    if (value.type != TomlValue::Type::array) {
      throw Error(value.place + ": each known failure starts with [[known]], in double brackets");
    }
    for (const TomlValue& table : value.items)
      entries.push_back(read_entry(table, backend_of(root)));
  }
  return entries;
}

std::vector<KnownEntry> read_known_file(const std::filesystem::path& file) {
  return parse_known(read_toml_text(file), file.string());
}

std::vector<KnownEntry> draft_known(const Report& report, const RunOptions& options) {
  const auto* plan = std::get_if<PlanWork>(&options.work);
  // Others build on PyTorch, and may well use the file.
  const bool is_pytorch = options.backend.starts_with("torch:") && options.imports.empty();
  std::vector<KnownEntry> entries;
  for (const Finding& finding : report.findings) {
    if (!finding.diagnosis.finished) continue;
    const bool planned = plan != nullptr && plan->addresses.empty() && !finding.saved;
    const Kind kind = finding.outcome.kind;
    std::vector<Kind> kinds(finding.case_kinds.begin(), finding.case_kinds.end());
    if (!finding.case_kinds.contains(kind)) kinds.push_back(kind);
    for (const FindingPart& part : parts_of(finding)) {
      // What fuzzing or a replay found, no plan need meet.
      const bool flaky = !planned || kind == Kind::unstable;
      const std::string saved_case = flaky ? "" : short_case_text(part.example);
      // Nothing is known of the dtypes that the run left out.
      const Scope scope{part.scope.dtypes & options.dtypes, part.scope.conditions};
      entries.push_back(
          {.failure = {.op = finding.smallest.op,
                       .kinds = kinds,
                       .scope = scope,
                       .reason = part.text.empty() ? std::string(name(kind)) : part.text,
                       .flaky = flaky || (part.count == 0 && saved_case.empty()),
                       .backend = is_pytorch ? options.backend : "",
                       .saved_case = saved_case},
           .profile = planned ? plan->profile : Profile::quick});
      if (planned && report.complete)
        entries.back().cases = most_matches(finding, report) * plan->shards;
    }
  }
  return entries;
}

ExtendedKnown extend_known(std::string_view toml, const std::string& file_name,
                           std::span<const KnownEntry> entries) {
  std::vector<KnownEntry> present = parse_known(toml, file_name);
  const std::string backend = backend_of(parse_toml(toml, file_name));
  ExtendedKnown result{.toml = std::string(toml.empty() ? "format = 1\n" : toml)};
  std::string addition = result.toml.ends_with('\n') ? "" : "\n";
  for (const KnownEntry& entry : entries) {
    const auto covers = [&](const KnownEntry& old) { return subsumes(old.failure, entry.failure); };
    if (std::ranges::any_of(present, covers)) continue;
    present.push_back(entry);
    addition += format_entry(entry, backend);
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
