#include <opcert/harness/execution/device_runner.h>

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

bool is_late(CallMode mode) { return mode >= CallMode::late_inputs; }

}  // namespace

DeviceRunner::DeviceRunner(const Backend& backend, const ExecutorOptions& options)
    : device_(backend.table(), options.memory_limit),
      watch_(options.watch),
      workspace_(*device_.runtime, device_.own.get()),
      caller_(device_.backend, device_.target, device_.own.get(), workspace_,
              {[this] { wait(); },
               [this](bool paused) { report_calls(paused ? Phase::paused : Phase::backend); }}),
      buffers_(*device_.runtime),
      blocker_(*device_.runtime),
      host_stream_{
          [](opcert_host_stream* stream) { static_cast<DeviceRunner*>(stream->context)->wait(); },
          this} {}

void DeviceRunner::use(ThreadPool* pool) {
  pool_ = pool;
  device_.loader.use(pool);
}

std::span<const CallMode> DeviceRunner::stream_modes() const {
  static constexpr std::array rounds{CallMode::late_inputs, CallMode::late_default};
  if (!device_.runtime->is_host()) return rounds;
  const bool has_streams = !device_.own && (device_.backend.flags & OPCERT_HOST_STREAMS) != 0;
  return std::span(rounds).first(has_streams ? 1 : 0);
}

void DeviceRunner::report(Phase phase, std::int64_t first, std::int64_t count) {
  if (!watch_) return;
  if (phase == Phase::harness && activity_.phase == phase && activity_.first == first &&
      activity_.count == count) {
    return;
  }
  activity_ = {phase, first, count};
  watch_(activity_);
}

// The calls made so far, of which only the last can still be at work on the host.
void DeviceRunner::report_calls(Phase phase) {
  const std::int64_t last = records_[called_ - 1].prepared->index;
  const bool in_order =
      device_.backend.memory_kind == OPCERT_MEMORY_HOST && phase != Phase::harness;
  const std::int64_t first = in_order ? last : records_.front().prepared->index;
  report(phase, first, last - first + 1);
}

// Indices are never late: a kernel that read poison for them would crash, not fail.
void DeviceRunner::write_inputs(bool early) {
  for (const CallRecord& record : records_) {
    const PreparedCase& prepared = *record.prepared;
    const Case& test = *prepared.test;
    for (int input = 0; input < std::ssize(test.inputs); ++input) {
      if (prepared.block_of[input] < 0) continue;
      const bool late = mode_ == CallMode::late_inputs &&
                        param_of(prepared.op->spec, test, input).role != Role::index;
      if (late == early) continue;
      device_.loader.write(workspace_[record.first_block + prepared.block_of[input]],
                           test.inputs[input].layout, prepared.values[input]);
    }
  }
  device_.loader.flush();
}

void DeviceRunner::build(PreparedCases prepared_cases) {
  std::int64_t bytes = 0;
  double device_bytes = 0;
  for (const PreparedCase* prepared : prepared_cases) {
    bytes += prepared->arena_bytes;
    device_bytes += prepared->device_bytes;
  }
  device_.target.require(0, device_bytes);
  workspace_.open_arena(bytes);
  records_.reserve(prepared_cases.size());
  for (const PreparedCase* prepared : prepared_cases) {
    records_.push_back({.prepared = prepared, .first_block = workspace_.size()});
    for (const BlockPlan& plan : prepared->blocks) workspace_.add(plan);
  }
  workspace_.close_arena(mode_ == CallMode::watchful && !device_.own);
  for (CallRecord& record : records_) record.first_extra = record.end_extra = workspace_.size();

  device_.loader.begin(Stream::plain);
  for (const Block& block : workspace_) device_.loader.poison(block);
  write_inputs(true);
  device_.runtime->wait(Stream::plain);  // the backend may launch on any stream
  if (device_.own) {
    report(Phase::waiting, prepared_cases.front()->index,
           prepared_cases.back()->index - prepared_cases.front()->index + 1);
    workspace_.publish();
  }
}

void DeviceRunner::queue_delay() {
  if (device_.runtime->is_host()) {
    inputs_owed_ = true;
    return;
  }
  const std::int64_t delay = std::min(2 * plain_microseconds_ + 100, longest_delay);
  if (mode_ == CallMode::late_inputs) {
    device_.loader.begin(Stream::independent, delay);
    write_inputs(false);
  } else {
    blocker_.begin(delay);
  }
}

void DeviceRunner::wait() {
  if (device_.own || !is_late(mode_)) return device_.wait_all();
  if (!device_.runtime->is_host()) return device_.runtime->wait(Stream::independent);
  const std::scoped_lock lock(late_mutex_);
  if (!std::exchange(inputs_owed_, false)) return;
  device_.loader.begin(Stream::independent);
  write_inputs(false);
}

void DeviceRunner::make_calls() {
  const Stream stream = is_late(mode_) ? Stream::independent : Stream::plain;
  void* handle = device_.runtime->stream(stream);
  if (device_.runtime->is_host() && !stream_modes().empty()) {
    handle = is_late(mode_) ? &host_stream_ : &ready_stream_;
  }
  if (is_late(mode_)) queue_delay();
  // Not before a wait, during which another process could take the GPU.
  if (!is_late(mode_)) device_.runtime->poison_shared_memory(stream);

  first_call_ = std::chrono::steady_clock::now();
  while (called_ < records_.size() && caller_.extra_bytes() <= most_extra_bytes) {
    CallRecord& record = records_[called_++];
    report_calls(Phase::backend);
    caller_.call(record, handle);
  }
  if (device_.backend.memory_kind != OPCERT_MEMORY_HOST) report_calls(Phase::waiting);
  if (!device_.runtime->is_host() || device_.own) wait();
  if (!device_.own && !is_late(mode_)) report_calls(Phase::harness);
  // On the host, late inputs that nobody waited for arrive now.
  if (device_.runtime->is_host() && !device_.own) wait();
}

void DeviceRunner::read_back() {
  // The driver would copy to memory that is not pinned on one thread, and fault in each page there.
  Workspace::Relay relay{.pool = pool_};
  if (has_helpers(pool_) && mode_ <= CallMode::watchful &&
      workspace_.packed_bytes() > ReadbackBuffers::most_borrowed) {
    relay.room = buffers_.borrow(relay.bytes);
  }
  workspace_.read_back(is_late(mode_) ? Stream::independent : Stream::plain, relay);
  if (is_late(mode_)) {
    blocker_.end();  // what it has held up is too late by now
    device_.runtime->wait_all();
  } else {
    const auto taken = std::chrono::steady_clock::now() - first_call_;
    plain_microseconds_ = std::chrono::duration_cast<std::chrono::microseconds>(taken).count();
  }
  report_calls(Phase::harness);
}

void DeviceRunner::release() noexcept {
  records_.clear();
  called_ = 0;
  inputs_owed_ = false;
  workspace_.clear();
  caller_.clear();
}

std::vector<CallOutcome> DeviceRunner::run(PreparedCases prepared_cases, CallMode mode) {
  const auto pending = std::make_shared<PendingBatch>();
  play(prepared_cases, mode, pending, false);
  return std::move(pending->call_outcomes);
}

std::shared_ptr<PendingBatch> DeviceRunner::launch(PreparedCases prepared_cases) {
  auto pending = std::make_shared<PendingBatch>();
  play(prepared_cases, CallMode::plain, pending, overlaps());
  return pending;
}

void DeviceRunner::rehearse(const PreparedCase& prepared) {
  use(nullptr);
  const PreparedCase* const only = &prepared;
  try {
    play({&only, 1}, CallMode::plain, nullptr, false);
  } catch (const NoRoom&) {  // NOLINT(bugprone-empty-catch): the real call will say so
  }
}

// Has the images arrive in pinned memory where they fit. True if they will outlast the round.
bool DeviceRunner::place_images(const std::shared_ptr<PendingBatch>& pending, bool in_background) {
  const std::int64_t bytes = workspace_.packed_bytes();
  if (bytes == 0) return false;
  if (in_background) {
    const std::int64_t ring = std::min(pool_->threads() * ring_bytes_per_thread, most_ring_bytes);
    pending->images =
        buffers_.lease(bytes, ring, std::shared_ptr<ThreadPool::Loop>(pending, &pending->judging));
  }
  if (std::byte* room = pending->images ? pending->images.get() : buffers_.borrow(bytes)) {
    workspace_.move_images(room);
  }
  return pending->images != nullptr;
}

void DeviceRunner::judge_calls(PendingBatch& pending, bool in_background) {
  pending.call_outcomes.resize(called_);
  std::int64_t cost = 0;
  for (std::size_t i = 0; i < called_; ++i)
    cost += cost_of_a_case + records_[i].prepared->weight / 8;
  if (!in_background) {
    return for_each(pool_, std::ssize(pending.call_outcomes), cost, [&](std::int64_t i) {
      pending.call_outcomes[i] = inspect(records_[i], workspace_, pool_);
    });
  }
  pending.records = std::move(records_);
  pending.blocks.assign(workspace_.begin(), workspace_.end());
  pending.extras = caller_.clear();
  pending.judging =
      pool_->start(std::ssize(pending.call_outcomes), cost, [&pending, pool = pool_](auto i) {
        pending.call_outcomes[i] = inspect(pending.records[i], pending.blocks, pool);
      });
}

void DeviceRunner::play(PreparedCases prepared_cases, CallMode mode,
                        const std::shared_ptr<PendingBatch>& pending, bool in_background) {
  mode_ = mode;
  const std::int64_t first = prepared_cases.front()->index;
  report(Phase::harness, first, prepared_cases.back()->index - first + 1);
  try {
    build(prepared_cases);
    make_calls();
    if (!pending) return release();
    in_background = place_images(pending, in_background);
    read_back();
    judge_calls(*pending, in_background);
  } catch (const DeviceFault& fault) {
    const std::size_t called = called_;
    release();
    if (called == 0) throw Error(strfmt("the inputs could not be built: {}", fault.what()));
    const Outcome outcome =
        is_late(mode) ? Outcome::failure(Kind::wrong_stream,
                                         strfmt("on a stream of its own: {}", fault.what()))
                      : Outcome::failure(Kind::crash, fault.what());
    throw DeviceLost(outcome, first, prepared_cases[called - 1]->index - first + 1);
  } catch (...) {
    try {
      device_.runtime->wait_all();  // the memory is about to be used again
    } catch (const DeviceFault&) {  // NOLINT(bugprone-empty-catch): the first error says more
    }
    release();
    throw;
  }
  release();
}

void DeviceRunner::check_building(const PreparedCase& prepared) {
  mode_ = CallMode::plain;
  Outcome outcome;
  try {
    const PreparedCase* const only = &prepared;
    build({&only, 1});
    workspace_.read_back(Stream::plain);
    report(Phase::harness, prepared.index, 1);
    records_.front().caught = workspace_.take_trap();
    outcome = inspect_memory(records_.front(), workspace_, true, pool_).outcome;
  } catch (const NoRoom&) {  // NOLINT(bugprone-empty-catch): the finding stands
  } catch (const std::exception& error) {
    outcome = Outcome::failure(Kind::crash, error.what());
  }
  release();
  if (!outcome.failed()) return;
  throw Error(strfmt("the inputs of {} are wrong before any kernel runs, so {} at fault: {}",
                     prepared.test->name.empty() ? prepared.test->op : prepared.test->name,
                     device_.own ? "the backend's transfers are" : "opcert is", outcome.message));
}

}  // namespace opcert::detail
