// An accuracy that a backend declares for an op. A result passes if it meets this or opcert's own.
#pragma once

#include <opcert/specs/dtype.h>

#include <cstdint>
#include <string_view>

namespace opcert {

struct OwnAccuracy {
  std::int64_t ulps = 0;  // of the type that the kernel computes in: f32, or f64
  double absolute = 0;
  bool flushes = false;  // subnormals

  bool widens() const { return ulps > 0 || absolute > 0; }
  // The error that it admits in a result of that dtype and true value.
  double error_at(double value, DType dtype) const;
};

// In the order of opcert_preset.
enum class Preset : std::uint8_t { none, opencl_full, opencl_relaxed };

// What the preset promises for an op, where that is less than opcert asks for anyway.
OwnAccuracy accuracy_in(Preset preset, std::string_view op);

}  // namespace opcert
