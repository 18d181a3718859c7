// What stands behind a Device.
#pragma once

#include <opcert/harness/device/own_memory.h>
#include <opcert/harness/memory/device.h>
#include <opcert/harness/memory/loader.h>

namespace opcert {

struct detail::DeviceState {
  explicit DeviceState(std::unique_ptr<Runtime> its) : runtime(std::move(its)), loader(*runtime) {}

  std::unique_ptr<Runtime> runtime;
  std::optional<OwnMemory> own;  // the runtime then holds only the images
  Loader loader;
  int tensors_built = 0;
};

}  // namespace opcert
