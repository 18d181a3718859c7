// The core of CUDA's runtime API: errors, synchronisation and memory. device_api.h has the rest.
#pragma once

#include <opcert/backend.h>

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): the names are CUDA's.
namespace opcert::host_cuda {

// clang-format off
#define OPCERT_CUDA_ERRORS(X)                                                          \
  X(cudaSuccess, 0, "no error")                                                        \
  X(cudaErrorInvalidValue, 1, "invalid argument")                                      \
  X(cudaErrorMemoryAllocation, 2, "out of memory")                                     \
  X(cudaErrorInitializationError, 3, "initialization error")                           \
  X(cudaErrorCudartUnloading, 4, "the runtime is shutting down")                       \
  X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument")                \
  X(cudaErrorInsufficientDriver, 35, "the driver is too old")                          \
  X(cudaErrorInvalidDeviceFunction, 98, "invalid device function")                     \
  X(cudaErrorNoDevice, 100, "no device")                                               \
  X(cudaErrorInvalidDevice, 101, "invalid device ordinal")                             \
  X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle")                    \
  X(cudaErrorNotReady, 600, "device not ready")                                        \
  X(cudaErrorIllegalAddress, 700, "illegal memory access")                             \
  X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch")     \
  X(cudaErrorAssert, 710, "device-side assert")                                        \
  X(cudaErrorMisalignedAddress, 716, "misaligned address")                             \
  X(cudaErrorLaunchFailure, 719, "launch failure")                                     \
  X(cudaErrorNotSupported, 801, "operation not supported")                             \
  X(cudaErrorUnknown, 999, "unknown error")
// clang-format on

#define OPCERT_ENUMERATOR(name, value, text) name = (value),
enum cudaError { OPCERT_CUDA_ERRORS(OPCERT_ENUMERATOR) };
#undef OPCERT_ENUMERATOR
using cudaError_t = cudaError;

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
const char* cudaGetErrorName(cudaError_t error);

// The first call that waits after a kernel's fault gives that fault.
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaDeviceSynchronize();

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
cudaError_t cudaMemcpy(void* target, const void* source, std::size_t bytes, cudaMemcpyKind kind);
inline cudaError_t cudaMemset(void* target, int byte, std::size_t bytes) {
  return cudaMemsetAsync(target, byte, bytes);
}

}  // namespace opcert::host_cuda
// NOLINTEND(readability-identifier-naming, performance-enum-size)
