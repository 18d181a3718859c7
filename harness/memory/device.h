// Memory and a stream, for tests that build tensors and call a kernel themselves.
#pragma once

#include <opcert/backend.h>
#include <opcert/harness/device/stream.h>

#include <memory>
#include <string>

namespace opcert {

namespace detail {
struct DeviceState;
}

// Copies are the same device, with the same stream. Use it from one thread at a time.
class Device {
 public:
  static Device host();
  // The current CUDA device. Throws NoDevice if there is none. Both throw Error, with the cause, if
  // it is there and does not work.
  static Device cuda();
  static bool has_cuda();
  // A backend's own memory, as in Plugin::own_memory. A tensor's view then holds a handle and an
  // offset. `state` must outlast the tensors. Throws Error if transfers do not work.
  static Device with_memory(const opcert_memory& memory, void* state);

  bool is_cuda() const;
  std::string name() const;
  // A cudaStream_t; null on the host.
  AnyStream stream() const;
  // Waits for all streams. Throws Error if a kernel has faulted, or on the host runtime has raced.
  void synchronize() const;

 private:
  friend class TensorBuilder;
  explicit Device(std::shared_ptr<detail::DeviceState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::DeviceState> state_;
};

}  // namespace opcert
