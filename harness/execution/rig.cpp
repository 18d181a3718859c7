#include <opcert/harness/execution/rig.h>

#include <opcert/specs/strfmt.h>

#include <array>
#include <utility>

namespace opcert::detail {
namespace {

using Phase = Activity::Phase;

// A round ends early once its calls hold this much scratch memory.
constexpr std::int64_t most_extra_bytes = 64 * mib;
// The longest delay. A plain call that took longer was loading or compiling, which it does once.
constexpr std::int64_t longest_delay = 20'000;

// Of read-back rounds that wait to be judged, for each thread and in all.
constexpr std::int64_t ring_bytes_per_thread = 32 * mib;
constexpr std::int64_t most_ring_bytes = 512 * mib;

bool is_late(Round round) { return round >= Round::late_inputs; }

}  // namespace

Rig::Rig(const Backend& backend, const ExecutorOptions& options)
    : backend_(backend.table()),
      watch_(options.watch),
      runtime_(backend_.memory_kind == OPCERT_MEMORY_CUDA ? cuda_runtime() : host_runtime()),
      own_(backend_.memory_kind == OPCERT_MEMORY_OWN ? std::make_unique<OwnMemory>(backend_)
                                                     : nullptr),
      target_{*runtime_, !own_ && runtime_->has_zones(), options.memory_limit},
      workspace_(*runtime_, own_.get()),
      loader_(*runtime_),
      bridge_(backend_, target_, own_.get(), workspace_,
              {[this] { wait(); },
               [this](bool paused) { report_calls(paused ? Phase::paused : Phase::backend); }}),
      inbox_(*runtime_),
      hold_(*runtime_),
      host_stream_{[](opcert_host_stream* stream) { static_cast<Rig*>(stream->context)->wait(); },
                   this} {}

void Rig::use(Crew* crew) {
  crew_ = crew;
  loader_.use(crew);
}

std::span<const Round> Rig::stream_rounds() const {
  static constexpr std::array rounds{Round::late_inputs, Round::late_default};
  if (!runtime_->is_host()) return rounds;
  const bool has_streams = !own_ && (backend_.flags & OPCERT_HOST_STREAMS) != 0;
  return std::span(rounds).first(has_streams ? 1 : 0);
}

void Rig::report(Phase phase, std::int64_t first, std::int64_t count) {
  if (!watch_) return;
  if (phase == Phase::harness && activity_.phase == phase && activity_.first == first &&
      activity_.count == count) {
    return;
  }
  activity_ = {phase, first, count};
  watch_(activity_);
}

// The calls made so far, of which only the last can still be at work on the host.
void Rig::report_calls(Phase phase) {
  const std::int64_t last = attempts_[called_ - 1].trial->index;
  const bool in_order = backend_.memory_kind == OPCERT_MEMORY_HOST && phase != Phase::harness;
  const std::int64_t first = in_order ? last : attempts_.front().trial->index;
  report(phase, first, last - first + 1);
}

// Indices are never late: a kernel that read poison for them would crash, not fail.
void Rig::write_inputs(bool early) {
  for (const Attempt& attempt : attempts_) {
    const Trial& trial = *attempt.trial;
    const Case& test = *trial.test;
    for (int input = 0; input < std::ssize(test.inputs); ++input) {
      if (trial.block_of[input] < 0) continue;
      const bool late =
          round_ == Round::late_inputs && param_of(trial.op->spec, test, input).role != Role::index;
      if (late == early) continue;
      loader_.write(workspace_[attempt.first_block + trial.block_of[input]],
                    test.inputs[input].layout, trial.values[input]);
    }
  }
  loader_.flush();
}

void Rig::build(Trials trials) {
  std::int64_t bytes = 0;
  double device_bytes = 0;
  for (const Trial* trial : trials) {
    bytes += trial->arena_bytes;
    device_bytes += trial->device_bytes;
  }
  target_.require(0, device_bytes);
  workspace_.open_arena(bytes);
  attempts_.reserve(trials.size());
  for (const Trial* trial : trials) {
    attempts_.push_back({.trial = trial, .first_block = workspace_.size()});
    for (const BlockPlan& plan : trial->blocks) workspace_.add(plan);
  }
  workspace_.close_arena(round_ == Round::watchful && !own_);
  for (Attempt& attempt : attempts_) attempt.first_extra = attempt.end_extra = workspace_.size();

  loader_.begin(Stream::plain);
  for (const Block& block : workspace_) loader_.poison(block);
  write_inputs(true);
  runtime_->wait(Stream::plain);  // the backend may launch on any stream
  if (own_) {
    report(Phase::waiting, trials.front()->index, trials.back()->index - trials.front()->index + 1);
    workspace_.publish();
  }
}

void Rig::queue_delay() {
  if (runtime_->is_host()) {
    inputs_owed_ = true;
    return;
  }
  const std::int64_t delay = std::min(2 * plain_microseconds_ + 100, longest_delay);
  if (round_ == Round::late_inputs) {
    loader_.begin(Stream::independent, delay);
    write_inputs(false);
  } else {
    hold_.begin(delay);
  }
}

void Rig::wait() {
  if (own_) return own_->synchronize();
  if (!is_late(round_)) return runtime_->wait_all();
  if (!runtime_->is_host()) return runtime_->wait(Stream::independent);
  const std::scoped_lock lock(late_mutex_);
  if (!std::exchange(inputs_owed_, false)) return;
  loader_.begin(Stream::independent);
  write_inputs(false);
}

void Rig::make_calls() {
  const Stream stream = is_late(round_) ? Stream::independent : Stream::plain;
  void* handle = runtime_->stream(stream);
  if (runtime_->is_host() && !stream_rounds().empty()) handle = &host_stream_;
  if (is_late(round_)) queue_delay();

  first_call_ = std::chrono::steady_clock::now();
  while (called_ < attempts_.size() && bridge_.extra_bytes() <= most_extra_bytes) {
    Attempt& attempt = attempts_[called_++];
    report_calls(Phase::backend);
    bridge_.call(attempt, handle);
  }
  if (backend_.memory_kind != OPCERT_MEMORY_HOST) report_calls(Phase::waiting);
  if (!runtime_->is_host() || own_) wait();
  if (!own_ && !is_late(round_)) report_calls(Phase::harness);
  // On the host, late inputs that nobody waited for arrive now.
  if (runtime_->is_host() && !own_) wait();
}

void Rig::read_back() {
  // The driver would copy to memory that is not pinned on one thread, and fault in each page there.
  Workspace::Relay relay{.crew = crew_};
  if (has_helpers(crew_) && round_ <= Round::watchful &&
      workspace_.packed_bytes() > Inbox::most_borrowed) {
    relay.room = inbox_.borrow(relay.bytes);
  }
  workspace_.read_back(is_late(round_) ? Stream::independent : Stream::plain, relay);
  if (is_late(round_)) {
    hold_.end();  // what it has held up is too late by now
    runtime_->wait_all();
  } else {
    const auto taken = std::chrono::steady_clock::now() - first_call_;
    plain_microseconds_ = std::chrono::duration_cast<std::chrono::microseconds>(taken).count();
  }
  report_calls(Phase::harness);
}

void Rig::release() noexcept {
  attempts_.clear();
  called_ = 0;
  inputs_owed_ = false;
  workspace_.clear();
  bridge_.clear();
}

std::vector<Verdict> Rig::run(Trials trials, Round round) {
  const auto flight = std::make_shared<Flight>();
  play(trials, round, flight, false);
  return std::move(flight->verdicts);
}

std::shared_ptr<Flight> Rig::launch(Trials trials) {
  auto flight = std::make_shared<Flight>();
  play(trials, Round::plain, flight, overlaps());
  return flight;
}

// Has the images arrive in pinned memory where they fit. True if they will outlast the round.
bool Rig::place_images(const std::shared_ptr<Flight>& flight, bool in_background) {
  const std::int64_t bytes = workspace_.packed_bytes();
  if (bytes == 0) return false;
  if (in_background) {
    const std::int64_t ring = std::min(crew_->threads() * ring_bytes_per_thread, most_ring_bytes);
    flight->images =
        inbox_.lease(bytes, ring, std::shared_ptr<Crew::Loop>(flight, &flight->judging));
  }
  if (std::byte* room = flight->images ? flight->images.get() : inbox_.borrow(bytes)) {
    workspace_.move_images(room);
  }
  return flight->images != nullptr;
}

void Rig::judge_calls(Flight& flight, bool in_background) {
  flight.verdicts.resize(called_);
  std::int64_t cost = 0;
  for (std::size_t i = 0; i < called_; ++i) cost += cost_of_a_case + attempts_[i].trial->weight / 8;
  if (!in_background) {
    return for_each(crew_, std::ssize(flight.verdicts), cost, [&](std::int64_t i) {
      flight.verdicts[i] = inspect(attempts_[i], workspace_, crew_);
    });
  }
  flight.attempts = std::move(attempts_);
  flight.blocks.assign(workspace_.begin(), workspace_.end());
  flight.extras = bridge_.clear();
  flight.judging = crew_->start(std::ssize(flight.verdicts), cost, [&flight, crew = crew_](auto i) {
    flight.verdicts[i] = inspect(flight.attempts[i], flight.blocks, crew);
  });
}

void Rig::play(Trials trials, Round round, const std::shared_ptr<Flight>& flight,
               bool in_background) {
  round_ = round;
  const std::int64_t first = trials.front()->index;
  report(Phase::harness, first, trials.back()->index - first + 1);
  try {
    build(trials);
    make_calls();
    in_background = place_images(flight, in_background);
    read_back();
    judge_calls(*flight, in_background);
  } catch (const DeviceFault& fault) {
    const std::size_t called = called_;
    release();
    if (called == 0) throw Error(strfmt("the inputs could not be built: {}", fault.what()));
    const Outcome outcome =
        is_late(round) ? Outcome::failure(Kind::wrong_stream,
                                          strfmt("on a stream of its own: {}", fault.what()))
                       : Outcome::failure(Kind::crash, fault.what());
    throw DeviceLost(outcome, first, trials[called - 1]->index - first + 1);
  } catch (...) {
    try {
      runtime_->wait_all();         // the memory is about to be used again
    } catch (const DeviceFault&) {  // NOLINT(bugprone-empty-catch): the first error says more
    }
    release();
    throw;
  }
  release();
}

void Rig::check_building(const Trial& trial) {
  round_ = Round::plain;
  Outcome outcome;
  try {
    const Trial* const only = &trial;
    build({&only, 1});
    workspace_.read_back(Stream::plain);
    report(Phase::harness, trial.index, 1);
    attempts_.front().caught = workspace_.take_trap();
    outcome = inspect_memory(attempts_.front(), workspace_, true, crew_).outcome;
  } catch (const NoRoom&) {  // NOLINT(bugprone-empty-catch): the finding stands
  } catch (const std::exception& error) {
    outcome = Outcome::failure(Kind::crash, error.what());
  }
  release();
  if (!outcome.failed()) return;
  throw Error(strfmt("the inputs of {} are wrong before any kernel runs, so {} at fault: {}",
                     trial.test->name.empty() ? trial.test->op : trial.test->name,
                     own_ ? "the backend's transfers are" : "opcert is", outcome.message));
}

}  // namespace opcert::detail
