// The host runtime, used as a kernel's author would use it: through CUDA's headers and names.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <gtest/gtest.h>
#include <opcert/kernels/runtime.h>

#include <array>
#include <numeric>
#include <string>
#include <vector>

namespace opcert {
namespace {

using Ints = std::vector<int>;
constexpr unsigned all_lanes = 0xFFFFFFFF;

bool last_error_has(const std::string& text) {
  return std::string(cudaGetErrorString(cudaGetLastError())).find(text) != std::string::npos;
}

// Runs `body` as one block, and gives what each thread returned.
template <class Body>
Ints results(unsigned threads, Body body, host::Schedule schedule = {}) {
  const host::ScopedSchedule scope(schedule);
  Ints out(threads, -1);
  const auto kernel =
      +[](int* target, Body run) { target[threadIdx.x] = run(static_cast<int>(threadIdx.x)); };
  if (launch(kernel, {1, threads, threads * sizeof(int)}, out.data(), body) != cudaSuccess)
    return {};
  return out;
}

__global__ void count_visits(int* visits) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  atomicAdd(&visits[block * blockDim.x * blockDim.y * blockDim.z + thread], 1);
}

__global__ void block_sum(const int* x, int* total) {
  __shared__ int partial[32];
  int value = x[blockIdx.x * blockDim.x + threadIdx.x];
  for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(all_lanes, value, step);
  if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = value;
  __syncthreads();
  if (threadIdx.x >= warpSize) return;
  value = partial[threadIdx.x];
  for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(all_lanes, value, step);
  if (threadIdx.x == 7) atomicAdd(total, value);
}

TEST(HostRuntime, RunsEachThreadOnceInEitherOrder) {
  for (const bool reversed : {false, true}) {
    const host::ScopedSchedule scope({.reversed = reversed});
    Ints visits(24 * 30);
    ASSERT_EQ(launch(count_visits, {{2, 3, 4}, {5, 3, 2}}, visits.data()), cudaSuccess);
    EXPECT_EQ(visits, Ints(24 * 30, 1));

    Ints x(3072);
    std::iota(x.begin(), x.end(), 1);
    int total = 0;
    ASSERT_EQ(launch(block_sum, {3, 1024}, x.data(), &total), cudaSuccess);
    EXPECT_EQ(total, 3072 * 3073 / 2);
  }
}

TEST(HostRuntime, EnforcesLaunchLimits) {
  const auto nothing = +[] {};
  for (const LaunchConfig& config : std::vector<LaunchConfig>{{0, 1},
                                                              {1, 0},
                                                              {1, 1025},
                                                              {1, {32, 33}},
                                                              {1, {1, 1, 65}},
                                                              {{1, 65536}, 1},
                                                              {{1, 1, 65536}, 1},
                                                              {0x80000000, 1}}) {
    EXPECT_EQ(launch(nothing, config), cudaErrorInvalidConfiguration);
  }
  EXPECT_EQ(launch(nothing, {1, 1, 49153}), cudaErrorInvalidValue);
  EXPECT_TRUE(last_error_has("49153 bytes"));
  EXPECT_EQ(launch(nothing, {{1, 65535}, 1}), cudaSuccess);
  EXPECT_EQ(launch(nothing, {1, 1024, 49152}), cudaSuccess);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST(HostRuntime, ShowsAMissingBarrierInOneOrder) {
  const auto read_first = [](bool barrier) {
    return [barrier](int thread) {
      dynamic_shared<int>()[thread] = 10 + thread;
      if (barrier) __syncthreads();
      return dynamic_shared<int>()[0];
    };
  };
  EXPECT_EQ(results(3, read_first(false)), (Ints{10, 10, 10}));
  EXPECT_EQ(results(3, read_first(false), {.reversed = true}), (Ints{10, -1, -1}));
  EXPECT_EQ(results(3, read_first(true), {.reversed = true}), (Ints{10, 10, 10}));
}

TEST(HostRuntime, ReportsDivergenceAndRecovers) {
  const auto some_return = [](int thread) { return thread < 3 ? __syncthreads_count(thread) : 9; };
  EXPECT_EQ(results(5, some_return), Ints{});
  EXPECT_TRUE(last_error_has("only 3 of 5 threads reach the barrier at"));

  const auto two_barriers = [](int thread) {
    if (thread < 40) return __syncthreads_or(1);
    return __syncthreads_and(1);
  };
  EXPECT_EQ(results(64, two_barriers), Ints{});
  EXPECT_TRUE(last_error_has("different barriers"));

  const auto shuffle_beside_barrier = [](int thread) {
    if (thread < 2) __syncwarp();
    return __syncthreads_or(1);
  };
  EXPECT_EQ(results(4, shuffle_beside_barrier), Ints{});
  EXPECT_TRUE(last_error_has("never reach it"));

  EXPECT_EQ(results(2, [](int thread) { return __shfl_sync(1, thread, 0); }), Ints{});
  EXPECT_TRUE(last_error_has("leaves out the calling lane"));

  EXPECT_EQ(results(5, some_return, {.allow_exit_before_barrier = true}), (Ints{2, 2, 2, 9, 9}));
}

TEST(HostRuntime, ShufflesWithinSegments) {
  EXPECT_EQ(results(8, [](int t) { return __shfl_sync(all_lanes, t, 5, 4); }),
            (Ints{1, 1, 1, 1, 5, 5, 5, 5}));
  EXPECT_EQ(results(8, [](int t) { return __shfl_up_sync(all_lanes, t, 1, 4); }),
            (Ints{0, 0, 1, 2, 4, 4, 5, 6}));
  EXPECT_EQ(results(8, [](int t) { return __shfl_down_sync(all_lanes, t, 2, 4); }),
            (Ints{2, 3, 2, 3, 6, 7, 6, 7}));
  // A segment may read an earlier one, but not a later one.
  EXPECT_EQ(results(8, [](int t) { return __shfl_xor_sync(all_lanes, t, 4, 4); }),
            (Ints{0, 1, 2, 3, 0, 1, 2, 3}));
  // A lane that takes no part gives poison.
  EXPECT_EQ(results(2, [](int t) { return __shfl_down_sync(all_lanes, t, 1); }), (Ints{1, -1}));
}

TEST(HostRuntime, VotesAmongTheLanesOfAMask) {
  const auto in_halves = [](int thread) {
    return static_cast<int>(__ballot_sync(thread < 2 ? 0b0011 : 0b1100, thread % 2));
  };
  EXPECT_EQ(results(4, in_halves), (Ints{2, 2, 8, 8}));
  EXPECT_EQ(results(2, [](int t) { return __any_sync(3, t) * 10 + __all_sync(3, t); }),
            (Ints{10, 10}));
}

TEST(HostRuntime, WaitsOnlyForTheStreamOfTheLaunch) {
  int ready = 0;
  opcert_host_stream stream{[](opcert_host_stream* self) { *static_cast<int*>(self->context) = 1; },
                            &ready};
  const auto read = +[](const int* from, int* to) { *to = *from; };
  int seen = -1;
  launch(read, {}, &ready, &seen);
  EXPECT_EQ(seen, 0);
  launch(read, {.stream = &stream}, &ready, &seen);
  EXPECT_EQ(seen, 1);
}

TEST(HostRuntimeDeathTest, TrapsOnAMisalignedVector) {
  alignas(16) std::array<float, 8> x{1, 2, 3, 4, 5, 6, 7, 8};
  const auto second = +[](float* data) { data[0] = reinterpret_cast<const float4*>(data)->y; };
  launch(second, {}, &x[4]);
  EXPECT_EQ(x[4], 6);
  EXPECT_DEATH(launch(second, {}, &x[1]), "");
}

TEST(HostRuntime, RoundsTo16BitsToNearestEven) {
  EXPECT_EQ(__half_as_ushort(__float2half(1 + 0x1p-11F)), 0x3C00);
  EXPECT_EQ(__half_as_ushort(__float2half(1 + 0x3p-11F)), 0x3C02);
  EXPECT_EQ(__half_as_ushort(__float2half(65519)), 0x7BFF);
  EXPECT_EQ(__half_as_ushort(__float2half(-65520)), 0xFC00);
  EXPECT_EQ(__half_as_ushort(__float2half(-0x1p-25F)), 0x8000);
  EXPECT_EQ(__half_as_ushort(__float2half(0x3p-25F)), 0x0002);
  EXPECT_EQ(__half_as_ushort(__float2half(0x1.FFCp-15F)), 0x0400);
  EXPECT_EQ(__bfloat16_as_ushort(__float2bfloat16(1 + 0x3p-8F)), 0x3F82);
  // Through float, these would first land on the tie and then go down.
  EXPECT_EQ(__half_as_ushort(__double2half(1 + 0x1p-11 + 0x1p-40)), 0x3C01);
  EXPECT_EQ(__bfloat16_as_ushort(__double2bfloat16(1 + 0x1p-8 + 0x1p-40)), 0x3F81);
  EXPECT_EQ(__half2float(__float2half(2048) + __float2half(1)), 2048);
}

TEST(HostRuntime, KeepsEveryHalfThroughFloat) {
  EXPECT_EQ(__half2float(__ushort_as_half(0x8001)), -0x1p-24F);
  for (unsigned bits = 0; bits <= 0xFFFF; ++bits) {
    const float value = __half2float(__ushort_as_half(bits));
    const bool is_nan = (bits & 0x7FFFU) > 0x7C00;
    ASSERT_EQ(__half_as_ushort(__float2half(value)), is_nan ? 0x7FFF : bits);
  }
}

}  // namespace
}  // namespace opcert
