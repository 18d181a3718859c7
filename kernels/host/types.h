// CUDA's qualifiers, vector types and built-in variables, for a plain C++ compiler.
#pragma once

#include <cstdint>

// NOLINTBEGIN: the names and the mutable variables are CUDA's.
#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Blocks run one after another, so one copy of a variable serves them all.
#define __shared__ static thread_local

// Everything lies in a namespace of its own, so that a program can link the real runtime too.
namespace opcert::host_cuda {

#define OPCERT_VECTOR_TYPES(name, T)                                            \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
OPCERT_VECTOR_TYPES(char, signed char)
OPCERT_VECTOR_TYPES(uchar, unsigned char)
OPCERT_VECTOR_TYPES(short, short)
OPCERT_VECTOR_TYPES(ushort, unsigned short)
OPCERT_VECTOR_TYPES(int, int)
OPCERT_VECTOR_TYPES(uint, unsigned)
OPCERT_VECTOR_TYPES(longlong, long long)
OPCERT_VECTOR_TYPES(ulonglong, unsigned long long)
OPCERT_VECTOR_TYPES(float, float)
OPCERT_VECTOR_TYPES(double, double)
#undef OPCERT_VECTOR_TYPES

struct dim3 {
  constexpr dim3(unsigned nx = 1, unsigned ny = 1, unsigned nz = 1) : x(nx), y(ny), z(nz) {}
  unsigned x, y, z;
};

inline constexpr int warpSize = 32;
inline constinit thread_local uint3 threadIdx{};
inline constinit thread_local uint3 blockIdx{};
inline constinit thread_local dim3 blockDim{};
inline constinit thread_local dim3 gridDim{};

}  // namespace opcert::host_cuda
// NOLINTEND
