// A stream as a kernel's launcher takes it.
#pragma once

namespace opcert {

// Converts to cudaStream_t, be that CUDA's or the host runtime's, and to void*.
struct AnyStream {
  void* handle = nullptr;

  template <class T>
  operator T*() const {  // NOLINT(google-explicit-constructor): that is its one use
    return static_cast<T*>(handle);
  }
};

}  // namespace opcert
