// A backend's device as opcert uses it: to hold operands, and to write them.
#pragma once

#include <opcert/harness/device/own_memory.h>
#include <opcert/harness/execution/prepared_case.h>
#include <opcert/harness/memory/loader.h>

#include <memory>

namespace opcert::detail {

struct DeviceContext {
  // `table` must outlive it. For `memory_limit`, see ExecutorOptions.
  DeviceContext(const opcert_backend& table, std::int64_t memory_limit)
      : backend(table),
        runtime(table.memory_kind == OPCERT_MEMORY_CUDA ? cuda_runtime() : host_runtime()),
        own(table.memory_kind == OPCERT_MEMORY_OWN ? std::make_unique<OwnMemory>(table) : nullptr),
        target{*runtime, !own && runtime->has_zones(), memory_limit},
        loader(*runtime) {}

  // For all that the device has queued.
  void wait_all() const { own ? own->synchronize() : runtime->wait_all(); }

  const opcert_backend& backend;
  std::unique_ptr<Runtime> runtime;
  std::unique_ptr<OwnMemory> own;  // null unless the backend has memory of its own
  Target target;
  Loader loader;
};

}  // namespace opcert::detail
