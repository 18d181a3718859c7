// More of CUDA's runtime API, which users' launchers call and opcert's own kernels do not.
#pragma once

#include <opcert/kernels/host/errors.h>
#include <opcert/kernels/host/types.h>

#include <algorithm>
#include <cstddef>

namespace opcert::host {

struct Event;

template <class T>
host_cuda::cudaError_t answer_with(T* result, Given<T> value) {
  *result = value;
  return host_cuda::cudaSuccess;
}

template <class T>
char* symbol_bytes(const T& symbol, std::size_t bytes, std::size_t offset) {
  auto* const first = const_cast<char*>(reinterpret_cast<const volatile char*>(&symbol));
  if (offset + bytes <= sizeof(T)) return first + offset;
  set_error(host_cuda::cudaErrorInvalidValue, "a copy goes past the end of its symbol");
  return nullptr;
}

}  // namespace opcert::host

// NOLINTBEGIN: the names and signatures are CUDA's.
#define CUDART_VERSION 12040
#define CUDARTAPI
#define CUDART_CB

namespace opcert::host_cuda {

// The device is an H100 with few multiprocessors, since idle threads cost time here.
struct cudaDeviceProp {
  char name[256] = "opcert's host runtime";
  int major = 9, minor = 0, multiProcessorCount = 2, warpSize = 32;
  int maxThreadsPerBlock = 1024, maxThreadsPerMultiProcessor = 2048;
  int maxBlocksPerMultiProcessor = 32, regsPerBlock = 65536, regsPerMultiprocessor = 65536;
  int maxThreadsDim[3] = {1024, 1024, 64}, maxGridSize[3] = {0x7FFFFFFF, 65535, 65535};
  std::size_t sharedMemPerBlock = 49152, sharedMemPerBlockOptin = 232448;
  std::size_t sharedMemPerMultiprocessor = 233472, reservedSharedMemPerBlock = 1024;
  std::size_t totalGlobalMem = std::size_t{4} << 30, totalConstMem = 65536, memPitch = 0x7FFFFFFF;
  std::size_t textureAlignment = 512;
  int l2CacheSize = 1 << 20, clockRate = 1000000, memoryClockRate = 1000000, memoryBusWidth = 64;
  int unifiedAddressing = 1, managedMemory = 1, concurrentManagedAccess = 1, canMapHostMemory = 1;
  int concurrentKernels = 1, asyncEngineCount = 1, deviceOverlap = 1, memoryPoolsSupported = 1;
  int cooperativeLaunch = 0, clusterLaunch = 0, pageableMemoryAccess = 0, integrated = 0;
  int computeMode = 0, ECCEnabled = 0, pciBusID = 0, pciDeviceID = 0, pciDomainID = 0;
};

// clang-format off
#define OPCERT_DEVICE_ATTRIBUTES(X)                                                              \
  X(ComputeCapabilityMajor, major) X(ComputeCapabilityMinor, minor) X(WarpSize, warpSize)        \
  X(MultiProcessorCount, multiProcessorCount) X(MaxThreadsPerBlock, maxThreadsPerBlock)          \
  X(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor)                                    \
  X(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor) X(MaxRegistersPerBlock, regsPerBlock)\
  X(MaxRegistersPerMultiprocessor, regsPerMultiprocessor)                                        \
  X(MaxBlockDimX, maxThreadsDim[0]) X(MaxBlockDimY, maxThreadsDim[1])                            \
  X(MaxBlockDimZ, maxThreadsDim[2]) X(MaxGridDimX, maxGridSize[0])                               \
  X(MaxGridDimY, maxGridSize[1]) X(MaxGridDimZ, maxGridSize[2])                                  \
  X(MaxSharedMemoryPerBlock, sharedMemPerBlock)                                                  \
  X(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin)                                        \
  X(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor)                                \
  X(ReservedSharedMemoryPerBlock, reservedSharedMemPerBlock)                                     \
  X(TotalConstantMemory, totalConstMem) X(L2CacheSize, l2CacheSize) X(ClockRate, clockRate)      \
  X(MemoryClockRate, memoryClockRate) X(GlobalMemoryBusWidth, memoryBusWidth)                    \
  X(UnifiedAddressing, unifiedAddressing) X(ManagedMemory, managedMemory)                        \
  X(ConcurrentManagedAccess, concurrentManagedAccess) X(CanMapHostMemory, canMapHostMemory)      \
  X(ConcurrentKernels, concurrentKernels) X(MemoryPoolsSupported, memoryPoolsSupported)          \
  X(CooperativeLaunch, cooperativeLaunch) X(ClusterLaunch, clusterLaunch)                        \
  X(PageableMemoryAccess, pageableMemoryAccess) X(Integrated, integrated)                        \
  X(ComputeMode, computeMode)
// clang-format on
#define OPCERT_ENUMERATOR(name, member) cudaDevAttr##name,
enum cudaDeviceAttr { OPCERT_DEVICE_ATTRIBUTES(OPCERT_ENUMERATOR) };
#undef OPCERT_ENUMERATOR
enum cudaComputeMode {
  cudaComputeModeDefault,
  cudaComputeModeExclusive,
  cudaComputeModeProhibited
};

cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
inline cudaError_t cudaGetDevice(int* device) { return host::answer_with(device, 0); }
inline cudaError_t cudaGetDeviceCount(int* count) { return host::answer_with(count, 1); }
inline cudaError_t cudaRuntimeGetVersion(int* version) {
  return host::answer_with(version, CUDART_VERSION);
}
inline cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }
inline cudaError_t cudaDeviceReset() { return cudaDeviceSynchronize(); }
inline cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return host::answer_with(free, *total = cudaDeviceProp().totalGlobalMem);
}

// Streams and events.
using cudaEvent_t = host::Event*;
inline constexpr cudaStream_t cudaStreamLegacy = nullptr, cudaStreamPerThread = nullptr;
inline constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1;
inline constexpr unsigned cudaEventDefault = 0, cudaEventBlockingSync = 1,
                          cudaEventDisableTiming = 2;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
inline cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithFlags(stream, 0);
}
inline cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int) {
  return cudaStreamCreateWithFlags(stream, flags);
}
inline cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return host::answer_with(least, *greatest = 0);
}
cudaError_t cudaStreamDestroy(cudaStream_t stream);
inline cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags = 0);
cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned flags = 0);
inline cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return cudaEventCreate(event);
}
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream = nullptr);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
inline cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);

// Memory. Pinned and managed memory are device memory, which the host can always reach here.
inline constexpr unsigned cudaHostAllocDefault = 0, cudaHostAllocPortable = 1,
                          cudaHostAllocMapped = 2, cudaHostAllocWriteCombined = 4,
                          cudaHostRegisterDefault = 0, cudaHostRegisterPortable = 1,
                          cudaHostRegisterMapped = 2, cudaMemAttachGlobal = 1,
                          cudaMemAttachHost = 2, cudaDeviceMapHost = 8;
inline constexpr int cudaCpuDeviceId = -1;

#define OPCERT_ALLOCATOR(name, ...)                               \
  template <class T>                                              \
  cudaError_t name(T** pointer, std::size_t bytes, __VA_ARGS__) { \
    return cudaMalloc(pointer, bytes);                            \
  }
OPCERT_ALLOCATOR(cudaMallocAsync, cudaStream_t)
OPCERT_ALLOCATOR(cudaMallocHost, unsigned = 0)
OPCERT_ALLOCATOR(cudaHostAlloc, unsigned)
OPCERT_ALLOCATOR(cudaMallocManaged, unsigned = 0)
#undef OPCERT_ALLOCATOR
template <class T>
cudaError_t cudaMallocPitch(T** pointer, std::size_t* pitch, std::size_t width,
                            std::size_t height) {
  *pitch = (width + 511) / 512 * 512;
  return cudaMalloc(pointer, *pitch * height);
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream);
inline cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }
cudaError_t cudaHostRegister(void* pointer, std::size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void* pointer);
template <class T>
cudaError_t cudaHostGetDevicePointer(T** pointer, void* on_host, unsigned) {
  return host::answer_with(pointer, static_cast<T*>(on_host));
}

cudaError_t cudaMemcpy2DAsync(void* target, std::size_t target_pitch, const void* source,
                              std::size_t source_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream = nullptr);
inline cudaError_t cudaMemcpy2D(void* target, std::size_t target_pitch, const void* source,
                                std::size_t source_pitch, std::size_t width, std::size_t height,
                                cudaMemcpyKind kind) {
  const cudaError_t error =
      cudaMemcpy2DAsync(target, target_pitch, source, source_pitch, width, height, kind);
  return error != cudaSuccess ? error : cudaMemcpy(target, source, 0, kind);
}

// A symbol is a __device__ or __constant__ variable.
#define OPCERT_SYMBOL_COPIES(suffix, parameter, argument)                                          \
  template <class T>                                                                               \
  cudaError_t cudaMemcpyToSymbol##suffix(const T& symbol, const void* source, std::size_t bytes,   \
                                         std::size_t offset = 0,                                   \
                                         cudaMemcpyKind kind = cudaMemcpyHostToDevice parameter) { \
    char* const target = host::symbol_bytes(symbol, bytes, offset);                                \
    return target ? cudaMemcpy##suffix(target, source, bytes, kind argument)                       \
                  : cudaErrorInvalidValue;                                                         \
  }                                                                                                \
  template <class T>                                                                               \
  cudaError_t cudaMemcpyFromSymbol##suffix(                                                        \
      void* target, const T& symbol, std::size_t bytes, std::size_t offset = 0,                    \
      cudaMemcpyKind kind = cudaMemcpyDeviceToHost parameter) {                                    \
    const char* const source = host::symbol_bytes(symbol, bytes, offset);                          \
    return source ? cudaMemcpy##suffix(target, source, bytes, kind argument)                       \
                  : cudaErrorInvalidValue;                                                         \
  }
#define OPCERT_COMMA ,
OPCERT_SYMBOL_COPIES(, , )
OPCERT_SYMBOL_COPIES(Async, OPCERT_COMMA cudaStream_t stream = nullptr, OPCERT_COMMA stream)
#undef OPCERT_COMMA
#undef OPCERT_SYMBOL_COPIES
template <class T>
cudaError_t cudaGetSymbolAddress(void** pointer, const T& symbol) {
  return host::answer_with(pointer, host::symbol_bytes(symbol, 0, 0));
}

// Kernels.
enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
  cudaFuncAttributePreferredSharedMemoryCarveout = 9,
};
enum cudaSharedCarveout {
  cudaSharedmemCarveoutDefault = -1,
  cudaSharedmemCarveoutMaxL1 = 0,
  cudaSharedmemCarveoutMaxShared = 100,
};
struct cudaFuncAttributes {
  std::size_t sharedSizeBytes = 0, constSizeBytes = 0, localSizeBytes = 0;
  int maxThreadsPerBlock = 1024, numRegs = 32, ptxVersion = 90, binaryVersion = 90;
  int maxDynamicSharedSizeBytes = 49152;
};

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value);
template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute attribute,
                                 int value) {
  return cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel), attribute, value);
}
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Kernel) {
  return host::answer_with(attributes, {});
}
template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int threads,
                                                          std::size_t shared_bytes) {
  const cudaDeviceProp device;
  const auto by_memory =
      device.sharedMemPerMultiprocessor / (shared_bytes + device.reservedSharedMemPerBlock);
  return host::answer_with(
      blocks, std::min({device.maxThreadsPerMultiProcessor / std::max(threads, 1),
                        device.maxBlocksPerMultiProcessor, static_cast<int>(by_memory)}));
}
// The kernel's launch bounds are not known here, so the block is one that nearly all allow.
template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel kernel,
                                               std::size_t shared_bytes = 0, int most_threads = 0) {
  *threads = most_threads > 0 ? std::min(most_threads, 128) : 128;
  cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, *threads, shared_bytes);
  return host::answer_with(blocks, *blocks * cudaDeviceProp().multiProcessorCount);
}

// Hints, which change no result.
enum cudaFuncCache {
  cudaFuncCachePreferNone,
  cudaFuncCachePreferShared,
  cudaFuncCachePreferL1,
  cudaFuncCachePreferEqual
};
enum cudaMemoryAdvise {
  cudaMemAdviseSetReadMostly = 1,
  cudaMemAdviseSetPreferredLocation = 3,
  cudaMemAdviseSetAccessedBy = 5,
};
enum cudaSharedMemConfig {
  cudaSharedMemBankSizeDefault,
  cudaSharedMemBankSizeFourByte,
  cudaSharedMemBankSizeEightByte
};
enum cudaLimit { cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize };
#define OPCERT_HINT(name)                 \
  template <class... Arguments>           \
  cudaError_t name(const Arguments&...) { \
    return cudaSuccess;                   \
  }
OPCERT_HINT(cudaFuncSetCacheConfig)
OPCERT_HINT(cudaDeviceSetCacheConfig)
OPCERT_HINT(cudaDeviceSetSharedMemConfig)
OPCERT_HINT(cudaDeviceSetLimit)
OPCERT_HINT(cudaSetDeviceFlags)
OPCERT_HINT(cudaMemAdvise)
OPCERT_HINT(cudaMemPrefetchAsync)
OPCERT_HINT(cudaProfilerStart)
OPCERT_HINT(cudaProfilerStop)
#undef OPCERT_HINT

template <class... Arguments>
cudaError_t cudaLaunchCooperativeKernel(const Arguments&...) {
  return host::lacks("cooperative launches");
}

enum cudaDataType {
  CUDA_R_32F = 0,
  CUDA_R_64F = 1,
  CUDA_R_16F = 2,
  CUDA_R_8I = 3,
  CUDA_C_32F = 4,
  CUDA_C_64F = 5,
  CUDA_R_8U = 8,
  CUDA_R_32I = 10,
  CUDA_R_16BF = 14,
  CUDA_R_8F_E4M3 = 28,
  CUDA_R_8F_E5M2 = 29,
};
using cudaDataType_t = cudaDataType;

}  // namespace opcert::host_cuda
// NOLINTEND
