// Pinned host memory that rounds are read back into, so that the device's own can be used again
// while they are judged.
#pragma once

#include <opcert/harness/device/runtime.h>
#include <opcert/harness/support/thread_pool.h>

#include <deque>

namespace opcert::detail {

// Pinning takes about as long as copying ten times, so both buffers start small and are kept.
class ReadbackBuffers {
 public:
  static constexpr std::int64_t most_borrowed = 128 * mib;

  explicit ReadbackBuffers(Runtime& runtime) : runtime_(runtime) {}

  // Room that lasts until the next call. Null if that much cannot be had.
  std::byte* borrow(std::int64_t bytes);

  // Room in a ring of at most `ring_bytes`, which lasts until `reader` is done or gone. It waits
  // for earlier readers if it must. Null if that much cannot be had.
  std::shared_ptr<std::byte> lease(std::int64_t bytes, std::int64_t ring_bytes,
                                   std::weak_ptr<ThreadPool::Loop> reader);

 private:
  struct Lease {
    std::int64_t begin;
    std::int64_t end;
    std::weak_ptr<ThreadPool::Loop> reader;
  };

  bool grow(std::shared_ptr<Mapping>& buffer, std::int64_t bytes);

  Runtime& runtime_;
  std::shared_ptr<Mapping> borrowed_;
  std::shared_ptr<Mapping> ring_;
  std::deque<Lease> leases_;  // of the ring, oldest first
};

}  // namespace opcert::detail
