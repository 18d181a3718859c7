#include <opcert/harness/run/schedule.h>

#include <opcert/harness/certificate/eligibility.h>
#include <opcert/harness/support/clock.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <tuple>

namespace opcert::detail {
namespace {

using namespace std::chrono_literals;
using Stage = OpQueue::Stage;

// Of a run with a time limit, triage takes this share at most while cases wait.
constexpr double triage_share = 0.3;
constexpr double usual_triage_seconds = 1.5;

constexpr std::int64_t longest_history = 1 << 14;
constexpr std::int64_t longest_replayed_history = 1 << 11;  // these travel whole

void note_failure(PlanResults& results, const Failure& failure, bool known) {
  if (known) {
    results.marks.at(failure.index) = mark::known;
  } else if (failure.outcome.earlier_call >= 0) {
    results.earlier_calls[failure.index] = failure.outcome.earlier_call;
  }
}

}  // namespace

Schedule::Schedule(const RunOptions& options, std::vector<OpQueue> queues, int slots,
                   Clock::time_point began)
    : options_(options),
      slots_(slots),
      began_(began),
      queues_(std::move(queues)),
      known_hits_(options.known.size()) {}

std::vector<int> Schedule::ops() const {
  std::vector<int> ids;
  ids.reserve(queues_.size());
  for (const OpQueue& queue : queues_) ids.push_back(queue.op);
  return ids;
}

OpQueue& Schedule::queue_of(int op) { return *std::ranges::find(queues_, op, &OpQueue::op); }

std::optional<double> Schedule::seconds_left() const {
  if (!options_.seconds) return std::nullopt;
  return *options_.seconds - seconds_since(began_);
}

bool Schedule::is_cancelled(bool running_cases) const {
  if (over_ || is_stopped()) return true;
  // Fuzzing that ends on time counts as complete, so a case that hangs has to be waited for.
  const bool fuzzing = running_cases && std::holds_alternative<FuzzWork>(options_.work);
  const double grace = fuzzing ? 2 * options_.timeout + 1 : 0.25;
  return seconds_left().value_or(0) < -grace;
}

bool Schedule::has_time_for_cases() const {
  if (!options_.seconds) return true;
  const double for_late_failures = std::min(1.0, 0.05 * *options_.seconds);
  const double for_triage = for_late_failures + usual_triage_seconds * grouping_.open();
  return seconds_left() > std::min(for_triage, triage_share * *options_.seconds);
}

std::optional<Schedule::Task> Schedule::next(int slot) {
  std::unique_lock lock(mutex_);
  while (!over_ && !is_stopped()) {
    if (std::optional<Task> task = choose(slot)) {
      ++busy_;
      return task;
    }
    over_ = busy_ == 0;
    if (over_ || seconds_left().value_or(1) <= 0) break;
    changed_.wait_for(lock, 50ms);
  }
  changed_.notify_all();
  return std::nullopt;
}

void Schedule::leave() {
  const std::scoped_lock lock(mutex_);
  ++left_;
  ended_.notify_all();
}

std::optional<Schedule::Task> Schedule::choose(int slot) {
  if (seconds_left().value_or(1) <= 0) return std::nullopt;
  if (const auto queue = std::ranges::find(queues_, Stage::unplanned, &OpQueue::stage);
      queue != queues_.end()) {
    queue->stage = Stage::planning;
    queue->planner = slot;
    activity_ = "planning " + queue->name;
    return workers::Prepare{.op = queue->op, .for_verdicts = why_no_verdicts(options_).empty()};
  }

  // Triage comes first, so that a run that is interrupted has its findings shrunk.
  OpQueue* queue = has_time_for_cases() && !grouping_.is_full() ? choose_queue(slot) : nullptr;
  if (queue == nullptr || !options_.seconds ||
      triage_seconds_ < triage_share * slots_ * seconds_since(began_)) {
    if (std::optional<ObservedFailure> observed = choose_failure()) return std::move(*observed);
  }
  if (queue == nullptr) return std::nullopt;
  BatchTask batch_task = queue->take();
  large_busy_ = large_busy_ || batch_task.large;
  activity_ = queue->name;
  return batch_task;
}

OpQueue* Schedule::choose_queue(int slot) {
  // A run that may end at any time goes breadth first. Another keeps each op with the slot that
  // has its plan, and its compiled kernels, for as long as there is other work.
  const bool breadth_first = options_.seconds || std::holds_alternative<FuzzWork>(options_.work);
  const auto rank = [&](const OpQueue& queue) {
    return std::tuple(queue.next_is_large(), !breadth_first && queue.planner != slot,
                      breadth_first ? queue.handed_out() : 0);
  };
  OpQueue* best = nullptr;
  for (OpQueue& queue : queues_) {
    if (!queue.has_next() || (large_busy_ && queue.next_is_large())) continue;
    if (best == nullptr || rank(queue) < rank(*best)) best = &queue;
  }
  return best;
}

std::optional<ObservedFailure> Schedule::choose_failure() {
  std::optional<ObservedFailure> observed = grouping_.take([&](const ObservedFailure& one) {
    return !(one.large && large_busy_) && queue_of(one.op).is_settled_before(one.failure.index);
  });
  if (observed) {
    large_busy_ = large_busy_ || observed->large;
    activity_ = strfmt("shrinking {} {}", queue_of(observed->op).name,
                       name(observed->failure.outcome.kind));
  }
  return observed;
}

void Schedule::end_task(bool large) {
  --busy_;
  if (large) large_busy_ = false;
  changed_.notify_all();
}

void Schedule::planned(int op, const workers::Prepared& plan) {
  const std::scoped_lock lock(mutex_);
  OpQueue& queue = queue_of(op);
  set_plan(queue, std::get<PlanWork>(options_.work), plan);
  if (options_.journal != nullptr) queue.restore(options_.journal->entries_of(queue.name));
  end_task(false);
}

void Schedule::ran(const BatchTask& batch_task, double seconds) {
  const std::scoped_lock lock(mutex_);
  queue_of(batch_task.batch.op).finish(batch_task, seconds);
  end_task(batch_task.large);
}

void Schedule::triaged(const ObservedFailure& observed, std::optional<Finding> finding,
                       double seconds) {
  const std::scoped_lock lock(mutex_);
  grouping_.conclude(observed, std::move(finding));
  triage_seconds_ += seconds;
  end_task(observed.large);
}

bool Schedule::is_known(const OpQueue& queue, const Failure& failure) {
  bool known = false;
  for (std::size_t i = 0; i < options_.known.size(); ++i) {
    if (!options_.known[i].matches(queue.name, failure.outcome.kind, failure.traits)) continue;
    ++known_hits_[i];
    known = true;
  }
  return known;
}

bool Schedule::settle(const BatchTask& batch_task, BatchResult settled) {
  const std::scoped_lock lock(mutex_);
  OpQueue& queue = queue_of(batch_task.batch.op);
  queue.record(settled);
  // A scheduler that ends a job signals its workers too, and that is no crash of the backend's.
  if (options_.journal != nullptr && !(settled.fatal && is_stopped())) {
    options_.journal->add({queue.name, queue.results.plan_summary.digest,
                           std::move(settled.indices), std::move(settled.marks),
                           std::move(settled.tally)});
  }
  for (ObservedFailure& observed : settled.failures) {
    const Kind kind = observed.failure.outcome.kind;
    const bool known = is_known(queue, observed.failure);
    const Counts one{.failed = known ? 0 : 1, .known = known ? 1 : 0};
    queue.report.counts += one;
    queue.report.dtypes[observed.failure.traits.dtype] += one;
    if (!queue.results.marks.empty()) note_failure(queue.results, observed.failure, known);
    // Whoever accepts a crash wants the rest of the op tested.
    if (settled.fatal && (!known || kind == Kind::hang)) queue.charge(kind, settled.seconds_lost);
    observed.large = batch_task.large;
    if (!known) grouping_.add(std::move(observed));
  }
  return queue.why_given_up().empty();
}

workers::TriageJob Schedule::job_for(const ObservedFailure& observed) {
  const std::scoped_lock lock(mutex_);
  const Failure& failure = observed.failure;
  workers::TriageJob job{observed.op, failure.test, failure.outcome};
  job.failing.expect.reset();  // it holds for this case alone
  for (const KnownFailure& known : options_.known) {
    if (known.op == failure.test.op) job.known.push_back(known);
  }
  if (!std::holds_alternative<ReplayWork>(options_.work)) {
    job.history = observed.history->recent(longest_history, observed.from_end);
    return job;
  }
  for (const auto& span : observed.history->recent(longest_replayed_history, observed.from_end)) {
    for (std::int64_t i = 0; i < span.count; ++i) {
      job.replayed_history.push_back(queue_of(span.op).replayed[span.begin + i * span.step]);
    }
  }
  return job;
}

void Schedule::abandon(std::exception_ptr error) {
  const std::scoped_lock lock(mutex_);
  if (!error_ && !over_) error_ = std::move(error);
  over_ = true;
  changed_.notify_all();
}

std::optional<Progress> Schedule::await_progress() {
  std::unique_lock lock(mutex_);
  if (ended_.wait_for(lock, 100ms, [&] { return left_ == slots_; })) return std::nullopt;
  Progress progress{.activity = activity_};
  bool total_known = true;
  for (const OpQueue& queue : queues_) {
    progress.done += queue.report.counts.total();
    progress.failed += queue.report.counts.failed;
    progress.total += queue.size().value_or(0);
    total_known = total_known && queue.size() && queue.stage == Stage::ready;
  }
  if (!total_known) progress.total = 0;
  return progress;
}

void Schedule::write(Report& report) {
  const std::scoped_lock lock(mutex_);
  const auto* plan = std::get_if<PlanWork>(&options_.work);
  if (plan != nullptr && plan->shards > 1) report.triages = grouping_.triages();
  report.findings = std::move(grouping_).findings();
  report.known_hits = known_hits_;

  std::string why = is_stopped() ? "interrupted" : "the time limit was reached";
  try {
    if (error_) std::rethrow_exception(error_);
  } catch (const workers::LoadError& error) {
    // A fault can leave a device unusable, and its finding is then worth the most.
    if (report.findings.empty()) throw;
    why = error.what();
  }

  bool cut_short = is_stopped() || error_;
  std::vector<std::string> reasons;
  for (OpQueue& queue : queues_) {
    const bool unfinished = queue.close(why) > 0 || queue.stage != Stage::ready;
    if (queue.why_given_up().empty()) {
      cut_short = cut_short || unfinished;
    } else if (unfinished || !queue.size()) {
      reasons.push_back(queue.name + " was " + queue.why_given_up());
    }
    report.ops[queue.name] = std::move(queue.report);
    if (plan != nullptr) report.plan_results[queue.name] = std::move(queue.results);
  }
  const auto origin_unknown = [](const auto& op) {
    return op.second.notes.contains("ran:unknown");
  };
  if (runs_the_suite(options_) && std::ranges::any_of(report.ops, origin_unknown)) {
    report.checks_not_made.emplace_back("fallback");
  }
  if (cut_short) reasons.insert(reasons.begin(), why);
  report.complete = reasons.empty();
  report.incomplete_reason = join(reasons, "; ");
}

}  // namespace opcert::detail
