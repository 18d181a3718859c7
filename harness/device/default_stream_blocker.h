// Holds up a GPU's default stream for just as long as that can show something.
#pragma once

#include <opcert/harness/device/runtime.h>

namespace opcert::detail {

class DefaultStreamBlocker {
 public:
  explicit DefaultStreamBlocker(Runtime& runtime) : runtime_(runtime) {}

  // The device must have finished the hold before this one. Throws DeviceFault and NoRoom.
  void begin(std::int64_t most_microseconds);
  void end();

 private:
  Runtime& runtime_;
  std::unique_ptr<Mapping> flag_;  // its pinned image, which the device can read too
};

}  // namespace opcert::detail
