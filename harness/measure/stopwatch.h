// Times work on a device, with none of its operands in the cache.
#pragma once

#include <opcert/harness/measure/resident_case.h>

#include <functional>
#include <memory>

namespace opcert::bench {

// Functions throw detail::NoRoom and detail::DeviceFault.
class Stopwatch {
 public:
  Stopwatch() = default;
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  virtual ~Stopwatch() = default;

  // The seconds of what `queue` puts on the plain stream. A GPU is kept busy for `lead` seconds
  // first, so that its clock does not run while the host prepares the launch.
  virtual double time(const std::function<void()>& queue, double lead) = 0;

  // The device's own plain copy, and a size for it that is far beyond the caches.
  virtual void copy(std::byte* target, const std::byte* source, std::int64_t bytes) = 0;
  virtual std::int64_t copy_bytes() const = 0;
};

std::unique_ptr<Stopwatch> make_stopwatch(measure::MeasureDevice& measure_device);

// At least that many bytes of device memory.
std::unique_ptr<detail::Mapping> committed(detail::Runtime& runtime, std::int64_t bytes);

}  // namespace opcert::bench
