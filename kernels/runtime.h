// What a kernel includes to compile both with nvcc and, for the host runtime, with a C++ compiler.
//
// Two pieces of CUDA syntax are not C++: use `launch` for <<<...>>>, and `dynamic_shared` for
// `extern __shared__`.
#pragma once

// OPCERT_RUNTIME names the inline namespace of this compilation. Code that is compiled both ways
// into one program must lie in it, or the linker would keep one copy of each function for both.
#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#define OPCERT_RUNTIME on_cuda
#define OPCERT_UNROLL _Pragma("unroll")
#define OPCERT_NO_UNROLL _Pragma("unroll 1")
#else
#include <opcert/kernels/host/cuda.h>
#define OPCERT_RUNTIME on_host
#define OPCERT_UNROLL
#define OPCERT_NO_UNROLL
#endif

#include <cstddef>

namespace opcert {
inline namespace OPCERT_RUNTIME {

struct LaunchConfig {
  dim3 blocks;
  dim3 threads;
  std::size_t shared_bytes = 0;
  void* stream = nullptr;  // a cudaStream_t
};

#ifdef __CUDACC__

inline constexpr bool on_gpu = true;

// A large kernel parameter that threads read in place: `__grid_constant__ InPlace<T> name`.
template <class T>
using InPlace = const T;

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), const LaunchConfig& config,
                   const Arguments&... arguments) {
  // Unlike <<<...>>>, this gives the launch's own status, not one that an earlier call left.
  const cudaLaunchConfig_t shape{config.blocks, config.threads, config.shared_bytes,
                                 static_cast<cudaStream_t>(config.stream)};
  return cudaLaunchKernelEx(&shape, kernel, arguments...);
}

template <class T>
__device__ T* dynamic_shared() {
  extern __shared__ __align__(16) unsigned char opcert_dynamic_shared[];
  return reinterpret_cast<T*>(opcert_dynamic_shared);
}

// For sizing grids.
inline int multiprocessor_count() {
  int device = 0;
  int count = 1;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device);
  return count;
}

#else

inline constexpr bool on_gpu = false;

template <class T>
using InPlace = const T&;

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), const LaunchConfig& config,
                   const Arguments&... arguments) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a parameter may well be a pointer
  static_assert((sizeof(Parameters) + ... + 0) <= 32764, "CUDA's limit on a kernel's parameters");
  const auto thread = [&] { kernel(arguments...); };
  return host::run_grid({
      .blocks = config.blocks,
      .threads = config.threads,
      .shared_bytes = config.shared_bytes,
      .stream = static_cast<cudaStream_t>(config.stream),
      .thread = [](const void* context) { (*static_cast<decltype(&thread)>(context))(); },
      .context = &thread,
  });
}

template <class T>
T* dynamic_shared() {
  return static_cast<T*>(host::dynamic_shared_memory());
}

// Few, since idle threads cost time here; more than one, so that work is split as on a GPU.
inline int multiprocessor_count() { return 2; }

#endif

}  // namespace OPCERT_RUNTIME
}  // namespace opcert
