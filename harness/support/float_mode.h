// Keeps a backend's floating-point mode apart from opcert's. A library that was linked with
// -ffast-math makes its thread flush subnormals, and a reference that did so too would agree with
// it.
#pragma once

#include <cfenv>

namespace opcert::detail {

// While one lives, the thread has the default mode. They may nest.
class OwnFloatMode {
 public:
  OwnFloatMode();
  ~OwnFloatMode();
  OwnFloatMode(const OwnFloatMode&) = delete;
  OwnFloatMode& operator=(const OwnFloatMode&) = delete;

 private:
  friend class BackendFloatMode;
  std::fenv_t outside_{};
};

// For a call of the backend: the mode from outside all of those, with any change that the backend
// has made to it since.
class BackendFloatMode {
 public:
  BackendFloatMode();
  ~BackendFloatMode();
  BackendFloatMode(const BackendFloatMode&) = delete;
  BackendFloatMode& operator=(const BackendFloatMode&) = delete;

 private:
  OwnFloatMode* suspended_;
};

}  // namespace opcert::detail
