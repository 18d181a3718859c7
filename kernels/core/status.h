// How an op ends a call with a status other than OPCERT_OK. Any other exception is OPCERT_FAILED.
#pragma once

#include <stdexcept>

namespace opcert::kernels {

// The arguments are invalid.
class Refused : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The call may be valid, but the kernels do not implement it.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace opcert::kernels
