// The driver API, cuRAND and NVTX, for files that mention them. A call of the first two is a fault
// that names it.
#pragma once

#include <opcert/kernels/host/library/runtime.h>

// NOLINTBEGIN: the names are CUDA's.
#define CUDA_VERSION CUDART_VERSION

namespace opcert::host_cuda {

enum CUresult { CUDA_SUCCESS = 0, CUDA_ERROR_NOT_SUPPORTED = 801 };
using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUstream = cudaStream_t;
using CUevent = cudaEvent_t;
using CUcontext = struct CUctx_st*;
using CUmodule = struct CUmod_st*;
using CUfunction = struct CUfunc_st*;
struct alignas(64) CUtensorMap {
  std::uint64_t opaque[16];
};

inline CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "the host runtime lacks the driver API";
  return CUDA_SUCCESS;
}
inline CUresult cuGetErrorName(CUresult error, const char** text) {
  return cuGetErrorString(error, text);
}

#define OPCERT_DRIVER(name)                                  \
  template <class... Arguments>                              \
  CUresult name(const Arguments&...) {                       \
    host::lacks("the driver API, and " #name " was called"); \
    return CUDA_ERROR_NOT_SUPPORTED;                         \
  }
OPCERT_DRIVER(cuInit)
OPCERT_DRIVER(cuDeviceGet)
OPCERT_DRIVER(cuCtxCreate)
OPCERT_DRIVER(cuCtxDestroy)
OPCERT_DRIVER(cuCtxGetCurrent)
OPCERT_DRIVER(cuCtxSetCurrent)
OPCERT_DRIVER(cuCtxSynchronize)
OPCERT_DRIVER(cuMemAlloc)
OPCERT_DRIVER(cuMemFree)
OPCERT_DRIVER(cuMemcpyHtoD)
OPCERT_DRIVER(cuMemcpyDtoH)
OPCERT_DRIVER(cuModuleLoad)
OPCERT_DRIVER(cuModuleLoadData)
OPCERT_DRIVER(cuModuleGetFunction)
OPCERT_DRIVER(cuLaunchKernel)
OPCERT_DRIVER(cuStreamSynchronize)
#undef OPCERT_DRIVER

using curandState = struct curandStateXORWOW {};
using curandState_t = curandState;
struct curandStatePhilox4_32_10_t {};

#define OPCERT_RANDOM(T, name)                                                                     \
  template <class... Arguments>                                                                    \
  T name(const Arguments&...) {                                                                    \
    host::fault(cudaErrorNotSupported, "the host runtime lacks cuRAND, and " #name " was called"); \
  }
OPCERT_RANDOM(void, curand_init)
OPCERT_RANDOM(unsigned, curand)
OPCERT_RANDOM(uint4, curand4)
OPCERT_RANDOM(float, curand_uniform)
OPCERT_RANDOM(float4, curand_uniform4)
OPCERT_RANDOM(double, curand_uniform_double)
OPCERT_RANDOM(float, curand_normal)
OPCERT_RANDOM(float4, curand_normal4)
#undef OPCERT_RANDOM

#define OPCERT_MARK(name)         \
  template <class... Arguments>   \
  int name(const Arguments&...) { \
    return 0;                     \
  }
OPCERT_MARK(nvtxMarkA)
OPCERT_MARK(nvtxRangePush)
OPCERT_MARK(nvtxRangePushA)
OPCERT_MARK(nvtxRangePop)
OPCERT_MARK(nvtxNameCudaStreamA)
OPCERT_MARK(nvtxNameCudaEventA)
#undef OPCERT_MARK

}  // namespace opcert::host_cuda
// NOLINTEND
