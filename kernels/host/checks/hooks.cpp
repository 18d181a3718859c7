// What code that is compiled with -fsanitize=thread calls, here without the sanitiser's library.
#include <opcert/kernels/host/context.h>

#include <cstring>

namespace opcert::host {
namespace {

[[gnu::always_inline]] inline void note(const volatile void* address, std::size_t bytes,
                                        bool writes, Manner manner = Manner::plain) {
  const Range range = Range::of(address, bytes);
  if (manner == Manner::volatile_access && !writes && active_checker != nullptr &&
      active_checker->watches(range) && active_checker->may_be_spinning()) {
    const Unchecked unchecked;
    context().block.yield();
  }
  check_access(range, writes, manner, __builtin_return_address(0));
}

// Kernels have CUDA's atomics, so these come from the host's code, such as std::shared_ptr.
[[gnu::always_inline]] inline void note_atomic(const volatile void* address, std::size_t bytes,
                                               bool writes) {
  if (active_checker == nullptr || !active_checker->pause()) return;
  active_checker->atomic(Range::of(address, bytes), writes, __builtin_return_address(0));
  active_checker->resume();
}

}  // namespace

// NOLINTBEGIN: the names and signatures are the sanitiser's.
extern "C" {

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_ignore_thread_begin() {}
void __tsan_ignore_thread_end() {}
void __tsan_vptr_read(void** address) { note(address, sizeof(void*), false); }
void __tsan_vptr_update(void** address, void*) { note(address, sizeof(void*), true); }
void __tsan_read_range(void* address, std::size_t bytes) { note(address, bytes, false); }
void __tsan_write_range(void* address, std::size_t bytes) { note(address, bytes, true); }

void* __tsan_memmove(void* target, const void* source, std::size_t bytes) {
  note(source, bytes, false);
  note(target, bytes, true);
  return std::memmove(target, source, bytes);
}
[[gnu::alias("__tsan_memmove")]] void* __tsan_memcpy(void*, const void*, std::size_t);
void* __tsan_memset(void* target, int byte, std::size_t bytes) {
  note(target, bytes, true);
  return std::memset(target, byte, bytes);
}

#define OPCERT_ACCESSES(prefix, bytes, manner)                                              \
  void __tsan_##prefix##read##bytes(void* address) { note(address, bytes, false, manner); } \
  void __tsan_##prefix##write##bytes(void* address) { note(address, bytes, true, manner); }
#define OPCERT_SIZE(bytes)                                   \
  OPCERT_ACCESSES(, bytes, Manner::plain)                    \
  OPCERT_ACCESSES(unaligned_, bytes, Manner::plain)          \
  OPCERT_ACCESSES(volatile_, bytes, Manner::volatile_access) \
  OPCERT_ACCESSES(unaligned_volatile_, bytes, Manner::volatile_access)
OPCERT_SIZE(1)
OPCERT_SIZE(2)
OPCERT_SIZE(4)
OPCERT_SIZE(8)
OPCERT_SIZE(16)

#define OPCERT_UPDATE(bits, T, name, builtin)                         \
  T __tsan_atomic##bits##_##name(volatile T* address, T value, int) { \
    note_atomic(address, sizeof(T), true);                            \
    return builtin(address, value, __ATOMIC_SEQ_CST);                 \
  }
#define OPCERT_COMPARE(bits, T, name)                                                     \
  int __tsan_atomic##bits##_##name(volatile T* address, T* expected, T value, int, int) { \
    note_atomic(address, sizeof(T), true);                                                \
    return __atomic_compare_exchange_n(address, expected, value, false, __ATOMIC_SEQ_CST, \
                                       __ATOMIC_SEQ_CST);                                 \
  }
#define OPCERT_ATOMICS(bits, T)                                                               \
  T __tsan_atomic##bits##_load(const volatile T* address, int) {                              \
    note_atomic(address, sizeof(T), false);                                                   \
    return __atomic_load_n(address, __ATOMIC_SEQ_CST);                                        \
  }                                                                                           \
  void __tsan_atomic##bits##_store(volatile T* address, T value, int) {                       \
    note_atomic(address, sizeof(T), true);                                                    \
    __atomic_store_n(address, value, __ATOMIC_SEQ_CST);                                       \
  }                                                                                           \
  T __tsan_atomic##bits##_compare_exchange_val(volatile T* address, T expected, T value, int, \
                                               int) {                                         \
    note_atomic(address, sizeof(T), true);                                                    \
    return __sync_val_compare_and_swap(address, expected, value);                             \
  }                                                                                           \
  OPCERT_COMPARE(bits, T, compare_exchange_strong)                                            \
  OPCERT_COMPARE(bits, T, compare_exchange_weak)                                              \
  OPCERT_UPDATE(bits, T, exchange, __atomic_exchange_n)                                       \
  OPCERT_UPDATE(bits, T, fetch_add, __atomic_fetch_add)                                       \
  OPCERT_UPDATE(bits, T, fetch_sub, __atomic_fetch_sub)                                       \
  OPCERT_UPDATE(bits, T, fetch_and, __atomic_fetch_and)                                       \
  OPCERT_UPDATE(bits, T, fetch_or, __atomic_fetch_or)                                         \
  OPCERT_UPDATE(bits, T, fetch_xor, __atomic_fetch_xor)                                       \
  OPCERT_UPDATE(bits, T, fetch_nand, __atomic_fetch_nand)
OPCERT_ATOMICS(8, std::uint8_t)
OPCERT_ATOMICS(16, std::uint16_t)
OPCERT_ATOMICS(32, std::uint32_t)
OPCERT_ATOMICS(64, std::uint64_t)

void __tsan_atomic_thread_fence(int) {
  fence(Scope::device);
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
void __tsan_atomic_signal_fence(int) {}

}  // extern "C"
// NOLINTEND

}  // namespace opcert::host
