// Numbers that differ from run to run.
#pragma once

#include <opcert/specs/error.h>

#include <unistd.h>

#include <cstdint>

namespace opcert {

// std::random_device would tie the wheel to glibc 2.36, which Ubuntu 22.04 lacks. The linker drops
// it from the static C++ library with --gc-sections.
inline std::uint32_t fresh_bits() {
  std::uint32_t bits = 0;
  if (getentropy(&bits, sizeof bits) != 0) throw Error("the system gives no random numbers");
  return bits;
}

}  // namespace opcert
