#include <opcert/harness/run/measured_backend.h>

#include <opcert/harness/run/triage_runner.h>
#include <opcert/harness/support/clock.h>
#include <opcert/specs/names.h>

#include <algorithm>
#include <limits>

namespace opcert::measure {
namespace {

using workers::Death;
using workers::Reply;

constexpr std::int64_t large_elements = std::int64_t{1} << 27;

// Throws a refusal as the Error that it was.
template <class Wanted>
Wanted take(Reply reply) {
  if (const auto* refusal = std::get_if<workers::Refusal>(&reply)) throw Error(refusal->message);
  return std::get<Wanted>(std::move(reply));
}

}  // namespace

std::string_view name(MeasureStatus state) {
  constexpr auto names =
      std::to_array<std::string_view>({"passed", "failed", "known", "unsupported", "not_run"});
  return name_in(names, state);
}

MeasuredBackend::MeasuredBackend(RunOptions options)
    : options_(std::move(options)), worker_(options_, 0) {
  worker_.cancel_when([this] { return options_.stop != nullptr && *options_.stop; });
  report_.backend.name = options_.backend;
  report_.known_hits.resize(options_.known.size());
}

void MeasuredBackend::start() {
  backend_ = worker_.start().summary;
  report_.backend = backend_.info;
  for (const std::string& op : options_.ops) op_number(op);
  for (const auto& entry : options_.op_accuracy) op_number(entry.first);
  worker_.require(workers::Check{options_.known});
  if (options_.on_start) options_.on_start(backend_.info);
}

const OpSummary* MeasuredBackend::find_op(const std::string& op) const {
  const auto found = std::ranges::find(backend_.ops, op, &OpSummary::name);
  return found == backend_.ops.end() ? nullptr : &*found;
}

int MeasuredBackend::op_number(const std::string& op) const {
  if (const OpSummary* found = find_op(op)) return static_cast<int>(found - backend_.ops.data());
  std::vector<std::string> names;
  for (const OpSummary& one : backend_.ops) names.push_back(one.name);
  throw Error(unknown_name("op", op, names));
}

double MeasuredBackend::seconds_left() const {
  return options_.seconds.value_or(std::numeric_limits<double>::infinity()) - seconds_since(began_);
}

std::variant<Result, Death> MeasuredBackend::ask(const Job& job) {
  auto answer = worker_.ask(workers::Measure{encode(job)}, options_.timeout);
  auto* death = std::get_if<Death>(&answer);
  if (death == nullptr) {
    return decode_result(take<workers::Measured>(std::get<Reply>(std::move(answer))).result);
  }
  if (death->in_backend) return *death;
  if (!death->backend_ran || death->cause == Death::Cause::killed) {
    throw Error("a worker failed outside the backend: " + death->outcome.message + '\n' +
                worker_.output());
  }
  death->outcome.message = "after the backend had returned, " + death->outcome.message;
  return *death;
}

Outcome MeasuredBackend::try_case(const Case& test, std::optional<double> timeout) {
  auto answer = worker_.ask(workers::Batch{op_number(test.op), {0}, {test}},
                            timeout.value_or(options_.timeout));
  if (const auto* death = std::get_if<Death>(&answer)) {
    if (death->in_backend || death->cause != Death::Cause::killed) return death->outcome;
    return {.status = Status::not_run, .message = "the system killed the worker"};
  }
  const auto results = take<workers::Results>(std::get<Reply>(std::move(answer)));
  if (!results.failures.empty()) return results.failures.front().outcome;
  const OpReport& tally = results.tally;
  if (tally.counts.passed > 0) return {};
  return {.status = tally.counts.unsupported > 0 ? Status::unsupported : Status::not_run,
          .message = tally.skipped.empty() ? "" : tally.skipped.begin()->first};
}

std::vector<Scope> MeasuredBackend::skipped_scopes(const std::string& op, DType dtype) const {
  std::vector<Scope> scopes;
  for (const KnownFailure& known : options_.known) {
    const bool skips = known.skip || known.kinds == std::vector{Kind::hang};
    if (skips && known.op == op && known.scope.dtypes.contains(dtype)) {
      scopes.push_back(known.scope);
    }
  }
  return scopes;
}

std::optional<std::string> MeasuredBackend::why_skipped(const Case& test) {
  // With its outcome given, the case is only matched.
  const auto results = take<workers::Results>(
      worker_.require(workers::Batch{op_number(test.op), {0}, {test}, Outcome{}}));
  if (results.tally.skipped.empty()) return std::nullopt;
  return results.tally.skipped.begin()->first;
}

MeasureStatus MeasuredBackend::record(const Case& test, const Outcome& outcome) {
  const int op = op_number(test.op);
  const std::string output = worker_.output();
  // Only a worker can say what traits a case has.
  auto results =
      take<workers::Results>(worker_.require(workers::Batch{op, {failures_++}, {test}, outcome}));
  if (results.failures.empty()) {
    // A probe outside the domain may be excused. An entry that skips cases excuses none that ran.
    return results.tally.counts.unsupported > 0 ? MeasureStatus::unsupported
                                                : MeasureStatus::failed;
  }
  detail::Failure& failure = results.failures.front();
  bool known = false;
  for (std::size_t i = 0; i < options_.known.size(); ++i) {
    if (!options_.known[i].matches(test.op, outcome.kind, failure.traits)) continue;
    ++report_.known_hits[i];
    known = true;
  }
  if (known) return MeasureStatus::known;
  grouping_.add({.failure = std::move(failure),
                 .op = op,
                 .output = output,
                 .large = element_count(test) > large_elements});
  return MeasureStatus::failed;
}

void MeasuredBackend::count(const std::string& op, DType dtype, MeasureStatus state,
                            const std::string& why) {
  constexpr std::array members{&Counts::passed, &Counts::failed, &Counts::known,
                               &Counts::unsupported, &Counts::not_run};
  Counts one;
  one.*members.at(static_cast<std::size_t>(state)) = 1;
  OpReport& report = report_.ops[op];
  report.counts += one;
  report.dtypes[dtype] += one;
  if (state >= MeasureStatus::unsupported) ++report.skipped[why];
  const OpSummary* summary = find_op(op);
  if (summary != nullptr && summary->domain) report.domain = to_string(*summary->domain);
}

void MeasuredBackend::mark_incomplete(const std::string& why) {
  if (report_.complete) report_.incomplete_reason = why;
  report_.complete = false;
}

Report MeasuredBackend::finish() {
  try {
    while (const auto observed = grouping_.take([&](const auto&) { return seconds_left() > 0; })) {
      const detail::Failure& failure = observed->failure;
      workers::TriageJob job{observed->op, failure.test, failure.outcome};
      job.failing.expect.reset();
      for (const KnownFailure& known : options_.known) {
        if (known.op == failure.test.op) job.known.push_back(known);
      }
      detail::TriageLimits limits{.timeout = options_.timeout, .large = observed->large};
      if (options_.seconds) limits.seconds_left = seconds_left();
      if (options_.on_progress) options_.on_progress({.activity = "shrinking " + failure.test.op});
      const bool shrinks = failure.outcome.kind != Kind::reference_mismatch;
      grouping_.conclude(
          *observed, shrinks ? detail::run_triage(worker_, std::move(job), limits) : std::nullopt);
    }
  } catch (const workers::Cancelled&) {
    mark_incomplete("interrupted");
  }
  report_.findings = std::move(grouping_).findings();
  report_.seconds = seconds_since(began_);
  return std::move(report_);
}

}  // namespace opcert::measure
