// What the runtime tells AddressSanitizer, in a program that has it.
#pragma once

#include <cstddef>

// Weak, so that they are found whenever the program has the sanitizer, though the runtime may be
// compiled without it.
// NOLINTBEGIN: the names are the sanitizer's.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_start_switch_fiber(void**, const void*,
                                                                              std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_finish_switch_fiber(void*, const void**,
                                                                               std::size_t*);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*,
                                                                             std::size_t);
[[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void*,
                                                                           std::size_t);
}
// NOLINTEND

namespace opcert::host {

inline void forbid_access(const void* data, std::size_t bytes) {
  if (__asan_poison_memory_region != nullptr) __asan_poison_memory_region(data, bytes);
}

inline void allow_access(const void* data, std::size_t bytes) {
  if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(data, bytes);
}

}  // namespace opcert::host
