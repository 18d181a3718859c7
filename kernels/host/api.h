// The part of CUDA's runtime API that code around a launch uses: errors, streams and memory.
#pragma once

#include <opcert/backend.h>

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): the names are CUDA's.
namespace opcert::host_cuda {

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorInvalidValue = 1,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorMisalignedAddress = 716,
  cudaErrorLaunchFailure = 719,
};

enum cudaMemcpyKind {
  cudaMemcpyHostToHost,
  cudaMemcpyHostToDevice,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice,
  cudaMemcpyDefault,
};

// Work runs at once, after the stream's `wait`. Work on the null stream waits for nothing, and so
// reads inputs that are not ready, as it would beside a non-blocking stream on a GPU.
using cudaStream_t = opcert_host_stream*;

cudaError_t cudaGetLastError();
cudaError_t cudaPeekAtLastError();
// For this thread's latest error, the text also has the details.
const char* cudaGetErrorString(cudaError_t error);

cudaError_t cudaStreamSynchronize(cudaStream_t stream);
inline cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }

// New memory holds poison.
cudaError_t cudaMalloc(void** pointer, std::size_t bytes);
template <class T>
cudaError_t cudaMalloc(T** pointer, std::size_t bytes) {
  void* memory = nullptr;
  const cudaError_t error = cudaMalloc(&memory, bytes);
  *pointer = static_cast<T*>(memory);
  return error;
}
cudaError_t cudaFree(void* pointer);

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream = nullptr);
cudaError_t cudaMemsetAsync(void* target, int byte, std::size_t bytes,
                            cudaStream_t stream = nullptr);
inline cudaError_t cudaMemcpy(void* target, const void* source, std::size_t bytes,
                              cudaMemcpyKind kind) {
  return cudaMemcpyAsync(target, source, bytes, kind);
}
inline cudaError_t cudaMemset(void* target, int byte, std::size_t bytes) {
  return cudaMemsetAsync(target, byte, bytes);
}

}  // namespace opcert::host_cuda
// NOLINTEND(readability-identifier-naming, performance-enum-size)
