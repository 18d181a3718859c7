// A kernel that only takes time.
#include <opcert/kernels/core/device.h>
#include <opcert/kernels/core/launches.h>
#include <opcert/kernels/hold.h>

#include <chrono>
#include <thread>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

#ifdef __CUDACC__
__device__ std::int64_t now() {
  std::int64_t nanoseconds = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

__global__ void idle(std::int64_t microseconds) {
  const std::int64_t end = now() + microseconds * 1000;
  while (now() < end) __nanosleep(500);
}

__global__ void idle_unless(std::int64_t microseconds, const volatile std::int32_t* ended) {
  const std::int64_t end = now() + microseconds * 1000;
  while (now() < end && *ended == 0) __nanosleep(500);
}
#else
void idle(std::int64_t microseconds) {
  std::this_thread::sleep_for(std::chrono::microseconds(microseconds));
}
#endif

}  // namespace

const char* delay(void* stream, std::int64_t microseconds) {
  return error_text(launch(idle, {.stream = stream}, microseconds));
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME

#ifdef __CUDACC__
const char* opcert::cuda_hold(void* stream, std::int64_t microseconds, const std::int32_t* ended) {
  const volatile std::int32_t* flag = ended;
  return kernels::error_text(launch(kernels::idle_unless, {.stream = stream}, microseconds, flag));
}
#endif
