// <cuda/atomic>: an order that releases is a fence before the access, and every read acquires.
#pragma once

#include <opcert/kernels/host/library/standard.h>

#include <atomic>

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace cuda {

using ::std::memory_order, ::std::memory_order_relaxed, ::std::memory_order_consume;
using ::std::memory_order_acq_rel, ::std::memory_order_seq_cst;
using ::std::memory_order_acquire, ::std::memory_order_release;

inline void atomic_thread_fence(memory_order order, thread_scope scope = thread_scope_system) {
  if (order < memory_order_release) return;
  scope < thread_scope_block ? __threadfence() : __threadfence_block();
}

// `Held` is T or a reference to one.
template <class Held, thread_scope scope, class T = ::std::remove_reference_t<Held>>
class opcert_atomic {
 public:
  opcert_atomic() = default;
  constexpr opcert_atomic(Held value) : value_(value) {}

  OPCERT_INLINE T load(memory_order = memory_order_seq_cst) const {
    const opcert::host::AtomicAccess access(&value_, sizeof(T), false);
    return value_;
  }
  OPCERT_INLINE operator T() const { return load(); }

#define OPCERT_UPDATE(name, update)                                                     \
  OPCERT_INLINE T name(T value, memory_order order = memory_order_seq_cst) const {      \
    atomic_thread_fence(order, scope);                                                  \
    return opcert::host::atomic_update(const_cast<T*>(&value_),                         \
                                       [=]([[maybe_unused]] T old) { return update; }); \
  }
  OPCERT_UPDATE(store, value)
  OPCERT_UPDATE(exchange, value)
  OPCERT_UPDATE(fetch_add, old + value)
  OPCERT_UPDATE(fetch_sub, old - value)
  OPCERT_UPDATE(fetch_and, (old & value))
  OPCERT_UPDATE(fetch_or, old | value)
  OPCERT_UPDATE(fetch_xor, old ^ value)
  OPCERT_UPDATE(fetch_min, value < old ? value : old)
  OPCERT_UPDATE(fetch_max, value > old ? value : old)
#undef OPCERT_UPDATE
  OPCERT_INLINE T operator=(T value) const { return store(value), value; }
  OPCERT_INLINE T operator+=(T value) const { return fetch_add(value) + value; }
  OPCERT_INLINE T operator-=(T value) const { return fetch_sub(value) - value; }
  OPCERT_INLINE T operator++() const { return *this += 1; }
  OPCERT_INLINE T operator++(int) const { return fetch_add(1); }

  OPCERT_INLINE bool compare_exchange_strong(T& expected, T value,
                                             memory_order order = memory_order_seq_cst,
                                             memory_order = memory_order_seq_cst) const {
    atomic_thread_fence(order, scope);
    const T wanted = expected;
    const auto is_wanted = [&](T old) { return ::std::memcmp(&old, &wanted, sizeof(T)) == 0; };
    expected = opcert::host::atomic_update(const_cast<T*>(&value_),
                                           [&](T old) { return is_wanted(old) ? value : old; });
    return is_wanted(expected);
  }
  template <class... Orders>
  OPCERT_INLINE bool compare_exchange_weak(T& expected, T value, Orders... orders) const {
    return compare_exchange_strong(expected, value, orders...);
  }

 private:
  Held value_;
};

template <class T, thread_scope scope = thread_scope_system>
using atomic = opcert_atomic<T, scope>;
template <class T, thread_scope scope = thread_scope_system>
using atomic_ref = opcert_atomic<T&, scope>;

}  // namespace cuda
// NOLINTEND
