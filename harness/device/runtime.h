// What the harness needs of a device: fenced memory, transfers, streams and two launches.
#pragma once

#include <opcert/kernels/builtin.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

namespace opcert::detail {

inline constexpr std::int64_t kib = 1024;
inline constexpr std::int64_t mib = 1024 * kib;
inline constexpr std::int64_t gib = 1024 * mib;

constexpr std::int64_t round_down(std::int64_t value, std::int64_t unit) {
  return value - value % unit;
}
constexpr std::int64_t round_up(std::int64_t value, std::int64_t unit) {
  return round_down(value + unit - 1, unit);
}
inline std::int64_t address_of(const void* pointer) {
  return reinterpret_cast<std::intptr_t>(pointer);
}

// The machine cannot hold what was asked for.
struct NoRoom : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The device reported an error, after which it may run nothing more.
struct DeviceFault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An access to an unmapped page that was caught and let go on.
struct Trap {
  const std::byte* address;
  bool write;
};

// A range of device addresses between two unmapped zones, and its image in host memory. On the host
// the two are the same memory.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  virtual ~Mapping() = default;

  // Puts memory behind whole granules, which start out unmapped. Throws NoRoom.
  virtual void commit(std::int64_t offset, std::int64_t bytes) = 0;

  // The first stray write since the last call, else the first stray read.
  virtual std::optional<Trap> take_trap() { return std::nullopt; }
  // False once a trap has opened a page of its zones.
  virtual bool intact() const { return true; }

  std::byte* device = nullptr;
  std::byte* image = nullptr;
  std::int64_t size = 0;
};

// The width of each unmapped zone. An index that wraps at 32 bits lands less than the storage's own
// size before it.
constexpr std::int64_t zone_bytes(std::int64_t size) {
  return std::clamp(size, 64 * mib, 64 * gib);
}

enum class Stream : std::uint8_t {
  plain,        // ordered with the default stream, so that a backend may mix the two
  independent,  // ordered with no other
  service,      // opcert's own work during a call
  standard,     // the default stream
};

// Functions throw DeviceFault if the device reports an error.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  virtual DLDevice device() const = 0;
  bool is_host() const { return device().device_type == kDLCPU; }
  virtual std::string name() const = 0;
  virtual Builtin builtin() const = 0;

  // The unit in which memory is mapped.
  virtual std::int64_t granule() const = 0;
  // Whether mappings really lie between unmapped zones, and take memory only where committed.
  virtual bool has_zones() const { return true; }
  // `size` is a multiple of the granule. A pinned image is slow to make and quick to copy. Throws
  // NoRoom.
  virtual std::unique_ptr<Mapping> reserve(std::int64_t size, bool pinned) = 0;

  // The rest has nothing to do on the host, where launches finish before they return.
  virtual void* stream(Stream /*which*/) { return nullptr; }
  virtual void upload(std::byte* /*device*/, const std::byte* /*image*/, std::int64_t /*bytes*/,
                      Stream /*stream*/) {}
  virtual void download(std::byte* /*image*/, const std::byte* /*device*/, std::int64_t /*bytes*/,
                        Stream /*stream*/) {}
  // The host runtime does this at each launch.
  virtual void poison_shared_memory(Stream /*stream*/) {}
  virtual void wait(Stream /*stream*/) {}
  virtual void wait_all() {}
  // Forgets a launch error that the backend left behind, lest the next launch be blamed for it.
  virtual void clear_error() {}
  // Downloads memory that is not ours and waits. False if it is not this device's memory.
  virtual bool fetch(std::byte* /*target*/, const std::byte* /*source*/, std::int64_t /*bytes*/) {
    return false;
  }
  // Device memory apart from the host's; nothing where they are one.
  virtual std::optional<std::int64_t> free_bytes() { return std::nullopt; }
};

std::unique_ptr<Runtime> host_runtime();

// Throws Error if there is no GPU, or opcert was built without CUDA.
std::unique_ptr<Runtime> cuda_runtime();

}  // namespace opcert::detail
