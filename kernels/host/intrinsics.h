// CUDA's atomics, bit intrinsics, and the math functions that the C library lacks.
#pragma once

#include <opcert/kernels/host/grid.h>

// The C header, since CUDA has the float overloads of exp and the like in the global namespace.
#include <math.h>  // NOLINT(modernize-deprecated-headers)

#include <bit>
#include <type_traits>
#include <utility>

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace opcert::host_cuda {

// A thread is never interrupted between barriers, so plain updates are atomic.
#define OPCERT_ATOMIC(name, update)                         \
  template <class T>                                        \
  T name(T* address, std::type_identity_t<T> value) {       \
    const T old = *address;                                 \
    return std::exchange(*address, static_cast<T>(update)); \
  }
template <class T>
T wrapping_sum(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) + b);
  } else {
    return a + b;
  }
}
OPCERT_ATOMIC(atomicAdd, wrapping_sum(old, value))
OPCERT_ATOMIC(atomicSub, static_cast<std::make_unsigned_t<T>>(old) - value)
OPCERT_ATOMIC(atomicMin, value < old ? value : old)
OPCERT_ATOMIC(atomicMax, value > old ? value : old)
OPCERT_ATOMIC(atomicAnd, (old & value))
OPCERT_ATOMIC(atomicOr, old | value)
OPCERT_ATOMIC(atomicXor, old ^ value)
OPCERT_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
OPCERT_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
#undef OPCERT_ATOMIC
template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return std::exchange(*address, value);
}
template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return *address == expected ? std::exchange(*address, value) : *address;
}

template <class T>
T __ldg(const T* address) {
  return *address;
}
[[noreturn]] inline void __trap() { host::fault(cudaErrorLaunchFailure, "__trap was called"); }

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __popcll(unsigned long long x) { return std::popcount(x); }
inline int __clz(int x) { return std::countl_zero(static_cast<unsigned>(x)); }
inline int __clzll(long long x) { return std::countl_zero(static_cast<unsigned long long>(x)); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (std::uint64_t{a} * b) >> 32; }

inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return std::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return std::bit_cast<double>(x); }

template <class A, class B, class T = std::common_type_t<A, B>>
  requires std::is_arithmetic_v<T>
T min(A a, B b) {
  if constexpr (std::is_floating_point_v<T>) return fmin(static_cast<T>(a), static_cast<T>(b));
  return static_cast<T>(b) < static_cast<T>(a) ? b : a;
}
template <class A, class B, class T = std::common_type_t<A, B>>
  requires std::is_arithmetic_v<T>
T max(A a, B b) {
  if constexpr (std::is_floating_point_v<T>) return fmax(static_cast<T>(a), static_cast<T>(b));
  return static_cast<T>(b) > static_cast<T>(a) ? b : a;
}

inline float rsqrtf(float x) { return static_cast<float>(1 / sqrt(static_cast<double>(x))); }
inline float rsqrt(float x) { return rsqrtf(x); }
inline double rsqrt(double x) { return static_cast<double>(1 / sqrtl(x)); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

}  // namespace opcert::host_cuda

// Macros, because glibc declares these names without exporting them.
#define __expf(x) expf(x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
#define __powf(x, y) powf(x, y)
// NOLINTEND
