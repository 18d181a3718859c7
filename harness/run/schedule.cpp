#include <opcert/harness/run/schedule.h>

#include <opcert/harness/certificate/eligibility.h>
#include <opcert/harness/support/clock.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

namespace opcert::detail {
namespace {

using namespace std::chrono_literals;
using Stage = OpQueue::Stage;

// Of a run with a time limit, triage takes this share at most while cases wait: until each feature
// of each op has been tried, and afterwards.
constexpr double first_triage_share = 0.3;
constexpr double later_triage_share = 0.75;
constexpr double usual_triage_seconds = 1.5;
// A backend that hangs in so many ops, and has passed no case, is given up as a whole.
constexpr int most_hung_ops = 3;

// Cases that may wait for the compiler: in all, and in one op if that is more.
constexpr std::int64_t most_awaited = 8192;
constexpr std::int64_t least_awaited = 64;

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
      failures_(options) {}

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
  // A failure that a diagnosis does not cover needs another.
  const double mean = (triage_seconds_ + usual_triage_seconds) / (triaged_ + 1);
  const int open = failures_.unknown.open();
  const int turns = (open + slots_ - 1) / slots_;
  const double for_triage = std::max(usual_triage_seconds * open, 2 * mean * turns);
  return seconds_left() >
         std::min(for_late_failures + for_triage, first_triage_share * *options_.seconds);
}

double Schedule::triage_share() const {
  return std::ranges::all_of(queues_, &OpQueue::has_tried_each_feature) ? later_triage_share
                                                                        : first_triage_share;
}

bool Schedule::wants_cases() const {
  return (options_.first_fault ? !has_its_fault() : !failures_.unknown.is_full()) &&
         has_time_for_cases();
}

bool Schedule::awaits_scout() const {
  const auto is_held_back = [](const OpQueue& one) { return one.has_next() && !one.can_take(); };
  return has_scout_ && wants_cases() && std::ranges::any_of(queues_, is_held_back);
}

std::optional<Schedule::Task> Schedule::next(int slot) {
  std::unique_lock lock(mutex_);
  while (!over_ && !is_stopped()) {
    const bool may_get_ready = awaits_scout();
    if (std::optional<Task> task = choose(slot)) {
      ++busy_;
      return task;
    }
    over_ = busy_ == 0 && !may_get_ready;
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
    return workers::Prepare{queue->op, why_no_verdicts(options_).empty(), queue->chosen};
  }

  // Triage comes first, so that a run that is interrupted has its findings shrunk.
  OpQueue* queue = wants_cases() ? choose_queue(slot) : nullptr;
  const bool has_more = queue != nullptr || awaits_scout();
  // A statistical failure cannot be shrunk, so any other one says more of a fault that both show.
  const bool awaits_others =
      failures_.unknown.open() > 0 && gravest_ && severity(*gravest_) != Severity::pedantic;
  if (!has_more && busy_ == 0 && !awaits_others) enter_deferred();
  const bool may_pause = !options_.first_fault;
  if (!has_more ||
      (may_pause && (queue == nullptr || !options_.seconds ||
                     triage_seconds_ < triage_share() * slots_ * seconds_since(began_)))) {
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
    if (!queue.can_take() || (large_busy_ && queue.next_is_large())) continue;
    if (best == nullptr || rank(queue) < rank(*best)) best = &queue;
  }
  return best;
}

// A pedantic fault must not hide a graver one.
bool Schedule::has_its_fault() const {
  return gravest_ && options_.first_fault &&
         severity(*gravest_) <= std::min(*options_.first_fault, Severity::refusal);
}

bool Schedule::may_triage(const ObservedFailure& observed) {
  const Kind kind = observed.failure.outcome.kind;
  if (const std::optional<Severity> wanted = options_.first_fault) {
    return triages_ == 0 && kind == gravest_ && severity(kind) <= *wanted;
  }
  // Once half of the time is gone, the cases that a failure has overtaken may never run.
  const bool with_held =
      wants_cases() && (!options_.seconds || seconds_left() > *options_.seconds / 2);
  return !(observed.large && large_busy_) &&
         queue_of(observed.op).is_settled_before(observed.failure.index, with_held);
}

std::optional<ObservedFailure> Schedule::choose_failure() {
  std::optional<ObservedFailure> observed =
      failures_.unknown.take([this](const ObservedFailure& one) { return may_triage(one); });
  if (observed) {
    ++triages_;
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
  failures_.unknown.conclude(observed, std::move(finding));
  triage_seconds_ += seconds;
  ++triaged_;
  end_task(observed.large);
}

workers::Rehearse Schedule::next_to_rehearse() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(has_scout_, true)) {
    for (OpQueue& queue : queues_) queue.begin_rehearsals();
  }
  const std::int64_t most_waiting = std::max(most_awaited / std::ssize(queues_), least_awaited);
  OpQueue* behind = nullptr;
  for (OpQueue& queue : queues_) {
    if (!queue.can_rehearse(most_waiting)) continue;
    if (behind == nullptr || queue.rehearsed() < behind->rehearsed()) behind = &queue;
  }
  if (behind == nullptr) return {};
  return {behind->take_to_rehearse(),
          behind->in_order ? std::numeric_limits<std::int64_t>::max() : behind->single_features};
}

void Schedule::rehearsed(const workers::Rehearsed& reply) {
  const std::scoped_lock lock(mutex_);
  for (const auto [op, index] : reply.ready) {
    const auto queue = std::ranges::find(queues_, op, &OpQueue::op);
    if (queue != queues_.end()) queue->set_ready(index);
  }
  if (!reply.ready.empty()) changed_.notify_all();
}

void Schedule::restart_rehearsals(int op) {
  const std::scoped_lock lock(mutex_);
  for (OpQueue& queue : queues_) queue.op == op ? queue.end_rehearsals() : queue.rehearse_anew();
  changed_.notify_all();
}

void Schedule::end_rehearsals() {
  const std::scoped_lock lock(mutex_);
  for (OpQueue& queue : queues_) queue.end_rehearsals();
  changed_.notify_all();
}

void Schedule::enter(ObservedFailure observed) {
  const Kind kind = observed.failure.outcome.kind;
  if (!gravest_ || severity(kind) < severity(*gravest_)) gravest_ = kind;
  failures_.unknown.add(std::move(observed));
}

void Schedule::enter_deferred() {
  for (ObservedFailure& observed : std::exchange(deferred_, {})) enter(std::move(observed));
}

void Schedule::give_up_if_all_hangs() {
  const auto has_passed = [](const OpQueue& queue) { return queue.report.counts.passed > 0; };
  if (std::ranges::count_if(queues_, &OpQueue::has_hung) < most_hung_ops) return;
  if (std::ranges::any_of(queues_, has_passed)) return;
  why_all_given_up_ = strfmt("the backend hung in {} ops and passed no case", most_hung_ops);
  for (OpQueue& queue : queues_) queue.give_up("given up with the whole backend");
}

bool Schedule::settle(const BatchTask& batch_task, BatchResult settled) {
  const std::scoped_lock lock(mutex_);
  OpQueue& queue = queue_of(batch_task.batch.op);
  queue.record(settled);
  // A scheduler that ends a job signals its workers too, and that is no crash of the backend's.
  if (options_.journal != nullptr && !(settled.fatal && is_stopped())) {
    options_.journal->add({queue.name, queue.results.plan_summary.digest,
                           std::move(settled.indices), std::move(settled.marks),
                           std::move(settled.tally), stamps_of(settled.files)});
  }
  for (ObservedFailure& observed : settled.failures) {
    const Kind kind = observed.failure.outcome.kind;
    const bool known = failures_.count_if_known(observed);
    const Counts one{.failed = known ? 0 : 1, .known = known ? 1 : 0};
    queue.report.counts += one;
    queue.report.dtypes[observed.failure.traits.dtype] += one;
    if (!queue.results.marks.empty()) note_failure(queue.results, observed.failure, known);
    // Whoever accepts a crash wants the rest of the op tested.
    if (settled.fatal && (!known || kind == Kind::hang)) queue.charge(kind, settled.seconds_lost);
    observed.large = batch_task.large;
    if (known) continue;
    if (queue.defers && observed.failure.outcome.is_statistical) {
      deferred_.push_back(std::move(observed));
    } else {
      enter(std::move(observed));
    }
  }
  if (settled.fatal) give_up_if_all_hangs();
  return queue.why_given_up().empty();
}

workers::TriageJob Schedule::job_for(const ObservedFailure& observed) {
  const std::scoped_lock lock(mutex_);
  workers::TriageJob job = failures_.job_for(observed);
  const auto is_listed = [this](const Span& span) { return !queue_of(span.op).replayed.empty(); };
  if (queue_of(observed.op).replayed.empty()) {
    job.history = observed.history->recent(longest_history, observed.from_end);
    std::erase_if(job.history, is_listed);
    return job;
  }
  for (const auto& span : observed.history->recent(longest_replayed_history, observed.from_end)) {
    for (std::int64_t i = 0; i < span.count && is_listed(span); ++i) {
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

std::optional<Progress> Schedule::await_progress(std::chrono::milliseconds moment) {
  std::unique_lock lock(mutex_);
  if (ended_.wait_for(lock, moment, [&] { return left_ == slots_; })) return std::nullopt;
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
  enter_deferred();
  const auto* plan = std::get_if<PlanWork>(&options_.work);
  if (plan != nullptr && plan->shards > 1) report.triages = failures_.unknown.triages();
  report.findings = std::move(failures_.unknown).findings();
  report.known_hits = failures_.known_hits();

  std::string why =
      has_its_fault() ? "the run ended at its first fault" : "the time limit was reached";
  if (is_stopped()) why = "interrupted";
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
    return op.second.has(NoteKind::unknown_origin);
  };
  if (runs_the_suite(options_) && std::ranges::any_of(report.ops, origin_unknown)) {
    report.checks_not_made.emplace_back("fallback");
  }
  if (!why_all_given_up_.empty()) reasons = {why_all_given_up_};
  report.out_of_time = cut_short && reasons.empty() && options_.seconds && !is_stopped() && !error_;
  if (cut_short) reasons.insert(reasons.begin(), why);
  report.complete = reasons.empty();
  report.incomplete_reason = join(reasons, "; ");
}

}  // namespace opcert::detail
