// One backend on its device: builds a round of trials, makes the calls, reads back and inspects.
#pragma once

#include <opcert/harness/device/hold.h>
#include <opcert/harness/execution/bridge.h>
#include <opcert/harness/executor.h>
#include <opcert/harness/memory/inbox.h>

#include <chrono>
#include <mutex>

namespace opcert::detail {

enum class Round : std::uint8_t {
  plain,
  watchful,  // with guard bands as wide as a batch
  // On an independent stream, which alone is waited for:
  late_inputs,   // the inputs are written after a delay on it
  late_default,  // the default stream is held up, so that work there comes too late
};

// A round whose calls are made, and which the crew may still be judging.
struct Flight {
  std::vector<Verdict> verdicts;  // hold once `judging` is finished
  std::vector<Attempt> attempts;
  std::vector<Block> blocks;
  std::list<BlockPlan> extras;
  std::shared_ptr<std::byte> images;
  Crew::Loop judging;
};

class Rig {
 public:
  Rig(const Backend& backend, const ExecutorOptions& options);
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() = default;

  const Target& target() const { return target_; }
  // The rounds that show work on a wrong stream; none if the backend has no streams.
  std::span<const Round> stream_rounds() const;

  // One verdict per trial, or fewer if the backend asks for so much memory that the rest must wait
  // for another round. Throws DeviceLost, Error, and NoRoom before any call is made.
  std::vector<Verdict> run(Trials trials, Round round);
  // A plain round that leaves the judging to the crew where it can. The trials must outlast it.
  std::shared_ptr<Flight> launch(Trials trials);

  void use(Crew* crew);
  // Whether the crew may work while the backend does. On the host it may not: a kernel there can
  // damage what the crew is reading, and the crash would be taken for that of a later call.
  bool overlaps() const { return has_helpers(crew_) && !runtime_->is_host(); }

  // Builds a trial and checks it with no call made. Throws Error if it is not what it should be.
  void check_building(const Trial& trial);

  void report(Activity::Phase phase, std::int64_t first, std::int64_t count);

 private:
  void play(Trials trials, Round round, const std::shared_ptr<Flight>& flight, bool in_background);
  void build(Trials trials);
  void write_inputs(bool early);
  void queue_delay();
  void make_calls();
  bool place_images(const std::shared_ptr<Flight>& flight, bool in_background);
  void read_back();
  void judge_calls(Flight& flight, bool in_background);
  void wait();
  void release() noexcept;
  void report_calls(Activity::Phase phase);

  const opcert_backend& backend_;
  const std::function<void(const Activity&)>& watch_;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<OwnMemory> own_;
  Target target_;
  Workspace workspace_;
  Loader loader_;
  Bridge bridge_;
  Inbox inbox_;
  Hold hold_;
  Crew* crew_ = nullptr;

  Round round_ = Round::plain;
  std::vector<Attempt> attempts_;
  std::size_t called_ = 0;
  Activity activity_;
  std::chrono::steady_clock::time_point first_call_;
  std::int64_t plain_microseconds_ = 0;  // from the first call to the read-back, in a plain round

  opcert_host_stream host_stream_;
  std::mutex late_mutex_;  // any of a kernel's threads may wait
  bool inputs_owed_ = false;
};

}  // namespace opcert::detail
