// From a place in a kernel's code to its line of source.
#pragma once

#include <cstdint>
#include <string>

namespace opcert::host {

// The address that a call into the runtime returns to, from the runtime's own: each program or
// library has its own copy of the runtime, so the two are never far apart.
using Site = std::int32_t;

// "kernel.cu:12", outside the runtime's and C++'s own headers. If binutils' addr2line cannot tell,
// it is the file and address to give to such a tool.
std::string source_line(Site site);

inline Site site_of(const void* return_address) {
  return static_cast<Site>(reinterpret_cast<std::intptr_t>(return_address) -
                           reinterpret_cast<std::intptr_t>(&source_line));
}

}  // namespace opcert::host
