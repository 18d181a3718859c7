// What a running kernel reaches without arguments, as it does threadIdx.
#pragma once

#include <opcert/kernels/host/block.h>
#include <opcert/kernels/host/shared_memory.h>

#include <memory>

namespace opcert::host {

struct Context {
  Schedule schedule;
  Block block;
  SharedMemory shared;
  const Grid* grid = nullptr;  // null between launches
  // Of static and dynamic shared memory together, in this launch.
  std::size_t shared_limit = 0;
  std::unique_ptr<AccessChecker> checker;  // made for the first kernel that needs it
};

// Of the calling thread of the host.
Context& context();

}  // namespace opcert::host
