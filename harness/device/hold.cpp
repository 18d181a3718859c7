#include <opcert/harness/device/hold.h>

#include <opcert/kernels/hold.h>

#include <atomic>

namespace opcert::detail {

void Hold::begin([[maybe_unused]] std::int64_t most_microseconds) {
  if (!flag_) flag_ = runtime_.reserve(runtime_.granule(), true);
  auto* ended = reinterpret_cast<std::int32_t*>(flag_->image);
  std::atomic_ref<std::int32_t>(*ended).store(0);
#if OPCERT_HAS_CUDA
  void* stream = runtime_.stream(Stream::standard);
  if (const char* error = cuda_hold(stream, most_microseconds, ended)) throw DeviceFault(error);
#endif
}

void Hold::end() {
  if (flag_) std::atomic_ref<std::int32_t>(*reinterpret_cast<std::int32_t*>(flag_->image)).store(1);
}

}  // namespace opcert::detail
