// The device's properties, and those of kernels.
#include <opcert/kernels/host/device_api.h>
#include <opcert/kernels/host/shared_memory.h>

namespace opcert::host_cuda {

cudaError_t cudaSetDevice(int device) {
  if (device == 0) return cudaSuccess;
  return host::set_error(cudaErrorInvalidDevice, "there is no device " + std::to_string(device));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  return cudaSetDevice(device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  constexpr cudaDeviceProp properties;
#define OPCERT_CASE(name, member) \
  case cudaDevAttr##name: *value = static_cast<int>(properties.member); break;
  switch (attribute) { OPCERT_DEVICE_ATTRIBUTES(OPCERT_CASE) }
#undef OPCERT_CASE
  return cudaSetDevice(device);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  if (static_cast<std::size_t>(value) > host::most_shared_bytes) {
    return host::set_error(cudaErrorInvalidValue, "no kernel can have " + std::to_string(value) +
                                                      " bytes of shared memory");
  }
  host::allow_dynamic_bytes(kernel, value);
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* target, std::size_t target_pitch, const void* source,
                              std::size_t source_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  if (width > target_pitch || width > source_pitch) {
    return host::set_error(cudaErrorInvalidValue, "the rows of a copy are longer than their pitch");
  }
  for (std::size_t row = 0; row < height; ++row) {
    cudaMemcpyAsync(static_cast<char*>(target) + row * target_pitch,
                    static_cast<const char*>(source) + row * source_pitch, width, kind, stream);
  }
  return cudaSuccess;
}

}  // namespace opcert::host_cuda
