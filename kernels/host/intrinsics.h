// CUDA's most common intrinsics and math functions; library/ has the rest.
#pragma once

#include <opcert/kernels/host/grid.h>

#include <cmath>
#include <type_traits>
#include <utility>

// The C header, since CUDA has the float overloads of exp and the like in the global namespace. In
// C++20 it would put std::lerp there too, where many kernels have their own.
#define lerp fabs  // NOLINT(readability-identifier-naming)
#include <math.h>  // NOLINT(modernize-deprecated-headers)
#undef lerp

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace opcert::host_cuda {

template <class T>
OPCERT_INLINE T __ldg(const T* address) {
  return *address;
}
[[noreturn]] inline void __trap() { host::fault(cudaErrorLaunchFailure, "__trap was called"); }

OPCERT_BUILTIN int __popc(unsigned x) { return __builtin_popcount(x); }
OPCERT_BUILTIN int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
OPCERT_BUILTIN int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
OPCERT_BUILTIN int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
OPCERT_BUILTIN int __ffs(int x) { return __builtin_ffs(x); }
OPCERT_BUILTIN unsigned __umulhi(unsigned a, unsigned b) { return (std::uint64_t{a} * b) >> 32; }

OPCERT_BUILTIN int __float_as_int(float x) { return host::bit_cast<int>(x); }
OPCERT_BUILTIN unsigned __float_as_uint(float x) { return host::bit_cast<unsigned>(x); }
OPCERT_BUILTIN float __int_as_float(int x) { return host::bit_cast<float>(x); }
OPCERT_BUILTIN float __uint_as_float(unsigned x) { return host::bit_cast<float>(x); }
OPCERT_BUILTIN long long __double_as_longlong(double x) { return host::bit_cast<long long>(x); }
OPCERT_BUILTIN double __longlong_as_double(long long x) { return host::bit_cast<double>(x); }

template <class A, class B, class T = std::common_type_t<A, B>,
          class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>>
T min(A a, B b) {
  if constexpr (std::is_floating_point_v<T>) return fmin(static_cast<T>(a), static_cast<T>(b));
  return static_cast<T>(b) < static_cast<T>(a) ? b : a;
}
template <class A, class B, class T = std::common_type_t<A, B>,
          class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>>>
T max(A a, B b) {
  if constexpr (std::is_floating_point_v<T>) return fmax(static_cast<T>(a), static_cast<T>(b));
  return static_cast<T>(b) > static_cast<T>(a) ? b : a;
}

OPCERT_BUILTIN float rsqrtf(float x) {
  return static_cast<float>(1 / sqrt(static_cast<double>(x)));
}
OPCERT_BUILTIN float rsqrt(float x) { return rsqrtf(x); }
OPCERT_BUILTIN double rsqrt(double x) { return static_cast<double>(1 / sqrtl(x)); }
OPCERT_BUILTIN float __frcp_rn(float x) { return 1 / x; }
OPCERT_BUILTIN float __fadd_rn(float a, float b) { return a + b; }
OPCERT_BUILTIN float __fsub_rn(float a, float b) { return a - b; }
OPCERT_BUILTIN float __fmul_rn(float a, float b) { return a * b; }
OPCERT_BUILTIN float __fdiv_rn(float a, float b) { return a / b; }
OPCERT_BUILTIN float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
OPCERT_BUILTIN float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

}  // namespace opcert::host_cuda
// NOLINTEND
