#include <opcert/harness/run/measured_backend.h>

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
  report_.backend.name = options_.backend;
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

workers::Results MeasuredBackend::describe(const Case& test, const Outcome& outcome,
                                           std::int64_t index) {
  const workers::Describe request{{op_number(test.op), {index}, {test}}, outcome};
  return std::get<workers::Results>(worker_.require(request));
}

double MeasuredBackend::seconds_left() const {
  return options_.seconds.value_or(std::numeric_limits<double>::infinity()) - seconds_since(began_);
}

std::variant<Result, Death> MeasuredBackend::ask(const Job& job) {
  auto answer = worker_.ask(job, options_.timeout);
  output_ = worker_.output();
  auto* death = std::get_if<Death>(&answer);
  if (death == nullptr) {
    return take<Result>(std::get<Reply>(std::move(answer)));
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
  const detail::BatchResult results =
      detail::BatchRunner(worker_, timeout.value_or(options_.timeout))
          .run(op_number(test.op), {test});
  if (!results.failures.empty()) {
    output_ = results.failures.front().output;
    return results.failures.front().failure.outcome;
  }
  const OpReport& tally = results.tally;
  if (tally.counts.passed > 0) return {};
  return {.status = tally.counts.unsupported > 0 ? Status::unsupported : Status::not_run,
          .message = tally.skipped.empty() ? "" : tally.skipped.begin()->first};
}

std::vector<Scope> MeasuredBackend::skipped_scopes(const std::string& op, DType dtype) const {
  std::vector<Scope> scopes;
  for (const KnownFailure& known : options_.known) {
    if (known.is_skipped() && known.op == op && known.scope.dtypes.contains(dtype)) {
      scopes.push_back(known.scope);
    }
  }
  return scopes;
}

std::optional<std::string> MeasuredBackend::why_skipped(const Case& test) {
  const workers::Results results = describe(test, {}, 0);
  if (results.tally.skipped.empty()) return std::nullopt;
  return results.tally.skipped.begin()->first;
}

MeasureStatus MeasuredBackend::record(const Case& test, const Outcome& outcome) {
  // Only a worker can say what traits a case has.
  workers::Results results = describe(test, outcome, failures_++);
  if (results.failures.empty()) {
    // A probe outside the domain may be excused. An entry that skips cases excuses none that ran.
    return results.tally.counts.unsupported > 0 ? MeasureStatus::unsupported
                                                : MeasureStatus::failed;
  }
  detail::ObservedFailure observed{.failure = std::move(results.failures.front()),
                                   .op = op_number(test.op),
                                   .output = output_,
                                   .large = element_count(test) > large_elements};
  inheritance_.look_up({&observed, 1});
  if (book_.count_if_known(observed)) return MeasureStatus::known;
  book_.unknown.add(std::move(observed));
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
  report.judged += one.ran();
  if (state >= MeasureStatus::unsupported) ++report.skipped[why];
  if (state == MeasureStatus::not_run && !skipped_scopes(op, dtype).empty()) ++report.excused;
  const OpSummary* summary = find_op(op);
  if (summary != nullptr && summary->domain) report.domain = to_string(*summary->domain);
}

void MeasuredBackend::mark_incomplete(const std::string& why) {
  if (report_.complete || report_.out_of_time) report_.incomplete_reason = why;
  report_.complete = report_.out_of_time = false;
}

void MeasuredBackend::mark_out_of_time() {
  if (!report_.complete) return;
  mark_incomplete("the time was up");
  report_.out_of_time = true;
}

Report MeasuredBackend::finish() {
  try {
    book_.triage_all(worker_, [this] { return std::optional(seconds_left()); });
  } catch (const workers::Cancelled&) {
    mark_incomplete("interrupted");
  }
  report_.findings = std::move(book_.unknown).findings();
  report_.known_hits = book_.known_hits();
  report_.seconds = seconds_since(began_);
  return std::move(report_);
}

}  // namespace opcert::measure
