// What every file of kernels needs: launching for a Call, and a thread's place in the grid.
#pragma once

#include <opcert/kernels/core/call.h>
#include <opcert/kernels/core/loop.h>
#include <opcert/kernels/runtime.h>

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <vector>

// For device code that many kernels call: compiled once in a file, not once in each of them.
#define OPCERT_OUT_OF_LINE __device__ __attribute__((noinline))

// The same on the host; a GPU's fast paths cannot afford the call.
#ifdef __CUDACC__
#define OPCERT_INLINE_ON_GPU __device__ __forceinline__
#else
#define OPCERT_INLINE_ON_GPU OPCERT_OUT_OF_LINE
#endif

namespace opcert::kernels::inline OPCERT_RUNTIME {

// Null for success. Clears the error, so that it is not blamed on a later launch as well.
inline const char* error_text(cudaError_t error) {
  if (error == cudaSuccess) return nullptr;
  cudaGetLastError();
  return cudaGetErrorString(error);
}

inline void check(cudaError_t error) {
  if (const char* const text = error_text(error)) throw std::runtime_error(text);
}

inline LaunchConfig grid_of(std::int64_t blocks, std::int64_t threads, std::size_t shared = 0) {
  if (blocks > INT32_MAX) throw Unsupported("the call needs more blocks than a grid has");
  return {static_cast<unsigned>(blocks), static_cast<unsigned>(threads), shared};
}

// At least `count` threads, and no idle ones if they fit one block.
inline LaunchConfig threads_for(std::int64_t count) {
  return grid_of(ceil_div(count, block_threads), std::min<std::int64_t>(count, block_threads));
}

// Launches on the call's stream, and throws if that fails.
template <class Kernel, class... Arguments>
void enqueue(const Call& call, Kernel kernel, LaunchConfig config, const Arguments&... arguments) {
  config.stream = call.stream();
  check(launch(kernel, config, arguments...));
}

// Copies a table that is too long for a kernel's parameters to the call's scratch memory.
template <class T>
const T* upload(const Call& call, const std::vector<T>& table) {
  const std::size_t bytes = table.size() * sizeof(T);
  void* const memory = call.scratch(bytes);
  // CUDA has read pageable memory by the time that this returns.
  check(cudaMemcpyAsync(memory, table.data(), bytes, cudaMemcpyHostToDevice,
                        static_cast<cudaStream_t>(call.stream())));
  return static_cast<const T*>(memory);
}

__device__ inline std::int64_t thread_index() {
  return static_cast<std::int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
