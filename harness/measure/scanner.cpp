#include <opcert/harness/measure/scanner.h>

#include <opcert/harness/measure/grader.h>
#include <opcert/harness/support/clock.h>

#include <algorithm>
#include <cfenv>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace opcert::sweep {
namespace {

using measure::Segment;

// One thread's resident case, which it lends to the calling thread for each piece.
struct Lane {
  Lane(measure::MeasureDevice& measure_device, const Op& op, const measure::Scan& job)
      : resident(measure_device, op, job.call, job.accuracy),
        grader(op, resident.prepared().reference_call()) {}

  measure::ResidentCase resident;
  Grader grader;
  Places piece;
  bool lent = false;
  bool has_results = false;
  std::condition_variable returned;
};

class Scanner {
 public:
  Scanner(measure::MeasureDevice& measure_device, const Op& op, const measure::Scan& job)
      : device_(measure_device), job_(job), next_(job.begin), result_{.end = job.end} {
    const std::int64_t pieces = (job.end - 1) / job.piece - job.begin / job.piece + 1;
    const std::int64_t lanes = std::min<std::int64_t>(job.threads, pieces);
    measure_device.allow_elements(lanes * element_count(job.call));
    while (std::ssize(lanes_) < lanes) lanes_.emplace_back(measure_device, op, job);
  }

  measure::Scanned run() {
    std::vector<std::jthread> threads;
    try {
      for (Lane& lane : lanes_) {
        const std::scoped_lock lock(mutex_);
        threads.emplace_back([this, &lane] { work(lane); });
        ++working_;
      }
      serve();
    } catch (...) {
      abandon();
    }
    threads.clear();
    if (error_) std::rethrow_exception(error_);

    result_.end = std::min(result_.end, next_);
    std::erase_if(result_.segments, [&](const Segment& one) { return one.first >= result_.end; });
    std::ranges::sort(result_.segments, {}, &Segment::first);
    return std::move(result_);
  }

 private:
  void work(Lane& lane) {
    // A thread inherits the mode of its maker, where a backend may have turned subnormals off.
    std::fesetenv(FE_DFL_ENV);
    try {
      const InputSpec& input = job_.call.inputs[0];
      while (claim(lane)) {
        Patterns(input.dtype).fill(lane.resident.input_image(), lane.piece, input.layout.numel());
        if (lend(lane)) grade(lane);
      }
    } catch (...) {
      abandon();
    }
    const std::scoped_lock lock(mutex_);
    --working_;
    wanted_.notify_one();
  }

  bool claim(Lane& lane) {
    const std::scoped_lock lock(mutex_);
    const bool late = next_ > job_.begin && seconds_since(began_) > job_.seconds;
    if (error_ || late || next_ >= result_.end) return false;
    lane.piece = {next_, std::min(next_ - next_ % job_.piece + job_.piece, job_.end)};
    next_ = lane.piece.end;
    return true;
  }

  bool lend(Lane& lane) {
    std::unique_lock lock(mutex_);
    lane.lent = true;
    queue_.push_back(&lane);
    wanted_.notify_one();
    lane.returned.wait(lock, [&] { return !lane.lent || error_; });
    return !lane.lent && lane.has_results;
  }

  void give_back(Lane* lane, bool has_results) {
    if (lane == nullptr) return;
    const std::scoped_lock lock(mutex_);
    lane->lent = false;
    lane->has_results = has_results;
    lane->returned.notify_one();
  }

  // Null if there is none; with `patiently`, only once there will be no more.
  Lane* next_lane(bool patiently) {
    std::unique_lock lock(mutex_);
    if (patiently) wanted_.wait(lock, [&] { return !queue_.empty() || working_ == 0 || error_; });
    if (queue_.empty() || error_) return nullptr;
    Lane* const lane = queue_.front();
    queue_.pop_front();
    return lane;
  }

  // One lane's download runs beside the next one's upload and call.
  void serve() {
    Lane* fetching = nullptr;
    for (Lane* lane = next_lane(true); lane != nullptr || fetching != nullptr;
         lane = next_lane(fetching == nullptr)) {
      Outcome outcome;
      if (lane != nullptr) {
        device_.begin_call(lane->piece.begin, lane->piece.size());
        lane->resident.send_input();
        outcome = lane->resident.call(detail::CallPurpose::checked);
      }
      device_.wait();
      give_back(std::exchange(fetching, nullptr), true);
      if (lane != nullptr && outcome.passed()) {
        lane->resident.fetch_results();
        fetching = lane;
      } else if (lane != nullptr) {
        stop_at(*lane, std::move(outcome));
        give_back(lane, false);
      }
      device_.end_call();
    }
  }

  void grade(Lane& lane) {
    if (lane.resident.has_stray_write()) {
      return stop_at(lane, Outcome::failure(Kind::stray_write, "wrote outside its result"));
    }
    const Array poison = lane.resident.poison(0);
    const int size =
        size_of(lane.resident.prepared().blocks[lane.resident.prepared().slots[0].block].dtype);
    std::vector<Segment> segments;
    for (Places part{0, lane.piece.begin}; part.end < lane.piece.end;) {
      part = {part.end,
              std::min(part.end - part.end % job_.segment + job_.segment, lane.piece.end)};
      const std::byte* got = lane.resident.dense_result() + (part.begin - lane.piece.begin) * size;
      const std::uint64_t digest = std::hash<std::string_view>{}(
          {reinterpret_cast<const char*>(got), static_cast<std::size_t>(part.size() * size)});
      const auto same = std::ranges::lower_bound(job_.cleared, part.begin, {}, &Segment::first);
      if (same != job_.cleared.end() && same->first == part.begin && same->count == part.size() &&
          same->digest == digest) {
        segments.emplace_back(*same).recalled = true;
      } else {
        segments.emplace_back(lane.grader.grade(part, got, poison)).digest = digest;
      }
    }
    const std::scoped_lock lock(mutex_);
    result_.segments.insert(result_.segments.end(), segments.begin(), segments.end());
  }

  // A failure is never put aside for an earlier piece that was merely unsupported.
  void stop_at(const Lane& lane, Outcome outcome) {
    const std::scoped_lock lock(mutex_);
    const bool earlier = lane.piece.begin < result_.end;
    if (outcome.failed() == result_.stop.failed() ? earlier : outcome.failed()) {
      result_.stop = std::move(outcome);
      result_.stopped_at = lane.piece.begin;
    }
    result_.end = std::min(result_.end, lane.piece.begin);
  }

  void abandon() {
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = std::current_exception();
    for (Lane& lane : lanes_) lane.returned.notify_one();
    wanted_.notify_one();
  }

  measure::MeasureDevice& device_;
  const measure::Scan& job_;
  std::deque<Lane> lanes_;
  Clock::time_point began_ = Clock::now();

  std::mutex mutex_;  // over all below, and the lanes' flags
  std::condition_variable wanted_;
  std::deque<Lane*> queue_;
  int working_ = 0;
  std::int64_t next_;
  measure::Scanned result_;
  std::exception_ptr error_;
};

}  // namespace

measure::Scanned scan(measure::MeasureDevice& measure_device, const Op& op,
                      const measure::Scan& job) {
  return Scanner(measure_device, op, job).run();
}

}  // namespace opcert::sweep
