#include <opcert/harness/policy/settings.h>

#include <opcert/harness/policy/toml_file.h>
#include <opcert/specs/names.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <set>

namespace opcert {
namespace {

constexpr int most_jobs = 1024;
constexpr int most_shards = 1'000'000;
constexpr double most_seconds = 1e9;  // clocks that count nanoseconds overflow at 9e9

template <class Number>
std::optional<Number> to_number(std::string_view text) {
  Number value{};
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  if (result.ec != std::errc{} || result.ptr != text.data() + text.size()) return std::nullopt;
  return value;
}

template <class Integer>
Integer parse_integer(std::string_view text, Integer least,
                      Integer most = std::numeric_limits<Integer>::max()) {
  const auto value = to_number<Integer>(text);
  if (value && *value >= least && *value <= most) return *value;
  throw Error(strfmt("expected a whole number from {} to {}, got \"{}\"", least, most, text));
}

double parse_seconds(std::string_view text) {
  const auto value = to_number<double>(text);
  if (value && *value > 0 && *value <= most_seconds) return *value;
  throw Error(strfmt("expected seconds, above 0 and at most {}, got \"{}\"", most_seconds, text));
}

void parse_shard(std::string_view text, PlanWork& plan) {
  const std::size_t slash = text.find('/');
  const auto shard = to_number<int>(text.substr(0, slash));
  const auto shards = to_number<int>(slash == std::string_view::npos ? "" : text.substr(slash + 1));
  if (!shard || !shards || *shard < 0 || *shard >= *shards || *shards > most_shards) {
    throw Error(strfmt("expected I/N, with I from 0 to N - 1, such as 0/4; got \"{}\"", text));
  }
  plan.shard = *shard;
  plan.shards = *shards;
}

// Never empty: an unset shell variable must not come to mean "all".
std::vector<std::string> split_names(std::string_view text) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (std::size_t begin = 0; begin < text.size();) {
    const std::size_t end = std::min(text.find_first_of(", \t\r\n", begin), text.size());
    const std::string word(text.substr(begin, end - begin));
    if (!word.empty() && seen.insert(word).second) names.push_back(word);
    begin = end + 1;
  }
  if (names.empty()) throw Error("expected one or more names");
  return names;
}

std::string non_empty(std::string_view text) {
  if (text.empty()) throw Error("the value is empty");
  return std::string(text);
}

// A backend's name may be a path, or end in one.
std::string backend_from(const std::filesystem::path& folder, const std::string& backend) {
  constexpr std::string_view python = "python:";
  if (backend.starts_with(python)) {
    if (!backend.ends_with(".py")) return backend;
    return std::string(python) + (folder / backend.substr(python.size())).string();
  }
  const bool is_path = backend.find_first_of("/.") != std::string::npos;
  return is_path && !backend.starts_with("torch:") ? (folder / backend).string() : backend;
}

void apply_config_value(Settings& settings, const TomlValue& value,
                        const std::filesystem::path& folder) {
  std::string key = value.key;
  std::ranges::replace(key, '_', '-');
  if (key == "backend") {
    apply_setting(settings, key, backend_from(folder, non_empty(value.string())));
  } else if (key == "out" || key == "known") {
    apply_setting(settings, key, (folder / non_empty(value.string())).string());
  } else if (key == "ops" || key == "dtypes" || key == "import") {
    apply_setting(settings, key, join(value.strings(), ","));
  } else if (key == "accuracy" && value.type == TomlValue::Type::table) {
    throw Error("\"accuracy\" is that of all ops; that of single ops goes in [op-accuracy]");
  } else if (key == "accuracy" || key == "profile" || key == "fail-on") {
    apply_setting(settings, key, value.string());
  } else if (key == "seed" || key == "jobs" || key == "timeout") {
    if (value.text.empty()) throw Error(strfmt("\"{}\" takes a number", key));
    apply_setting(settings, key, value.text);
  } else {
    throw Error(
        unknown_name("key", value.key,
                     {"accuracy", "backend", "dtypes", "fail-on", "format", "import", "jobs",
                      "known", "op-accuracy", "ops", "out", "profile", "seed", "timeout"}));
  }
}

}  // namespace

void apply_setting(Settings& settings, std::string_view name, std::string_view text) {
  RunOptions& options = settings.run;
  if (name == "backend") {
    options.backend = non_empty(text);
  } else if (name == "import") {
    options.imports = split_names(text);
  } else if (name == "ops") {
    options.ops = split_names(text);
  } else if (name == "dtypes") {
    options.dtypes = {};
    for (const std::string& word : split_names(text)) {
      options.dtypes = options.dtypes | DTypeSet{parse_dtype(word)};
    }
  } else if (name == "accuracy") {
    options.accuracy = parse_accuracy(text);
    options.op_accuracy.clear();
  } else if (name == "jobs") {
    options.jobs = parse_integer(text, 1, most_jobs);
  } else if (name == "timeout") {
    options.timeout = parse_seconds(text);
  } else if (name == "seconds") {
    options.seconds = parse_seconds(text);
  } else if (name == "seed") {
    settings.seed = parse_integer<std::uint64_t>(text, 0);
  } else if (name == "profile") {
    settings.plan.profile = parse_profile(text);
  } else if (name == "shard") {
    parse_shard(text, settings.plan);
  } else if (name == "case") {
    settings.plan.addresses = split_names(text);
  } else if (name == "cases") {
    settings.fuzz.cases = parse_integer<std::int64_t>(text, 1);
  } else if (name == "small") {
    settings.fuzz.small = true;
  } else if (name == "probe-outside") {
    options.probe_outside = true;
  } else if (name == "fail-on") {
    settings.fail_on = parse_severity(text);
  } else if (name == "out") {
    settings.out = non_empty(text);
  } else if (name == "known") {
    settings.known = non_empty(text);
  } else {
    throw Error(unknown_name("setting", name, {}));
  }
}

void apply_config(Settings& settings, std::string_view toml, const std::filesystem::path& file) {
  const TomlValue root = parse_toml(toml, file.string());
  check_toml_format(root);
  std::map<std::string, Accuracy> op_accuracy;
  for (const TomlValue& value : root.items) {
    if (value.key == "op-accuracy" || value.key == "op_accuracy") {
      if (value.type != TomlValue::Type::table) {
        throw Error(value.place + ": [op-accuracy] is a table of lines such as OP = \"fast\"");
      }
      for (const TomlValue& op : value.items) {
        op.at_place([&] { op_accuracy[op.key] = parse_accuracy(op.string()); });
      }
    } else if (value.key != "format") {
      value.at_place([&] { apply_config_value(settings, value, file.parent_path()); });
    }
  }
  settings.run.op_accuracy = op_accuracy;
}

}  // namespace opcert
