#include <opcert/harness/memory/device.h>

#include <opcert/harness/memory/device_state.h>
#include <opcert/kernels/host/errors.h>
#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

namespace opcert {

Device Device::host() {
  return Device(std::make_shared<detail::DeviceState>(detail::host_runtime()));
}

Device Device::cuda() {
  return Device(std::make_shared<detail::DeviceState>(detail::cuda_runtime()));
}

Device Device::with_memory(const opcert_memory& memory, void* state) {
  if (memory.allocate == nullptr || memory.free == nullptr || memory.write == nullptr ||
      memory.read == nullptr) {
    throw Error("a backend's own memory needs `allocate`, `free`, `write` and `read`");
  }
  opcert_backend table{};
  table.state = state;
  table.memory = &memory;
  Device device = host();
  device.state_->own.emplace(table);
  return device;
}

bool Device::has_cuda() {
  try {
    return detail::cuda_runtime() != nullptr;
  } catch (const NoDevice&) {
    return false;
  }
}

bool Device::is_cuda() const { return !state_->runtime->is_host(); }
std::string Device::name() const {
  return state_->own ? "the backend's own device" : state_->runtime->name();
}
AnyStream Device::stream() const { return {state_->runtime->stream(detail::Stream::plain)}; }

void Device::synchronize() const {
  try {
    state_->own ? state_->own->synchronize() : state_->runtime->wait_all();
    if (is_cuda()) return;
    if (const auto fault = host::take_fault()) throw detail::DeviceFault(*fault);
  } catch (const detail::DeviceFault& fault) {
    throw Error(strfmt("a kernel has faulted: {}", fault.what()));
  }
}

}  // namespace opcert
