// <cuda_runtime.h>, and all that nvcc gives a source without being asked.
#pragma once

#include <opcert/kernels/host/call.h>
#include <opcert/kernels/host/cuda.h>
#include <opcert/kernels/host/device_api.h>
#include <opcert/kernels/host/library/integer_intrinsics.h>
#include <opcert/kernels/host/library/real_intrinsics.h>
#include <opcert/kernels/host/rewritten.h>

#include <cassert>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#define OPCERT_HOST_RUNTIME 1

// NOLINTBEGIN: the names and signatures are CUDA's.
// Sources test these include guards to learn whether they have the runtime.
#define __CUDA_RUNTIME_H__
#define __DRIVER_TYPES_H__
#define __VECTOR_TYPES_H__

#ifndef __clang__
#define __builtin_assume(condition) static_cast<void>(0)
#endif

namespace opcert::host_cuda {

// Loads and stores with a hint for the caches.
#define OPCERT_LOAD(name)                  \
  template <class T>                       \
  OPCERT_INLINE T name(const T* address) { \
    return *address;                       \
  }
#define OPCERT_STORE(name)                                    \
  template <class T>                                          \
  OPCERT_INLINE void name(T* address, host::Given<T> value) { \
    *address = value;                                         \
  }
OPCERT_LOAD(__ldca)
OPCERT_LOAD(__ldcg)
OPCERT_LOAD(__ldcs)
OPCERT_LOAD(__ldcv)
OPCERT_LOAD(__ldlu)
OPCERT_STORE(__stcg)
OPCERT_STORE(__stcs)
OPCERT_STORE(__stwb)
OPCERT_STORE(__stwt)
#undef OPCERT_LOAD
#undef OPCERT_STORE

OPCERT_BUILTIN long long clock64() { return std::clock(); }
// Earlier launches have always ended.
OPCERT_BUILTIN void cudaGridDependencySynchronize() {}
OPCERT_BUILTIN void cudaTriggerProgrammaticLaunchCompletion() {}
// Only inline PTX has a use for such an address.
OPCERT_BUILTIN std::size_t __cvta_generic_to_shared(const void* pointer) {
  return reinterpret_cast<std::size_t>(pointer);
}

// cudaLaunchKernelEx's attributes are hints to the scheduler here, since there are no clusters.
enum cudaLaunchAttributeID {
  cudaLaunchAttributeProgrammaticStreamSerialization = 6,
  cudaLaunchAttributePriority = 8
};
struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  union {
    int programmaticStreamSerializationAllowed, priority;
  } val;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  const host::Grid grid{config->gridDim, config->blockDim, config->dynamicSmemBytes,
                        config->stream};
  return [&](Parameters... values) {
    return host::run_kernel(grid, kernel, values...);
  }(std::forward<Arguments>(arguments)...);
}

}  // namespace opcert::host_cuda
// NOLINTEND
