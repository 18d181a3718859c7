// One backend on its device: builds a round of prepared cases, makes the calls, reads back and
// inspects.
#pragma once

#include <opcert/harness/device/default_stream_blocker.h>
#include <opcert/harness/execution/backend_caller.h>
#include <opcert/harness/execution/device_context.h>
#include <opcert/harness/execution/executor.h>
#include <opcert/harness/memory/readback_buffers.h>

#include <chrono>
#include <mutex>

namespace opcert::detail {

enum class CallMode : std::uint8_t {
  plain,
  watchful,  // with guard bands as wide as a batch
  // On an independent stream, which alone is waited for:
  late_inputs,   // the inputs are written after a delay on it
  late_default,  // the default stream is held up, so that work there comes too late
};

// A round whose calls are made, and which the pool may still be judging.
struct PendingBatch {
  std::vector<CallOutcome> call_outcomes;  // hold once `judging` is finished
  std::vector<CallRecord> records;
  std::vector<Block> blocks;
  std::list<BlockPlan> extras;
  std::shared_ptr<std::byte> images;
  ThreadPool::Loop judging;
};

class DeviceRunner {
 public:
  DeviceRunner(const Backend& backend, const ExecutorOptions& options);
  DeviceRunner(const DeviceRunner&) = delete;
  DeviceRunner& operator=(const DeviceRunner&) = delete;
  ~DeviceRunner() = default;

  const Target& target() const { return device_.target; }
  // The rounds that show work on a wrong stream; none if the backend has no streams.
  std::span<const CallMode> stream_modes() const;

  // One outcome per prepared case, or fewer if the backend asks for so much memory that the rest
  // must wait for another round. Throws DeviceLost, Error, and NoRoom before any call is made.
  std::vector<CallOutcome> run(PreparedCases prepared_cases, CallMode mode);
  // A plain round that leaves the judging to the pool where it can. The prepared cases must outlast
  // it.
  std::shared_ptr<PendingBatch> launch(PreparedCases prepared_cases);

  // Makes the call, and looks at nothing. Throws DeviceLost and Error.
  void rehearse(const PreparedCase& prepared);

  void use(ThreadPool* pool);
  // Whether the pool may work while the backend does. On the host it may not: a kernel there can
  // damage what the pool is reading, and the crash would be taken for that of a later call.
  bool overlaps() const { return has_helpers(pool_) && !device_.runtime->is_host(); }

  // Builds a prepared case and checks it with no call made. Throws Error if it is not what it
  // should be.
  void check_building(const PreparedCase& prepared);

  void report(Activity::Phase phase, std::int64_t first, std::int64_t count);

 private:
  // Without `pending`, it ends after the calls.
  void play(PreparedCases prepared_cases, CallMode mode,
            const std::shared_ptr<PendingBatch>& pending, bool in_background);
  void build(PreparedCases prepared_cases);
  void write_inputs(bool early);
  void queue_delay();
  void make_calls();
  bool place_images(const std::shared_ptr<PendingBatch>& pending, bool in_background);
  void read_back();
  void judge_calls(PendingBatch& pending, bool in_background);
  void wait();
  void release() noexcept;
  void report_calls(Activity::Phase phase);

  DeviceContext device_;
  const std::function<void(const Activity&)>& watch_;
  Workspace workspace_;
  BackendCaller caller_;
  ReadbackBuffers buffers_;
  DefaultStreamBlocker blocker_;
  ThreadPool* pool_ = nullptr;

  CallMode mode_ = CallMode::plain;
  std::vector<CallRecord> records_;
  std::size_t called_ = 0;
  Activity activity_;
  std::chrono::steady_clock::time_point first_call_;
  std::int64_t plain_microseconds_ = 0;  // from the first call to the read-back, in a plain round

  opcert_host_stream host_stream_;
  // That it has no context tells the host runtime that all streams will be waited for.
  opcert_host_stream ready_stream_{[](opcert_host_stream*) {}, nullptr};
  std::mutex late_mutex_;  // any of a kernel's threads may wait
  bool inputs_owed_ = false;
};

}  // namespace opcert::detail
