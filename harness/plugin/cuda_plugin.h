// A plug-in for CUDA kernels, whether nvcc compiles them or they run on the host runtime.
#pragma once

#include <opcert/harness/memory/device.h>
#include <opcert/harness/plugin/plugin.h>

#include <cuda_runtime.h>

#include <bit>

namespace opcert {

// Opens the device on which such kernels run.
#ifdef OPCERT_HOST_RUNTIME
inline namespace on_host {
inline constexpr auto cuda_device = &Device::host;

// Threads that return before a barrier are common, and harmless on every GPU since Volta. Indices
// may repeat, and it is then for the reference to say which store may win.
inline host::Schedule schedule_for(const KernelCall& call) {
  bool has_indices = false;
  for (int i = 0; i < call.input_count(); ++i) {
    has_indices |= call.is_tensor(i) && DTypeSet{i32, i64}.contains(dtype_of(call.input(i)));
  }
  return {.reversed = std::popcount(call.raw().seed) % 2 == 1,
          .allow_exit_before_barrier = true,
          .allow_competing_stores = has_indices};
}
}  // namespace on_host
#else
inline namespace on_cuda {
inline constexpr auto cuda_device = &Device::cuda;
}
#endif

// Its kernels get the runtime's memory and streams, and a launch that fails is a finding. It is
// static because one program may have it for both runtimes.
static inline Plugin cuda_plugin(std::string name, std::string version = "") {
  Plugin plugin(std::move(name), std::move(version));
#ifdef OPCERT_HOST_RUNTIME
  plugin.host_streams();
#else
  plugin.cuda_memory();
#endif
  return plugin.around([](const Kernel& kernel, const KernelCall& call) {
#ifdef OPCERT_HOST_RUNTIME
    const host::ScopedSchedule schedule(schedule_for(call));
    const host::ScopedCall scope(call.raw());
#endif
    cudaGetLastError();  // what a call that threw has left behind
    kernel(call);
#ifdef OPCERT_HOST_RUNTIME
    scope.finish();
#endif
    const cudaError_t error = cudaGetLastError();
    if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
  });
}

// For a launcher that takes no stream: the device is idle before it starts and when it is done.
static inline Kernel without_stream(Kernel kernel) {
  return [kernel = std::move(kernel)](const KernelCall& call) {
    const auto wait = [] {
      const cudaError_t error = cudaDeviceSynchronize();
      if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
    };
    wait();
    kernel(call);
    wait();
  };
}

}  // namespace opcert
