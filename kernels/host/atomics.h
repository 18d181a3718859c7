// CUDA's atomic functions. No thread is interrupted within one, so plain updates are atomic.
#pragma once

#include <opcert/kernels/host/grid.h>

#include <type_traits>

namespace opcert::host {

// Replaces the value by `update` of it, and gives the old one.
template <class T, class Update>
OPCERT_INLINE T atomic_update(T* address, Update update) {
  const AtomicAccess access(address, sizeof(T), /*writes=*/true);
  const T old = *address;
  *address = static_cast<T>(update(old));
  return old;
}

template <class T>
T wrapping_sum(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<std::make_unsigned_t<T>>(a) + b);
  } else {
    return a + b;
  }
}
inline host_cuda::float2 wrapping_sum(host_cuda::float2 a, host_cuda::float2 b) {
  return {a.x + b.x, a.y + b.y};
}
inline host_cuda::float4 wrapping_sum(host_cuda::float4 a, host_cuda::float4 b) {
  return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
}

}  // namespace opcert::host

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace opcert::host_cuda {

#define OPCERT_ATOMIC(name, update)                                                      \
  template <class T>                                                                     \
  OPCERT_INLINE T name(T* address, host::Given<T> value) {                               \
    return host::atomic_update(address, [=]([[maybe_unused]] T old) { return update; }); \
  }
#define OPCERT_ATOMICS(scope)                                                                   \
  OPCERT_ATOMIC(atomicAdd##scope, host::wrapping_sum(old, value))                               \
  OPCERT_ATOMIC(atomicSub##scope, static_cast<std::make_unsigned_t<T>>(old) - value)            \
  OPCERT_ATOMIC(atomicMin##scope, value < old ? value : old)                                    \
  OPCERT_ATOMIC(atomicMax##scope, value > old ? value : old)                                    \
  OPCERT_ATOMIC(atomicAnd##scope, (old & value))                                                \
  OPCERT_ATOMIC(atomicOr##scope, old | value)                                                   \
  OPCERT_ATOMIC(atomicXor##scope, old ^ value)                                                  \
  OPCERT_ATOMIC(atomicInc##scope, old >= value ? 0 : old + 1)                                   \
  OPCERT_ATOMIC(atomicDec##scope, old == 0 || old > value ? value : old - 1)                    \
  OPCERT_ATOMIC(atomicExch##scope, value)                                                       \
  template <class T>                                                                            \
  OPCERT_INLINE T atomicCAS##scope(T* address, host::Given<T> expected, host::Given<T> value) { \
    return host::atomic_update(address, [=](T old) { return old == expected ? value : old; });  \
  }
OPCERT_ATOMICS()
OPCERT_ATOMICS(_block)
OPCERT_ATOMICS(_system)
#undef OPCERT_ATOMICS
#undef OPCERT_ATOMIC

}  // namespace opcert::host_cuda
// NOLINTEND
