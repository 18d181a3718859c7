// Memory that only the backend can reach, through the functions of its opcert_memory.
#pragma once

#include <opcert/harness/device/runtime.h>

namespace opcert::detail {

// Functions throw DeviceFault if the backend reports a failure.
class OwnMemory {
 public:
  // Checks that transfers keep every byte, and throws Error if they do not.
  explicit OwnMemory(const opcert_backend& backend);

  using Handle = std::shared_ptr<void>;
  Handle copy_of(const std::byte* image, std::int64_t bytes) const;  // throws NoRoom too
  void read(void* handle, std::byte* image, std::int64_t bytes) const;
  void synchronize() const;

 private:
  void check_transfers() const;

  opcert_memory memory_;
  void* state_;
};

}  // namespace opcert::detail
