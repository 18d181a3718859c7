// CUDA's own launch syntax, in the spellings that sources use, as opcert-hostcc compiles it.
#include <gtest/gtest.h>

#include <string>
#include <thread>
#include <vector>

namespace outer {
template <int value, class T>
__global__ void fill(T* out) {
  out[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
}  // namespace outer

namespace {

__global__ void add(int* out, const int* more, int step) {
  out[threadIdx.x] += step + (more != nullptr ? more[threadIdx.x] : 0);
}

__global__ void overloaded(int* out) { *out = 1; }
__global__ void overloaded(float* out) { *out = 2; }

template <class T>
__global__ void reverse(T* values) {
  extern __shared__ __align__(16) unsigned char bytes[];
  T* tile = reinterpret_cast<T*>(bytes);
  tile[threadIdx.x] = values[threadIdx.x];
  __syncthreads();
  values[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

extern __shared__ int at_namespace_scope[];
__global__ void swap_with_shared(int* out, int index) {
  out[blockIdx.x] = std::exchange(at_namespace_scope[index], 5);
}

#define LAUNCH_FILL(value, out) outer::fill<value><<<2, 2>>>(out)

struct Sink {};
template <class T>
int operator<<(Sink, std::vector<T>) {
  return 3;
}

using Ints = std::vector<int>;

TEST(LaunchSyntax, TakesAnyWayToNameAKernel) {
  Ints out(4);
  // clang-format off
  ::outer::fill<(3 > 2), int><<<dim3(1, 1), 8 >> 1>>>(out.data());
  // clang-format on
  EXPECT_EQ(out, Ints(4, 1));
  if (out[0] == 0)
    return;
  else
    LAUNCH_FILL(7, out.data());
  EXPECT_EQ(out, Ints(4, 7));

  const struct {
    decltype(&add) kernels[1];
  } table{{add}};
  table.kernels[0]<<<1, 4>>>(out.data(), NULL, 1);
  if (out[0] == 8) (*table.kernels[0])<<<1, 4, 0, 0>>>(out.data(), 0, 2.0);
  EXPECT_EQ(out, Ints(4, 10));

  float real = 0;
  overloaded<<<1, 1>>>(&real);
  overloaded<<<1, 1>>>(out.data());
  EXPECT_EQ(real + out[0], 3);
}

TEST(LaunchSyntax, EvaluatesArgumentsOnce) {
  Ints out(4);
  int step = 0;
  add<<<1, 4>>>(out.data(), nullptr, ++step);
  EXPECT_EQ(out, Ints(4, 1));
}

TEST(LaunchSyntax, LeavesTextAndOperatorsAlone) {
  EXPECT_EQ(std::string("k<<<1, 1>>>()").size(), 13U);
  EXPECT_EQ(std::string(R"x(")k<<<1'000, '"'>>>())x").size(), 21U);
  // clang-format off
  EXPECT_EQ(operator<<<int>(Sink{}, Ints{}), 3);
  // clang-format on
}

TEST(LaunchSyntax, ReportsErrorsAsCudaDoes) {
  add<<<0, 1>>>(nullptr, nullptr, 0);
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidConfiguration);
}

__global__ void dawdle(int milliseconds) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

TEST(LaunchSyntax, ASlowLaunchStopsTheClockOnlyOnceABlockHasFinished) {
  Ints pauses;
  const auto note = [](const opcert_call* call, std::int32_t paused) {
    static_cast<Ints*>(call->context)->push_back(paused);
  };
  const opcert_call call{.pause_clock = note, .context = &pauses};
  const opcert::host::ScopedPatience patience(call);
  dawdle<<<1, 2>>>(60);
  EXPECT_EQ(pauses, Ints{});
  dawdle<<<3, 1>>>(60);
  EXPECT_EQ(pauses, (Ints{1, 0}));
}

TEST(ExternShared, IsSharedByABlock) {
  Ints values{1, 2, 3};
  reverse<<<1, 3, 3 * sizeof(int)>>>(values.data());
  EXPECT_EQ(values, (Ints{3, 2, 1}));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST(ExternShared, IsPoisonedForEachBlockAndGuarded) {
  Ints out(2);
  swap_with_shared<<<2, 1, sizeof(int)>>>(out.data(), 0);
  EXPECT_EQ(out, Ints(2, -1));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  swap_with_shared<<<2, 1, sizeof(int)>>>(out.data(), 1);
  EXPECT_STREQ(cudaGetErrorString(cudaGetLastError()),
               "the kernel wrote past its 4 bytes of dynamic shared memory");
}

}  // namespace
