// <cuda/std/...> and <cuda/functional>: libcu++ is the C++ library here, with CUDA's own types.
#pragma once

#include <opcert/kernels/host/library/half_math.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <functional>
#include <limits>
#include <tuple>
#if __cplusplus >= 202002L
#include <bit>
#endif

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace cuda::std {

using namespace ::std;

// A class of its own: std::numeric_limits<__half> gives zeros on a GPU, and has to here.
template <class T>
struct numeric_limits : ::std::numeric_limits<T> {};

#define OPCERT_LIMITS(T, precision, infinite, smallest, step)                          \
  template <>                                                                          \
  struct numeric_limits<T> {                                                           \
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false; \
    static constexpr bool has_infinity = true, has_quiet_NaN = true;                   \
    static constexpr int digits = precision;                                           \
    static constexpr T infinity() { return T##_raw{infinite}; }                        \
    static constexpr T max() { return T##_raw{infinite - 1}; }                         \
    static constexpr T lowest() { return T##_raw{0x8000 + infinite - 1}; }             \
    static constexpr T min() { return T##_raw{smallest}; }                             \
    static constexpr T denorm_min() { return T##_raw{1}; }                             \
    static constexpr T epsilon() { return T##_raw{step}; }                             \
    static constexpr T quiet_NaN() { return T##_raw{0x7FFF}; }                         \
  };
OPCERT_LIMITS(__half, 11, 0x7C00, 0x0400, 0x1400)
OPCERT_LIMITS(__nv_bfloat16, 8, 0x7F80, 0x0080, 0x3C00)
#undef OPCERT_LIMITS

}  // namespace cuda::std

namespace cuda {

enum thread_scope {
  thread_scope_system,
  thread_scope_device,
  thread_scope_block,
  thread_scope_thread
};

template <class = void>
struct maximum {
  template <class A, class B>
  constexpr ::std::common_type_t<A, B> operator()(const A& a, const B& b) const {
    return a < b ? b : a;
  }
};
template <class = void>
struct minimum {
  template <class A, class B>
  constexpr ::std::common_type_t<A, B> operator()(const A& a, const B& b) const {
    return a < b ? a : b;
  }
};

template <class A, class B>
constexpr auto ceil_div(A a, B b) {
  return a / b + (a % b != 0);
}

template <::std::size_t alignment>
struct aligned_size_t {
  explicit constexpr aligned_size_t(::std::size_t bytes) : value(bytes) {}
  constexpr operator ::std::size_t() const { return value; }
  ::std::size_t value;
};

}  // namespace cuda
// NOLINTEND
