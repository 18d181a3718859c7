#include <opcert/kernels/host/launch_syntax.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

namespace opcert::host {
namespace {

// After the most that a launch can ask for, a band in which an overrun shows.
constexpr std::size_t most_bytes = std::size_t{48} << 10U;
constexpr std::size_t band_bytes = std::size_t{4} << 10U;

struct alignas(1024) Buffer {
  std::array<unsigned char, most_bytes + band_bytes> bytes;
};

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds slow{50};

const opcert_call*& patient_call() {
  thread_local const opcert_call* call = nullptr;
  return call;
}

struct Launch {
  const Grid& grid;
  const opcert_call* call = patient_call();
  Clock::time_point began = Clock::now();
  mutable std::optional<std::array<unsigned, 3>> block;
  mutable bool paused = false;
};

void run_thread(const void* context) {
  const Launch& launch = *static_cast<const Launch*>(context);
  const std::array block{host_cuda::blockIdx.x, host_cuda::blockIdx.y, host_cuda::blockIdx.z};
  if (launch.block != block) {
    if (launch.block && launch.call != nullptr && !launch.paused &&
        Clock::now() - launch.began > slow) {
      launch.paused = true;
      launch.call->pause_clock(launch.call, 1);
    }
    launch.block = block;
    std::memset(extern_shared_memory(), poison_byte, launch.grid.shared_bytes);
  }
  launch.grid.thread(launch.grid.context);
}

}  // namespace

ScopedPatience::ScopedPatience(const opcert_call& call)
    : previous_(std::exchange(patient_call(), &call)) {}

ScopedPatience::~ScopedPatience() { patient_call() = previous_; }

void* extern_shared_memory() {
  thread_local const auto buffer = std::make_unique<Buffer>();
  return buffer->bytes.data();
}

void run_grid_with_extern_shared(const Grid& grid) {
  auto* band =
      static_cast<unsigned char*>(extern_shared_memory()) + std::min(grid.shared_bytes, most_bytes);
  std::fill_n(band, band_bytes, poison_byte);
  const Launch launch{grid};
  Grid wrapped = grid;
  wrapped.thread = run_thread;
  wrapped.context = &launch;
  const host_cuda::cudaError_t error = run_grid(wrapped);
  if (launch.paused) launch.call->pause_clock(launch.call, 0);
  if (error != host_cuda::cudaSuccess) return;
  if (std::all_of(band, band + band_bytes, [](int byte) { return byte == poison_byte; })) return;
  set_error(host_cuda::cudaErrorLaunchFailure, "the kernel wrote past its " +
                                                   std::to_string(grid.shared_bytes) +
                                                   " bytes of dynamic shared memory");
}

}  // namespace opcert::host
