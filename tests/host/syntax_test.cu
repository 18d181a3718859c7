// CUDA's own syntax, in the spellings that sources use, as opcert-hostcc compiles it.
#include "support.h"

#include <thread>

// C++20 has one in <math.h>.
__device__ float lerp(float a, float b, float t) { return a + t * (b - a); }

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

TEST(LaunchSyntax, TakesAnyWayToNameAKernel) {
  const Buffer out(4);
  // clang-format off
  ::outer::fill<(3 > 2), int><<<dim3(1, 1), 8 >> 1>>>(out.data);
  // clang-format on
  EXPECT_EQ(out.values(), Ints(4, 1));
  if (out.data[0] == 0)
    return;
  else
    LAUNCH_FILL(7, out.data);
  EXPECT_EQ(out.values(), Ints(4, 7));

  const struct {
    decltype(&add) kernels[1];
  } table{{add}};
  table.kernels[0]<<<1, 4>>>(out.data, NULL, 1);
  if (out.data[0] == 8) (*table.kernels[0])<<<1, 4, 0, 0>>>(out.data, 0, 2.0);
  EXPECT_EQ(out.values(), Ints(4, 10));

  const Buffer<float> real(1);
  overloaded<<<1, 1>>>(real.data);
  overloaded<<<1, 1>>>(out.data);
  EXPECT_EQ(real.data[0] + out.data[0], 3);
}

TEST(LaunchSyntax, EvaluatesArgumentsOnce) {
  const Buffer out(4);
  int step = 0;
  add<<<1, 4>>>(out.data, nullptr, ++step);
  EXPECT_EQ(out.values(), Ints(4, 1));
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
  const opcert::host::ScopedCall scope(call);
  dawdle<<<1, 2>>>(60);
  EXPECT_EQ(pauses, Ints{});
  dawdle<<<3, 1>>>(60);
  EXPECT_EQ(pauses, (Ints{1, 0}));
}

TEST(ExternShared, IsSharedByABlock) {
  const Buffer values(Ints{1, 2, 3});
  reverse<<<1, 3, 3 * sizeof(int)>>>(values.data);
  EXPECT_EQ(values.values(), (Ints{3, 2, 1}));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST(ExternShared, IsPoisonedForEachBlockAndGuarded) {
  const Buffer out(2);
  swap_with_shared<<<2, 1, sizeof(int)>>>(out.data, 0);
  EXPECT_EQ(out.values(), Ints(2, -1));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  swap_with_shared<<<2, 1, sizeof(int)>>>(out.data, 1);
  EXPECT_THAT(last_error(),
              HasSubstr("the kernel wrote past the 4 bytes of dynamic shared memory"));
}

__global__ void with_defaults(int* out, const int* more = nullptr, int value = 4) {
  *out = more == nullptr ? value : *more;
}

TEST(LaunchSyntax, FillsInDefaultArguments) {
  const Buffer out(3);
  with_defaults<<<1, 1>>>(out.data);
  with_defaults<<<1, 1>>>(out.data + 1, 0, 5.0);
  with_defaults<<<1, 1>>>(out.data + 2, out.data + 1);
  EXPECT_EQ(out.values(), (Ints{4, 5, 5}));
}

template <class A, class B>
struct Two {
  A a;
  B b;
};
__device__ __shared__ int outside;

template <int n>
__global__ void declare_in_many_ways(int* out) {
  __shared__ alignas(16) volatile int a[n][2], b;
  static __shared__ Two<int, char> two;
  __align__(8) __shared__ union {
    int whole;
    char bytes[4];
  } either;
  extern __shared__ int rows[][2];
  static_assert(sizeof(a) == 8 * n);
  const auto sum = [] { return a[n - 1][1] + b + two.a + either.whole + rows[1][1] + outside; };
  out[blockIdx.x] = sum();
  a[n - 1][1] = 1;
  b = 1;
  two.a = either.whole = rows[1][1] = outside = 1;
  out[2] = sum();
}

TEST(StaticShared, IsPoisonedForEachBlockHoweverItIsDeclared) {
  const Buffer out(3);
  declare_in_many_ways<3><<<2, 1, 16>>>(out.data);
  EXPECT_EQ(last_error(), "");
  EXPECT_EQ(out.values(), (Ints{-6, -6, 6}));
}

TEST(StaticShared, AWriteBesideItIsAFaultAndAReadGivesPoison) {
  EXPECT_THAT(launched(1, 1, [](int*, int* shared, int) { shared[-1] = 0; }).error,
              HasSubstr("wrote before the 4096 bytes of the shared variable tile"));
  const Launched read = launched(1, 1, [](int* out, int* shared, int) { *out = shared[1024]; });
  EXPECT_EQ(read.error, "");
  EXPECT_EQ(read.global[0], -1);
}

__device__ __noinline__ unsigned lane_by_ptx(int unused_otherwise) {
  unsigned lane;
  asm volatile("mov.u32 %0, %%laneid;" : "=r"(lane) : "r"(unused_otherwise));
  return lane;
}

__global__ void maybe_ptx(int* __restrict__ out, bool ptx) {
  asm volatile("" ::: "memory");
  *out = ptx ? lane_by_ptx(0) : lerp(2, 4, 0.5);
}

TEST(InlinePtx, FailsOnlyTheLaunchThatReachesIt) {
  const Buffer out(1);
  maybe_ptx<<<1, 1>>>(out.data, false);
  EXPECT_EQ(last_error(), "");
  EXPECT_EQ(out.data[0], 3);
  maybe_ptx<<<1, 1>>>(out.data, true);
  EXPECT_THAT(last_error(), testing::MatchesRegex(
                                "the host runtime lacks inline PTX, at .*syntax_test.cu:[0-9]+"));
}

}  // namespace
