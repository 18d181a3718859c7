// A backend that compiles a kernel when a call first needs it, and can be made to compile ahead.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

namespace opcert::workers {

struct Rehearsal {
  // The backend is to set the flag whenever it starts to compile.
  std::function<void(std::atomic<bool>& flag)> watch_misses;
  // From now on this process only learns what calls need. Those up to `end` belong to the ticket.
  // With `keeps_place`, no higher ticket of the op is to be served before it.
  std::function<void(int op, std::int64_t ticket, bool keeps_place)> begin;
  // Whether the ticket waits for a compilation.
  std::function<bool()> end;
  // Keeps that many processes compiling, waits that long at most, and gives the tickets that no
  // longer wait. They may need more, which rehearsing them again shows. Throws Error.
  std::function<std::vector<std::int64_t>(int processes, double seconds)> await_variants;
};

}  // namespace opcert::workers
