// What kind of memory an address lies in.
#pragma once

#include <cstdint>
#include <optional>

namespace opcert::host {

struct Range {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  static Range of(const volatile void* data, std::size_t bytes) {
    const auto address = reinterpret_cast<std::uintptr_t>(data);
    return {address, address + bytes};
  }
  std::size_t size() const { return end - begin; }
  bool has(std::uintptr_t address) const { return address - begin < end - begin; }
};

// The bytes that may be used of the allocation, by cudaMalloc or the like, in whose pages this is.
std::optional<Range> allocation_at(std::uintptr_t address);

// Memory that is certain to be out of a GPU's reach.
Range host_stack();
Range host_heap();

// The calling thread's thread-local variables, such as threadIdx.
Range thread_variables();

}  // namespace opcert::host
