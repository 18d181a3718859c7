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
}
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
    // A missing barrier shows in one order of the threads or the other. Threads that return before
    // a barrier are common, and harmless on every GPU since Volta.
    const host::ScopedSchedule schedule(
        {.reversed = std::popcount(call.raw().seed) % 2 == 1, .allow_exit_before_barrier = true});
    const host::ScopedPatience patience(call.raw());
#endif
    cudaGetLastError();  // what a call that threw has left behind
    kernel(call);
    const cudaError_t error = cudaGetLastError();
    if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
  });
}

}  // namespace opcert
