// CUDA's qualifiers, vector types and built-in variables, for a plain C++ compiler.
#pragma once

#include <cstdint>

// NOLINTBEGIN: the names and the mutable variables are CUDA's.
#ifdef OPCERT_HOSTCC
// These stay in the preprocessed source, for opcert-hostcc to rewrite.
#define __device__ __device__
#define __shared__ __shared__
#define __launch_bounds__ __launch_bounds__
// A kernel stays one function, so that the runtime can tell it by its address.
#ifdef __clang__
#define __global__ __global__ __attribute__((noinline))
#else
#define __global__ __global__ __attribute__((noipa))
#endif
#else
#define __global__
#define __device__
#define __launch_bounds__(...)
// Blocks run one after another, so one copy of a variable serves them all.
#define __shared__ static thread_local
#endif
#define __host__
#define __constant__
#define __managed__
#define __maxnreg__(count)
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))

// A source may define one of CUDA's functions itself, for old GPUs. Its own then wins over a
// template.
#define OPCERT_BUILTIN    \
  template <class = void> \
  inline
// For a function that touches its caller's memory: a race is then reported at the caller's line.
#define OPCERT_INLINE inline __attribute__((always_inline))

// The runtime's headers are C++17, as kernels may be.
namespace opcert::host {

template <class To, class From>
To bit_cast(const From& value) {
  return __builtin_bit_cast(To, value);
}

template <class T>
struct Identity {
  using Type = T;
};
// A parameter from which T is not deduced.
template <class T>
using Given = typename Identity<T>::Type;

}  // namespace opcert::host

// Everything lies in a namespace of its own, so that a program can link the real runtime too.
namespace opcert::host_cuda {

#define OPCERT_VECTOR_TYPES(name, T)                                            \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  constexpr name##1 make_##name##1(T x) { return {x}; }                         \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
OPCERT_VECTOR_TYPES(char, signed char)
OPCERT_VECTOR_TYPES(uchar, unsigned char)
OPCERT_VECTOR_TYPES(short, short)
OPCERT_VECTOR_TYPES(ushort, unsigned short)
OPCERT_VECTOR_TYPES(int, int)
OPCERT_VECTOR_TYPES(uint, unsigned)
OPCERT_VECTOR_TYPES(long, long)
OPCERT_VECTOR_TYPES(ulong, unsigned long)
OPCERT_VECTOR_TYPES(longlong, long long)
OPCERT_VECTOR_TYPES(ulonglong, unsigned long long)
OPCERT_VECTOR_TYPES(float, float)
OPCERT_VECTOR_TYPES(double, double)
#undef OPCERT_VECTOR_TYPES

struct dim3 {
  constexpr dim3(unsigned nx = 1, unsigned ny = 1, unsigned nz = 1) : x(nx), y(ny), z(nz) {}
  constexpr dim3(uint3 size) : x(size.x), y(size.y), z(size.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
  unsigned x, y, z;
};

inline constexpr int warpSize = 32;
inline __thread uint3 threadIdx{};
inline __thread uint3 blockIdx{};
inline __thread dim3 blockDim{};
inline __thread dim3 gridDim{};

}  // namespace opcert::host_cuda
// NOLINTEND
