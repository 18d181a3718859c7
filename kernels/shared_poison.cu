#include <opcert/kernels/shared_poison.h>

#include <cuda_runtime.h>

namespace opcert {
namespace {

constexpr int poison_threads = 1024;

__global__ void fill_shared(unsigned count) {
  extern __shared__ volatile unsigned words[];
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) words[i] = ~0U;
}

}  // namespace

const char* cuda_poison_shared(void* stream, int device) {
  int bytes = 0;
  int multiprocessors = 0;
  cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
  cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  cudaFuncSetAttribute(fill_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  // Such a block has a multiprocessor to itself.
  fill_shared<<<multiprocessors, poison_threads, bytes, static_cast<cudaStream_t>(stream)>>>(
      bytes / sizeof(unsigned));
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace opcert
