#include <opcert/harness/process/watchdog.h>

#include <opcert/harness/support/clock.h>
#include <opcert/specs/strfmt.h>

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace opcert::workers {
namespace {

// A case gets its time once more for each so many elements.
constexpr double elements_per_timeout = 1 << 26;
// Room for a few copies of each element in the widest dtype, for the harness and the backend.
constexpr double bytes_per_element = 96;

constexpr double look_interval = 0.005;
// A longer gap means that this process was suspended, and perhaps the child with it.
constexpr double longest_interval = 0.1;

}  // namespace

std::int64_t resident_bytes(int pid) {
  std::int64_t size = 0;
  std::int64_t resident = 0;
  std::int64_t shared = 0;
  std::ifstream(strfmt("/proc/{}/statm", pid)) >> size >> resident >> shared;
  return (resident - shared) * sysconf(_SC_PAGESIZE);
}

bool is_ending(int pid) {
  constexpr unsigned exiting = 4;  // PF_EXITING, among the flags in the ninth field
  std::string line;
  std::getline(std::ifstream(strfmt("/proc/{}/stat", pid)), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 9; ++field) fields >> skipped;
  unsigned flags = 0;
  return !(fields >> flags) || (flags & exiting) != 0;
}

std::optional<Alarm> Watchdog::look() {
  using Phase = Activity::Phase;
  const double interval = seconds_since(last_look_);
  if (interval < look_interval) return std::nullopt;
  last_look_ = Clock::now();

  const Phase phase = page_.phase;
  const bool timed = phase == Phase::backend || phase == Phase::waiting;
  if (phase == Phase::paused) paused_ += interval;
  if (const std::int64_t call = page_.call; call != call_) {
    call_ = call;
    in_backend_ = elsewhere_ = 0;
  } else {
    (timed ? in_backend_ : elsewhere_) += std::min(interval, longest_interval);
  }

  const double scale = 1 + static_cast<double>(page_.elements) / elements_per_timeout;
  if (in_backend_ > limits_.call_seconds * scale) {
    return Alarm{.message = strfmt("did not finish within {:.3g} s", limits_.call_seconds * scale)};
  }
  if (elsewhere_ > limits_.other_seconds * scale) {
    return Alarm{.message = strfmt("made no progress for {:.4g} s", limits_.other_seconds * scale)};
  }
  if (limits_.memory == 0 || phase == Phase::harness) return std::nullopt;
  const double allowed = static_cast<double>(limits_.memory) +
                         bytes_per_element * static_cast<double>(page_.most_elements);
  if (static_cast<double>(resident_bytes(pid_)) <= allowed) return std::nullopt;
  return Alarm{true, strfmt("took more than {:.0f} MiB of memory", allowed / (1 << 20))};
}

}  // namespace opcert::workers
