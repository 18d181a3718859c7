#include <opcert/harness/measure/stopwatch.h>

#include <opcert/harness/support/clock.h>
#include <opcert/specs/strfmt.h>

#if OPCERT_HAS_CUDA
#include <cuda_runtime_api.h>
#endif
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace opcert::bench {
namespace {

using detail::mib;

// For the host, and for a backend's own memory, whose caches are out of reach.
class WallClock final : public Stopwatch {
 public:
  explicit WallClock(measure::MeasureDevice& measure_device) : device_(measure_device) {
    if (measure_device.has_own_memory()) return;
    const std::int64_t cache =
        std::max(sysconf(_SC_LEVEL2_CACHE_SIZE), sysconf(_SC_LEVEL3_CACHE_SIZE));
    filler_ = committed(measure_device.runtime(), std::clamp(2 * cache, 16 * mib, 64 * mib));
  }

  double time(const std::function<void()>& queue, double /*lead*/) override {
    // A store to each line, since memset would go past the cache at this size.
    constexpr int line_bytes = 64;
    for (std::int64_t at = 0; filler_ && at < filler_->size; at += line_bytes) {
      *static_cast<volatile std::byte*>(filler_->device + at) = std::byte{1};
    }
    const Clock::time_point start = Clock::now();
    queue();
    device_.wait();
    return seconds_since(start);
  }

  void copy(std::byte* target, const std::byte* source, std::int64_t bytes) override {
    std::memcpy(target, source, bytes);
  }
  std::int64_t copy_bytes() const override { return 64 * mib; }

 private:
  measure::MeasureDevice& device_;
  std::unique_ptr<detail::Mapping> filler_;
};

#if OPCERT_HAS_CUDA

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  throw detail::DeviceFault(strfmt("{}: {}", cudaGetErrorName(error), cudaGetErrorString(error)));
}

class CudaEvents final : public Stopwatch {
 public:
  explicit CudaEvents(detail::Runtime& runtime)
      : runtime_(runtime),
        stream_(static_cast<cudaStream_t>(runtime.stream(detail::Stream::plain))),
        start_(make_event()),
        stop_(make_event()) {
    int cache = 0;
    check(cudaDeviceGetAttribute(&cache, cudaDevAttrL2CacheSize, runtime.device().device_id));
    filler_ = committed(runtime, std::max(2 * std::int64_t{cache}, mib));
  }

  double time(const std::function<void()>& queue, double lead) override {
    check(cudaMemsetAsync(filler_->device, 0, filler_->size, stream_));
    runtime_.clear_error();
    const auto microseconds = static_cast<std::int64_t>(lead * 1e6);
    if (const char* error = runtime_.builtin().delay(stream_, microseconds)) {
      throw detail::DeviceFault(error);
    }
    check(cudaEventRecord(start_.get(), stream_));
    queue();
    check(cudaEventRecord(stop_.get(), stream_));
    runtime_.wait_all();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    return milliseconds / 1e3;
  }

  void copy(std::byte* target, const std::byte* source, std::int64_t bytes) override {
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDeviceToDevice, stream_));
  }
  std::int64_t copy_bytes() const override { return 256 * mib; }

 private:
  using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;
  static Event make_event() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event));
    return {event, &cudaEventDestroy};
  }

  detail::Runtime& runtime_;
  cudaStream_t stream_;
  Event start_;
  Event stop_;
  std::unique_ptr<detail::Mapping> filler_;
};

#endif

}  // namespace

std::unique_ptr<detail::Mapping> committed(detail::Runtime& runtime, std::int64_t bytes) {
  auto mapping = runtime.reserve(detail::round_up(bytes, runtime.granule()), false);
  mapping->commit(0, mapping->size);
  return mapping;
}

std::unique_ptr<Stopwatch> make_stopwatch(measure::MeasureDevice& measure_device) {
#if OPCERT_HAS_CUDA
  if (!measure_device.runtime().is_host())
    return std::make_unique<CudaEvents>(measure_device.runtime());
#endif
  return std::make_unique<WallClock>(measure_device);
}

}  // namespace opcert::bench
