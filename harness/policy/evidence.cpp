#include <opcert/harness/policy/evidence.h>

#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

// So few cases of a shard or of counted fuzzing may all be invalid, empty or unsupported by chance.
constexpr std::int64_t small_sample = 20;

enum class Asked : std::uint8_t {
  suite,     // whole plans, or fuzzing for a time
  sample,    // a shard, or a number of random cases
  cases,     // these very cases
  measures,  // sweeps or benchmarks
};

Asked asked_of(const RunOptions& options) {
  if (const auto* plan = std::get_if<PlanWork>(&options.work)) {
    if (!plan->addresses.empty()) return Asked::cases;
    return plan->shards > 1 ? Asked::sample : Asked::suite;
  }
  if (const auto* fuzz = std::get_if<FuzzWork>(&options.work)) {
    return fuzz->cases ? Asked::sample : Asked::suite;
  }
  return std::get<ReplayWork>(options.work).cases.empty() ? Asked::measures : Asked::cases;
}

std::string with_commonest_reason(const std::string& what, const OpReport& op) {
  const auto commonest =
      std::ranges::max_element(op.skipped, {}, [](const auto& entry) { return entry.second; });
  if (commonest == op.skipped.end()) return what;
  return strfmt("{} ({})", what, commonest->first.substr(0, commonest->first.find('\n')));
}

// Empty if the op lacks nothing. One that is not `named` is in the run as one of the backend's.
std::string lack_of(const OpReport& op, bool named, const RunOptions& options) {
  const Counts& counts = op.counts;
  const Asked asked = asked_of(options);
  if (op.lacking) return "the backend does not have it";
  if (op.cut_early) return "the run ended before each feature had been tried";
  if (asked == Asked::cases) {
    if (const std::int64_t left = counts.not_run - op.excused; left > 0) {
      return with_commonest_reason(counted(left, "case") + " could not be run", op);
    }
    return counts.ran() + op.excused > 0 ? "" : with_commonest_reason("no case ran", op);
  }
  if (op.judged > 0 || op.excused > 0) return "";
  if (asked == Asked::sample && counts.total() < small_sample && counts.not_run == 0) return "";
  // The backend need not have each of its ops for the dtypes or the workloads that were chosen.
  const bool narrowed = !(all_dtypes - options.dtypes).empty() || asked == Asked::measures;
  if (narrowed && !named && counts.not_run == 0) return "";
  return with_commonest_reason("no valid call was judged", op);
}

std::string listed(std::vector<std::string> ops) {
  constexpr std::size_t most_listed = 8;
  if (ops.size() <= most_listed) return join(ops, ", ");
  const std::size_t more = ops.size() - most_listed;
  ops.resize(most_listed);
  return strfmt("{} and {} more", join(ops, ", "), more);
}

}  // namespace

std::string missing_evidence(const Report& report, const RunOptions& options) {
  // Hangs that a broad entry accepts must not stand in for the cases that they kept from running.
  if (!report.complete && !report.out_of_time) return report.incomplete_reason;

  std::map<std::string, std::vector<std::string>> ops_by_lack;
  std::int64_t judged = 0;
  for (const auto& [op, result] : report.ops) {
    const bool named = std::ranges::count(options.ops, op) > 0;
    // PyTorch has no gradient for it.
    if (!named && op.ends_with(gradient_suffix) && result.counts.total() == 0) continue;
    const std::string lack = lack_of(result, named, options);
    if (!lack.empty()) ops_by_lack[lack].push_back(op);
    judged += result.judged;
  }
  for (const std::string& op : options.ops) {
    if (!report.ops.contains(op)) ops_by_lack["the run has no case of it"].push_back(op);
  }
  std::vector<std::string> parts;
  if (report.counts().ran() == 0) parts.emplace_back("no case ran");
  for (const auto& [lack, ops] : ops_by_lack) {
    if (parts.size() < 3) parts.push_back(strfmt("{}: {}", listed(ops), lack));
  }
  const auto* plan = std::get_if<PlanWork>(&options.work);
  const bool is_part = asked_of(options) == Asked::cases || (plan != nullptr && plan->shards > 1);
  if (parts.empty() && judged == 0 && !is_part) return "no valid call was judged";
  return join(parts, "; ");
}

std::string limits_of_a_pass(const Report& report, const RunOptions& options) {
  const Counts counts = report.counts();
  std::string text = report.complete ? "" : ", in an incomplete run";
  if (const auto* plan = std::get_if<PlanWork>(&options.work);
      plan != nullptr && plan->shards > 1) {
    text += strfmt(", in shard {}/{}", plan->shard, plan->shards);
  }
  if (counts.ran() < counts.total()) {
    text += strfmt("; {} of {} ran", grouped(counts.ran()), counted(counts.total(), "case"));
    if (counts.unsupported > 0) text += strfmt(", {} unsupported", grouped(counts.unsupported));
  }
  std::vector<std::string> fallbacks;
  for (const auto& [op, result] : report.ops) {
    if (result.has(NoteKind::fallback)) fallbacks.push_back(op);
  }
  return fallbacks.empty() ? text : text + "; a fallback ran for " + listed(fallbacks);
}

}  // namespace opcert
