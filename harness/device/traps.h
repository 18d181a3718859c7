// Catches accesses to the unmapped zones of host mappings, so that they cost no process.
#pragma once

#include <opcert/harness/device/runtime.h>

#include <functional>

namespace opcert::detail {

// While one of these lives, SIGSEGV and SIGBUS go to opcert first. Faults that are not in a watched
// range go on to the handler that was there before.
class TrapScope {
 public:
  TrapScope();
  TrapScope(const TrapScope&) = delete;
  TrapScope& operator=(const TrapScope&) = delete;
  ~TrapScope();
};

struct WatchSlot;

// Watches [begin, begin + size) and `zone` bytes on either side. A fault there, from any thread, is
// recorded and its page opened, and the faulting code goes on.
class Watch {
 public:
  Watch(std::byte* begin, std::int64_t size, std::int64_t zone);  // throws NoRoom
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  std::optional<Trap> take();
  bool sprung() const;

 private:
  WatchSlot* slot_ = nullptr;
};

// Runs `read` inside a TrapScope, and gives false if it faulted. It is then left by a long jump, so
// it must hold nothing that has a destructor.
bool try_reading(const std::function<void()>& read);

}  // namespace opcert::detail
