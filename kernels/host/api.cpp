// CUDA's error state, streams and memory calls, on the host.
#include <opcert/kernels/host/api.h>
#include <opcert/kernels/host/grid.h>

#include <cstring>
#include <new>
#include <string>
#include <utility>

namespace opcert {
namespace {

constexpr std::align_val_t allocation_alignment{256};

// CUDA keeps the latest error for each thread.
struct LastError {
  host_cuda::cudaError_t pending = host_cuda::cudaSuccess;
  host_cuda::cudaError_t described = host_cuda::cudaSuccess;
  std::string message = "no error";
};

LastError& last_error() {
  thread_local LastError instance;
  return instance;
}

}  // namespace

host_cuda::cudaError_t host::set_error(host_cuda::cudaError_t error, std::string message) {
  last_error() = {error, error, std::move(message)};
  return error;
}

namespace host_cuda {

cudaError_t cudaGetLastError() { return std::exchange(last_error().pending, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return last_error().pending; }

const char* cudaGetErrorString(cudaError_t error) {
  if (error == last_error().described) return last_error().message.c_str();
  switch (error) {
    case cudaSuccess: return "no error";
    case cudaErrorInvalidValue: return "invalid argument";
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorMisalignedAddress: return "misaligned address";
    case cudaErrorLaunchFailure: return "launch failure";
  }
  return "unknown error";
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream != nullptr && stream->wait != nullptr) stream->wait(stream);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  *pointer = ::operator new(bytes, allocation_alignment, std::nothrow);
  if (*pointer == nullptr) {
    return host::set_error(cudaErrorMemoryAllocation,
                           "out of memory for " + std::to_string(bytes) + " bytes");
  }
  return cudaMemset(*pointer, host::poison_byte, bytes);
}

cudaError_t cudaFree(void* pointer) {
  ::operator delete(pointer, allocation_alignment);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, std::size_t bytes,
                            cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  cudaStreamSynchronize(stream);
  if (bytes > 0) std::memmove(target, source, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* target, int byte, std::size_t bytes, cudaStream_t stream) {
  cudaStreamSynchronize(stream);
  if (bytes > 0) std::memset(target, byte, bytes);
  return cudaSuccess;
}

}  // namespace host_cuda
}  // namespace opcert
