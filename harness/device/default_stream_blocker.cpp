#include <opcert/harness/device/default_stream_blocker.h>

#include <opcert/kernels/hold.h>

#include <atomic>

namespace opcert::detail {

void DefaultStreamBlocker::begin([[maybe_unused]] std::int64_t most_microseconds) {
  if (!flag_) flag_ = runtime_.reserve(runtime_.granule(), true);
  auto* ended = reinterpret_cast<std::int32_t*>(flag_->image);
  std::atomic_ref<std::int32_t>(*ended).store(0);
#if OPCERT_HAS_CUDA
  void* stream = runtime_.stream(Stream::standard);
  if (const char* error = cuda_hold(stream, most_microseconds, ended)) throw DeviceFault(error);
#endif
}

void DefaultStreamBlocker::end() {
  if (flag_) std::atomic_ref<std::int32_t>(*reinterpret_cast<std::int32_t*>(flag_->image)).store(1);
}

}  // namespace opcert::detail
