// Checks a launch against CUDA's limits and runs its blocks, one after another.
#include <opcert/kernels/host/block.h>
#include <opcert/kernels/host/grid.h>

#include <cstring>
#include <memory>
#include <new>
#include <utility>

namespace opcert::host {
namespace {

using host_cuda::cudaError_t;
using host_cuda::dim3;

// What CUDA gives a kernel that has not asked for more.
constexpr std::size_t max_shared_bytes = std::size_t{48} << 10U;
constexpr std::align_val_t shared_alignment{128};

// What a kernel reaches without arguments, as it does threadIdx.
struct Context {
  Schedule schedule;
  Block block;
  void* shared = nullptr;
};

Context& context() {
  thread_local Context instance;
  return instance;
}

struct FreeShared {
  void operator()(void* memory) const { ::operator delete(memory, shared_alignment); }
};

std::string text(unsigned x, unsigned y, unsigned z) {
  return '(' + std::to_string(x) + ',' + std::to_string(y) + ',' + std::to_string(z) + ')';
}

bool within(dim3 size, dim3 limit) {
  return size.x > 0 && size.y > 0 && size.z > 0 && size.x <= limit.x && size.y <= limit.y &&
         size.z <= limit.z;
}

cudaError_t check_limits(const Grid& grid) {
  const dim3 blocks = grid.blocks;
  const dim3 threads = grid.threads;
  if (!within(blocks, {0x7FFFFFFF, 65535, 65535})) {
    return set_error(host_cuda::cudaErrorInvalidConfiguration,
                     "a grid of " + text(blocks.x, blocks.y, blocks.z) +
                         " blocks is empty or above the limit of (2147483647,65535,65535)");
  }
  if (!within(threads, {1024, 1024, 64}) || threads.x * threads.y * threads.z > 1024) {
    return set_error(host_cuda::cudaErrorInvalidConfiguration,
                     "a block of " + text(threads.x, threads.y, threads.z) +
                         " threads is empty or above the limit of (1024,1024,64) and 1024 in all");
  }
  if (grid.shared_bytes > max_shared_bytes) {
    return set_error(host_cuda::cudaErrorInvalidValue,
                     std::to_string(grid.shared_bytes) +
                         " bytes of dynamic shared memory are above the limit of 49152");
  }
  return host_cuda::cudaSuccess;
}

void run_blocks(const Grid& grid) {
  Context& state = context();
  // Of the exact size, so that AddressSanitizer sees an access past its end.
  const std::unique_ptr<void, FreeShared> shared(
      grid.shared_bytes == 0 ? nullptr : ::operator new(grid.shared_bytes, shared_alignment));
  state.shared = shared.get();
  host_cuda::gridDim = grid.blocks;
  host_cuda::blockDim = grid.threads;
  const auto ordered = [&](unsigned position, unsigned count) {
    return state.schedule.reversed ? count - 1 - position : position;
  };
  for (unsigned z = 0; z < grid.blocks.z; ++z) {
    for (unsigned y = 0; y < grid.blocks.y; ++y) {
      for (unsigned x = 0; x < grid.blocks.x; ++x) {
        host_cuda::blockIdx = {ordered(x, grid.blocks.x), ordered(y, grid.blocks.y),
                               ordered(z, grid.blocks.z)};
        if (shared) std::memset(shared.get(), poison_byte, grid.shared_bytes);
        state.block.run(grid, state.schedule);
      }
    }
  }
}

}  // namespace

ScopedSchedule::ScopedSchedule(Schedule schedule)
    : previous_(std::exchange(context().schedule, schedule)) {}

ScopedSchedule::~ScopedSchedule() { context().schedule = previous_; }

cudaError_t run_grid(const Grid& grid) {
  if (const cudaError_t error = check_limits(grid); error != host_cuda::cudaSuccess) return error;
  host_cuda::cudaStreamSynchronize(grid.stream);
  try {
    run_blocks(grid);
  } catch (const Fault& fault) {
    const host_cuda::uint3 block = host_cuda::blockIdx;
    return set_error(fault.error, fault.message + ", in block " + text(block.x, block.y, block.z));
  }
  return host_cuda::cudaSuccess;
}

void fault(cudaError_t error, const char* what) { throw Fault{error, what}; }

void* dynamic_shared_memory() { return context().shared; }

int block_barrier(bool vote, const char* file, int line) {
  return context().block.barrier(vote, file, line);
}

WarpValues warp_exchange(unsigned mask, std::uint64_t value) {
  return context().block.exchange(mask, value);
}

}  // namespace opcert::host
