// More of CUDA's runtime API, which users' launchers call and opcert's own kernels do not.
#pragma once

#include <opcert/kernels/host/api.h>

// NOLINTBEGIN(readability-identifier-naming, performance-enum-size): the names are CUDA's.
namespace opcert::host_cuda {

// Each stands for its value. Few multiprocessors, since idle threads cost time here.
enum cudaDeviceAttr {
  cudaDevAttrComputeCapabilityMinor = 0,
  cudaDevAttrMultiProcessorCount = 2,
  cudaDevAttrComputeCapabilityMajor = 9,
  cudaDevAttrWarpSize = 32,
  cudaDevAttrMaxThreadsPerBlock = 1024,
  cudaDevAttrMaxThreadsPerMultiProcessor = 2048,
  cudaDevAttrMaxSharedMemoryPerBlock = 49152,
  cudaDevAttrMaxSharedMemoryPerBlockOptin = 49152,
};

inline cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = attribute;
  return cudaSuccess;
}

template <class T>
cudaError_t cudaMallocAsync(T** pointer, std::size_t bytes, cudaStream_t /*stream*/) {
  return cudaMalloc(pointer, bytes);
}
inline cudaError_t cudaFreeAsync(void* pointer, cudaStream_t /*stream*/) {
  return cudaFree(pointer);
}

}  // namespace opcert::host_cuda
// NOLINTEND(readability-identifier-naming, performance-enum-size)
