#include <opcert/harness/memory/device.h>

#include <opcert/harness/memory/device_state.h>
#include <opcert/specs/strfmt.h>

namespace opcert {

Device Device::host() {
  return Device(std::make_shared<detail::DeviceState>(detail::host_runtime()));
}

Device Device::cuda() {
  return Device(std::make_shared<detail::DeviceState>(detail::cuda_runtime()));
}

bool Device::has_cuda() {
  try {
    return detail::cuda_runtime() != nullptr;
  } catch (const NoDevice&) {
    return false;
  }
}

bool Device::is_cuda() const { return !state_->runtime->is_host(); }
std::string Device::name() const { return state_->runtime->name(); }
AnyStream Device::stream() const { return {state_->runtime->stream(detail::Stream::plain)}; }

void Device::synchronize() const {
  try {
    state_->runtime->wait_all();
  } catch (const detail::DeviceFault& fault) {
    throw Error(strfmt("a kernel has faulted: {}", fault.what()));
  }
}

}  // namespace opcert
