// Runs a grid of CUDA threads on the calling thread: the entry points behind CUDA's spellings.
#pragma once

#include <opcert/kernels/host/api.h>
#include <opcert/kernels/host/types.h>

#include <cstddef>
#include <cstdint>

namespace opcert::host {

// Fills memory that CUDA leaves undefined: NaN as any float.
inline constexpr int poison_byte = 0xFF;

struct Schedule {
  // Runs blocks and threads last to first. A missing barrier shows in one order or the other.
  bool reversed = false;
  // CUDA's guide wants every thread to reach a barrier, but GPUs since Volta do not wait for
  // those that have returned. Set this for a kernel that relies on that.
  bool allow_exit_before_barrier = false;
  // Set this for a kernel whose threads may store different values at one address of global memory,
  // as a scatter with repeated indices does. That is then no race, and any of the values stays.
  bool allow_competing_stores = false;
};

// Sets the schedule of this thread's launches while it lives.
class ScopedSchedule {
 public:
  explicit ScopedSchedule(Schedule schedule);
  ~ScopedSchedule();
  ScopedSchedule(const ScopedSchedule&) = delete;
  ScopedSchedule& operator=(const ScopedSchedule&) = delete;
  ScopedSchedule(ScopedSchedule&&) = delete;
  ScopedSchedule& operator=(ScopedSchedule&&) = delete;

 private:
  Schedule previous_;
};

struct Grid {
  host_cuda::dim3 blocks;
  host_cuda::dim3 threads;
  std::size_t shared_bytes = 0;
  host_cuda::cudaStream_t stream = nullptr;
  void (*thread)(const void* context) = nullptr;
  const void* context = nullptr;
  bool is_users = false;  // launched in CUDA's own way, and so may reach only device memory
};

host_cuda::cudaError_t run_grid(const Grid& grid);

// All that follows is for use inside a kernel.

// Ends the launch with an error.
[[noreturn]] void fault(host_cuda::cudaError_t error, const char* what);

// The same for a feature of CUDA that the host runtime does not have.
[[noreturn]] void kernel_needs(const char* feature, const char* file = __builtin_FILE(),
                               int line = __builtin_LINE());

// It never moves, and each block finds poison in it.
void* dynamic_shared_memory();

// Waits for the block. Returns how many of its threads voted true.
int block_barrier(bool vote, const char* file, int line);

struct WarpValues {
  const std::uint64_t* values;  // by lane
  unsigned lanes;               // those that took part
  int lane;                     // the caller's
};

// Waits for the lanes of `mask` that have not returned, and gives each the values of all.
WarpValues warp_exchange(unsigned mask, std::uint64_t value);
// Waits for the same lanes. Unlike an exchange, it makes their writes visible to each other.
void warp_barrier(unsigned mask);
// The lanes that get to the same line before they have to wait for any other.
unsigned active_lanes(int line);

// Lets the block's other threads run, for a thread that is waiting for one of them.
void yield();

enum class Scope : std::uint8_t { block, device };
void fence(Scope scope);

class AccessChecker;

// While it lives, what the thread does with memory is the runtime's business and is not checked.
class Unchecked {
 public:
  Unchecked();
  ~Unchecked();
  Unchecked(const Unchecked&) = delete;
  Unchecked& operator=(const Unchecked&) = delete;

 private:
  friend class AtomicAccess;
  AccessChecker* checker_;  // null if nothing was being checked
};

// The same, but it counts as one atomic access, at the caller's line.
class AtomicAccess : Unchecked {
 public:
  [[gnu::noinline]] AtomicAccess(const volatile void* address, std::size_t bytes, bool writes);
};

}  // namespace opcert::host
