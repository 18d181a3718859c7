// Checks a launch against CUDA's limits and runs its blocks, one after another.
#include <opcert/kernels/host/call.h>
#include <opcert/kernels/host/context.h>

#include <chrono>
#include <utility>

namespace opcert::host {
namespace {

using host_cuda::cudaError_t;
using host_cuda::dim3;

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds slow{50};

// Stops the clock of the call, if there is one, for the rest of a launch that is slow.
class Patience {
 public:
  Patience() = default;
  Patience(const Patience&) = delete;
  Patience& operator=(const Patience&) = delete;
  ~Patience() {
    if (paused_) call_->pause_clock(call_, 0);
  }

  void between_blocks() {
    if (call_ == nullptr || paused_ || Clock::now() - began_ < slow) return;
    paused_ = true;
    call_->pause_clock(call_, 1);
  }

 private:
  const opcert_call* call_ = current_call();
  Clock::time_point began_ = call_ != nullptr ? Clock::now() : Clock::time_point();
  bool paused_ = false;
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
  // Which kernel this is shows only once it runs.
  if (grid.shared_bytes > default_shared_bytes && grid.shared_bytes > allowed_dynamic_bytes()) {
    return set_error(host_cuda::cudaErrorInvalidValue,
                     std::to_string(grid.shared_bytes) +
                         " bytes of dynamic shared memory are above the limit of 49152, or that "
                         "which cudaFuncSetAttribute has set");
  }
  return host_cuda::cudaSuccess;
}

void run_block(Context& state, const Grid& grid) {
  state.shared.begin_block();
  if (active_checker != nullptr) active_checker->begin_block();
  state.block.run(grid, state.schedule);
  if (active_checker == nullptr) return;
  // A GPU refuses this launch. Here a block has already written its results, so it is a fault.
  if (state.shared.static_bytes() + grid.shared_bytes > state.shared_limit) {
    throw Fault{host_cuda::cudaErrorInvalidValue,
                std::to_string(state.shared.static_bytes()) + " bytes of static and " +
                    std::to_string(grid.shared_bytes) +
                    " of dynamic shared memory are above the limit of " +
                    std::to_string(state.shared_limit)};
  }
  active_checker->throw_if_faulty();
}

void run_blocks(Context& state, const Grid& grid) {
  state.shared.begin_launch(grid.shared_bytes);
  host_cuda::gridDim = grid.blocks;
  host_cuda::blockDim = grid.threads;
  const auto ordered = [&](unsigned position, unsigned count) {
    return state.schedule.reversed ? count - 1 - position : position;
  };
  Patience patience;
  for (unsigned z = 0; z < grid.blocks.z; ++z) {
    for (unsigned y = 0; y < grid.blocks.y; ++y) {
      for (unsigned x = 0; x < grid.blocks.x; ++x) {
        host_cuda::blockIdx = {ordered(x, grid.blocks.x), ordered(y, grid.blocks.y),
                               ordered(z, grid.blocks.z)};
        if ((x | y | z) != 0) patience.between_blocks();
        run_block(state, grid);
      }
    }
  }
  if (active_checker != nullptr) active_checker->end_launch();
}

// Makes a grid the running one while it lives.
class Running {
 public:
  Running(Context& state, const Grid& grid) : state_(state) { state.grid = &grid; }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() {
    state_.grid = nullptr;
    state_.block.check_with(nullptr);
    if (active_checker != nullptr) std::exchange(active_checker, nullptr)->clear();
  }

 private:
  Context& state_;
};

}  // namespace

Context& context() {
  thread_local Context instance;
  return instance;
}

ScopedSchedule::ScopedSchedule(Schedule schedule)
    : previous_(std::exchange(context().schedule, schedule)) {}

ScopedSchedule::~ScopedSchedule() { context().schedule = previous_; }

cudaError_t run_grid(const Grid& grid) {
  Context& state = context();
  if (state.grid != nullptr) {
    fault(host_cuda::cudaErrorNotSupported, "the host runtime lacks launches from a kernel");
  }
  if (const cudaError_t error = check_limits(grid); error != host_cuda::cudaSuccess) return error;
  // In the middle of a call, opcert's own launches fill memory on the null stream.
  if (grid.is_users || grid.stream != nullptr) begin_work(grid.stream);
  try {
    const Running running(state, grid);
    run_blocks(state, grid);
  } catch (const Fault& fault) {
    if (fault.is_refusal) return set_error(fault.error, fault.message);
    return set_fault(fault.error, fault.message);
  }
  if (state.shared.dynamic_band_is_intact()) return host_cuda::cudaSuccess;
  return set_fault(host_cuda::cudaErrorLaunchFailure, "the kernel wrote past its " +
                                                          std::to_string(grid.shared_bytes) +
                                                          " bytes of dynamic shared memory");
}

void fault(cudaError_t error, const char* what) {
  if (active_checker != nullptr) active_checker->pause();
  throw Fault{error, what + in_this_block()};
}

void kernel_needs(const char* feature, const char* file, int line) {
  if (active_checker != nullptr) active_checker->pause();
  throw Fault{host_cuda::cudaErrorNotSupported, std::string("the host runtime lacks ") + feature +
                                                    ", at " + file + ':' + std::to_string(line)};
}

std::string in_this_block() {
  const host_cuda::uint3 block = host_cuda::blockIdx;
  return ", in block " + text(block.x, block.y, block.z);
}

void* dynamic_shared_memory() { return context().shared.dynamic().data(); }

int block_barrier(bool vote, const char* file, int line) {
  const Unchecked unchecked;
  return context().block.barrier(vote, file, line);
}

WarpValues warp_exchange(unsigned mask, std::uint64_t value) {
  const Unchecked unchecked;
  return context().block.exchange(mask, value, false);
}

void warp_barrier(unsigned mask) {
  const Unchecked unchecked;
  context().block.exchange(mask, 0, true);
}

unsigned active_lanes(int line) {
  const Unchecked unchecked;
  return context().block.active_lanes(line);
}

void yield() {
  const Unchecked unchecked;
  context().block.yield();
  context().block.leave_if_failed();
}

void fence(Scope scope) {
  const Unchecked unchecked;
  if (active_checker != nullptr) active_checker->fence(scope);
}

Unchecked::Unchecked()
    : checker_(active_checker != nullptr && active_checker->pause() ? active_checker : nullptr) {}

Unchecked::~Unchecked() {
  if (checker_ != nullptr) checker_->resume();
}

AtomicAccess::AtomicAccess(const volatile void* address, std::size_t bytes, bool writes) {
  if (checker_ == nullptr) return;
  if (checker_->may_be_spinning()) yield();
  checker_->atomic(Range::of(address, bytes), writes, __builtin_return_address(0));
}

}  // namespace opcert::host
