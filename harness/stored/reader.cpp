#include <opcert/harness/stored/reader.h>

#include <opcert/harness/report/files/marks_text.h>
#include <opcert/harness/report/files/stored_names.h>
#include <opcert/harness/stored/json_values.h>
#include <opcert/specs/attribute_limits.h>
#include <opcert/specs/files/read_file.h>

#include <cerrno>
#include <limits>

namespace opcert {
namespace {

namespace fs = std::filesystem;
using stored::count;
using stored::flag;
using stored::integer;
using stored::list;
using stored::named;
using stored::named_table;
using stored::names;
using stored::optional_count;
using stored::optional_flag;
using stored::optional_text;
using stored::table;
using stored::text;

constexpr std::int64_t most_bytes = std::int64_t{256} << 20;
constexpr std::int64_t most_cases = std::int64_t{1} << 28;  // a byte each, however short the file
constexpr std::int64_t most_classes = 20'000;  // of an op; grading compares each with each
constexpr int most_shards = 1'000'000;
constexpr int most_int = std::numeric_limits<int>::max();

void check_format(const JsonValue& root) {
  if (!root.is(JsonType::object) || !root.find("format")) root.fail("this is no report of opcert");
  const JsonValue format = root.at("format");
  if (const int number = integer(format, 1, most_int); number > stored::format) {
    format.fail(strfmt("format {} is newer than this opcert, which reads format {}", number,
                       stored::format));
  }
  if (!root.find("counts") && root.find("cases")) root.fail("this is a case file, not a report");
}

Counts read_counts(const JsonValue& value) {
  return {count(value.at("passed")), count(value.at("failed")), count(value.at("known")),
          count(value.at("unsupported")), count(value.at("not_run"))};
}

void read_work(const JsonValue& root, RunOptions& options) {
  const JsonValue value = root.at("options");
  const std::string command = text(root.at("command"));
  if (command == "run") {
    PlanWork plan{.profile = named(value.at("profile"), parse_profile),
                  .shards = integer(value.at("shards"), 1, most_shards)};
    plan.shard = integer(value.at("shard"), 0, plan.shards - 1);
    if (const auto addresses = value.find("addresses")) plan.addresses = list(*addresses, text);
    options.work = plan;
  } else if (command == "fuzz") {
    FuzzWork fuzz{.small = flag(value.at("small"))};
    if (const auto cases = value.find("cases"))
      fuzz.cases = integer<std::int64_t>(*cases, 0, Domain::no_limit);
    options.work = fuzz;
  } else {
    options.work = ReplayWork{};
  }
}

RunOptions read_options(const JsonValue& root) {
  const JsonValue value = root.at("options");
  const auto accuracy = [](const JsonValue& item) { return named(item, parse_accuracy); };
  RunOptions options{
      .backend = text(value.at("backend")),
      .imports = list(value.at("imports"), text),
      .ops = list(value.at("ops"), text),
      .dtypes = stored::dtype_set(value.at("dtypes")),
      .accuracy = accuracy(value.at("accuracy")),
      .op_accuracy = table(value.at("op_accuracy"), accuracy),
      .seed = integer<std::uint64_t>(root.at("seed"), 0, std::numeric_limits<std::uint64_t>::max()),
      .jobs = integer(value.at("jobs"), 0, most_int),
      .timeout = stored::real(value.at("timeout")),
      .probe_outside = flag(value.at("probe_outside"))};
  if (const auto seconds = value.find("seconds")) options.seconds = stored::real(*seconds);
  read_work(root, options);
  return options;
}

BackendInfo read_backend(const JsonValue& value) {
  const auto parse_memory = [](std::string_view word) {
    return parse_name<opcert_memory_kind>("memory", stored::memory_names, word);
  };
  return {.name = text(value.at("name")),
          .version = text(value.at("version")),
          .device = text(value.at("device")),
          .memory = named(value.at("memory"), parse_memory),
          .file = text(value.at("file")),
          .sha256 = text(value.at("sha256")),
          .driver = text(value.at("driver")),
          .libraries = table(value.at("libraries"), text),
          .code_digest = optional_text(value, "code_digest"),
          .library_hashes = value.find("library_hashes") ? table(value.at("library_hashes"), text)
                                                         : std::map<std::string, std::string>()};
}

Domain read_domain(const JsonValue& value) {
  Domain domain;
  if (const auto dtypes = value.find("dtypes")) domain.dtypes = stored::dtype_set(*dtypes);
  if (const auto forms = value.find("forms")) {
    domain.forms = 0;
    for (const CallForm form : names(*forms, parse_call_form)) {
      domain.forms |= 1U << static_cast<unsigned>(form);
    }
  }
  if (const auto ranks = value.find("ranks")) {
    domain.ranks = 0;
    for (const JsonValue rank : *ranks) domain.ranks |= 1U << integer(rank, 0U, 0U + max_rank);
  }
  if (const auto layouts = value.find("layouts")) {
    domain.layouts = named(*layouts, [](std::string_view word) {
      return parse_name<Layouts>("layouts", stored::layout_names, word);
    });
  }
  for (const auto& [key, member] : stored::domain_sizes) {
    const auto size = value.find(key);
    if (size) domain.*member = integer<std::int64_t>(*size, 1, Domain::no_limit);
  }
  for (const auto& [key, member] : stored::domain_flags) {
    if (const auto allowed = value.find(key)) domain.*member = flag(*allowed);
  }
  if (const auto attributes = value.find("attributes")) {
    domain.attributes =
        named(*attributes, [](std::string_view all) { return both_attribute_limits("", all); });
  }
  if (const auto error = value.find("absolute_error")) domain.absolute_error = stored::real(*error);
  return domain;
}

PlanResults read_plan_results(const JsonValue& value, const PlanWork& work,
                              std::int64_t& cases_left) {
  PlanResults results;
  const std::string digest = text(value.at("digest"));
  const char* end = digest.data() + digest.size();
  if (digest.size() != 16 ||
      std::from_chars(digest.data(), end, results.plan_summary.digest, 16).ptr != end) {
    value.at("digest").fail("must be 16 hex digits");
  }
  if (const auto domain = value.find("domain")) results.domain = read_domain(*domain);
  const auto size = integer<std::int64_t>(value.at("cases"), 0, cases_left);
  cases_left -= size;
  results.marks = named(value.at("results"),
                        [&](std::string_view marks) { return parse_marks(marks, work, size); });
  const std::optional<JsonValue> calls = value.find("earlier_calls");
  if (!calls) return results;
  for (const JsonValue pair : *calls) {
    if (pair.size() != 2) pair.fail("must be a case's number and a call's");
    results.earlier_calls[count(pair.begin())] = integer(pair.begin().end(), 0, most_int);
  }
  return results;
}

OpReport read_op_details(const JsonValue& value) {
  OpReport op{.dtypes = named_table(value.at("dtypes"), parse_dtype, read_counts),
              .domain = text(value.at("domain")),
              .feature_pairs = count(value.at("feature_pairs")),
              .skipped = table(value.at("skipped"), count),
              .judged = optional_count(value, "judged"),
              .excused = optional_count(value, "excused"),
              .cut_early = optional_flag(value, "cut_early")};
  op.lacking = op.domain == "none";
  for (const auto& [note, times] : table(value.at("notes"), count))
    op.notes[parse_note(note)] = times;
  return op;
}

std::map<std::string, OpReport> read_ops(const JsonValue& root) {
  std::map<std::string, OpReport> ops = table(root.at("op_details"), read_op_details);
  // An op that one table has and the other lacks is for `verify` to speak of.
  for (const auto& [op, counts] : table(root.at("ops"), read_counts)) ops[op].counts = counts;
  return ops;
}

Report read_results(const JsonValue& root, const RunOptions& options) {
  Report report{.backend = read_backend(root.at("backend")),
                .checks_not_made = list(root.at("checks_not_made"), text),
                .complete = flag(root.at("complete")),
                .incomplete_reason = text(root.at("incomplete_reason")),
                .out_of_time = optional_flag(root, "out_of_time"),
                .seconds = stored::real(root.at("seconds")),
                .date = optional_text(root, "date"),
                .processor = optional_text(root, "processor"),
                .ops = read_ops(root),
                .findings = list(root.at("findings"), stored::finding)};
  if (const auto triages = root.find("triages")) report.triages = list(*triages, stored::finding);
  if (const auto* plan = std::get_if<PlanWork>(&options.work)) {
    std::int64_t cases_left = most_cases;
    report.plan_results = table(root.at("plans"), [&](const JsonValue& value) {
      return read_plan_results(value, *plan, cases_left);
    });
  }
  return report;
}

void read_known(const JsonValue& entries, RunRecord& record) {
  for (const JsonValue value : entries) {
    const KnownFailure failure{.op = text(value.at("op")),
                               .kinds = names(value.at("kinds"), parse_kind),
                               .scope = stored::scope(value.at("scope")),
                               .reason = text(value.at("reason")),
                               .flaky = flag(value.at("flaky")),
                               .place = text(value.at("place")),
                               .skip = optional_flag(value, "skip"),
                               .backend = optional_text(value, "backend"),
                               .saved_case = optional_text(value, "saved_case")};
    if (optional_flag(value, "saved_case_fails")) {
      record.report.known_by_saved_case.insert(record.policy.known.size());
    }
    record.policy.known.push_back({failure, named(value.at("profile"), parse_profile)});
    if (const auto cases = value.find("cases")) record.policy.known.back().cases = count(*cases);
    record.options.known.push_back(failure);
    record.report.known_hits.push_back(count(value.at("count")));
    if (flag(value.at("stale"))) record.decision.stale.push_back(failure);
  }
}

Qualifiers read_qualifiers(const JsonValue& owner) {
  const std::optional<JsonValue> value = owner.find("qualifiers");
  const std::vector<std::string> all = value ? list(*value, text) : std::vector<std::string>();
  return {all.begin(), all.end()};
}

Verdict read_verdict(const JsonValue& value) {
  Verdict verdict{.level = named(value.at("level"), parse_level),
                  .extensions = names(value.at("extensions"), parse_extension),
                  .accuracy = named(value.at("accuracy"), parse_accuracy),
                  .why_not_higher = optional_text(value, "why_not_higher"),
                  .qualifiers = read_qualifiers(value)};
  if (const auto withheld = value.find("withheld")) {
    verdict.withheld = named_table(*withheld, parse_extension, text);
  }
  return verdict;
}

ClassResults read_class(const JsonValue& value) {
  CaseClass cases{.level = named(value.at("level"), parse_level),
                  .dtypes = stored::dtype_set(value.at("dtypes"))};
  for (const Extension extension : names(value.at("extensions"), parse_extension)) {
    cases.extensions |= bit_of(extension);
  }
  if (const auto earlier = value.find("earlier_dtypes"))
    cases.earlier_dtypes = stored::dtype_set(*earlier);
  return {cases, named(value.at("results"), parse_mark_counts), optional_text(value, "fault"),
          read_qualifiers(value)};
}

Certificate read_certificate(const JsonValue& root) {
  const auto of_op = [](const JsonValue& op) { return named_table(op, parse_dtype, read_verdict); };
  Certificate certificate{.release = text(root.at("version")),
                          .suite_version = text(root.at("suite").at("version")),
                          .plan_digest = text(root.at("suite").at("plan_digest")),
                          .verdicts = table(root.at("verdicts"), of_op),
                          .why_no_verdicts = text(root.at("why_no_verdicts"))};
  if (const auto classes = root.find("classes")) {
    certificate.classes = table(*classes, [](const JsonValue& op) {
      if (op.size() > most_classes) op.fail("has too many classes");
      return list(op, read_class);
    });
  }
  if (const auto merged = root.find("merged")) {
    const int shards = certificate.merged_shards = integer(merged->at("shards"), 1, most_shards);
    certificate.missing_shards = list(
        merged->at("missing"), [&](const JsonValue& item) { return integer(item, 0, shards - 1); });
  }
  return certificate;
}

}  // namespace

StoredReport read_report(const fs::path& path) {
  std::error_code ignored;
  StoredReport stored{.file = fs::is_directory(path, ignored) ? path / "report.json" : path};
  stored.text = read_file(stored.file, most_bytes);
  const std::string file_name = stored.file.string();
  const JsonTree tree(stored.text, file_name, stored::most_nesting);
  const JsonValue root = tree.root();
  check_format(root);
  read_counts(root.at("counts"));

  RunRecord& record = stored.record;
  record.options = read_options(root);
  if (const std::string command = text(root.at("command"));
      command == "sweep" || command == "bench") {
    record.command = command;
  }
  record.policy.fail_on = named(root.at("options").at("fail_on"), parse_severity);
  record.report = read_results(root, record.options);
  record.decision = {.status = integer(root.at("exit_status"), exit_passed, exit_not_done),
                     .reason = text(root.at("result"))};
  record.certificate = read_certificate(root);
  record.out = stored.file.parent_path();
  read_known(root.at("known_failures"), record);
  return stored;
}

}  // namespace opcert
