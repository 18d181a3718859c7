// As std::array, whose members nvcc does not compile for the device.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define OPCERT_HOST_DEVICE __host__ __device__
#else
#define OPCERT_HOST_DEVICE
#endif

namespace opcert::kernels {

template <class T, int n>
struct Fixed {
  OPCERT_HOST_DEVICE T& operator[](std::int64_t index) { return items[index]; }
  OPCERT_HOST_DEVICE const T& operator[](std::int64_t index) const { return items[index]; }

  T items[n];  // NOLINT(*-avoid-c-arrays)
};

}  // namespace opcert::kernels
