// Tells from a child's status page and its memory when it has to be stopped.
#pragma once

#include <opcert/harness/process/channel.h>
#include <opcert/harness/support/clock.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace opcert::workers {

struct Limits {
  double call_seconds = 10;    // in the backend, for one small case
  double other_seconds = 600;  // with the clock stopped, or in opcert's own code
  std::int64_t memory = 0;     // bytes that the process may hold beyond its cases; 0 for any
};

struct Alarm {
  bool memory = false;  // else time
  std::string message;
};

// The bytes of memory that a process holds and no file backs; 0 if that cannot be told.
std::int64_t resident_bytes(int pid);

// Whether the process has begun to end, or is gone.
bool is_ending(int pid);

// Watches over one request. It samples the page, so that the child never has to read a clock.
class Watchdog {
 public:
  Watchdog(const StatusPage& page, int pid, const Limits& limits)
      : page_(page), pid_(pid), limits_(limits) {}

  std::optional<Alarm> look();
  // For how long it has seen the clock stopped, since this was last asked.
  double take_paused_seconds() { return std::exchange(paused_, 0); }

 private:
  const StatusPage& page_;
  int pid_;
  Limits limits_;
  Clock::time_point last_look_ = Clock::now();
  std::int64_t call_ = -1;
  double in_backend_ = 0;
  double elsewhere_ = 0;
  double paused_ = 0;
};

}  // namespace opcert::workers
