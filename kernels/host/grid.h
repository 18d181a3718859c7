// Runs a grid of CUDA threads on the calling thread: the entry points behind CUDA's spellings.
#pragma once

#include <opcert/kernels/host/api.h>
#include <opcert/kernels/host/types.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace opcert::host {

// Fills memory that CUDA leaves undefined: NaN as any float.
inline constexpr int poison_byte = 0xFF;

struct Schedule {
  // Runs blocks and threads last to first. A missing barrier shows in one order or the other.
  bool reversed = false;
  // CUDA's guide wants every thread to reach a barrier, but GPUs since Volta do not wait for
  // those that have returned. Set this for a kernel that relies on that.
  bool allow_exit_before_barrier = false;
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
};

host_cuda::cudaError_t run_grid(const Grid& grid);

// Makes `error` the one that cudaGetLastError reports, and returns it.
host_cuda::cudaError_t set_error(host_cuda::cudaError_t error, std::string message);

// All that follows is for use inside a kernel.

// Ends the launch with an error.
[[noreturn]] void fault(host_cuda::cudaError_t error, const char* what);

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

}  // namespace opcert::host
