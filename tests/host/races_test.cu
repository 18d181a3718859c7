// Racy and right kernels. The verdicts follow the CUDA programming guide's memory model.
#include "support.h"

#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda/barrier>

namespace {

constexpr unsigned all = ~0U;

// In both orders of the threads.
void expect_verdict(bool racy, unsigned blocks, unsigned threads, Body body,
                    int line = __builtin_LINE()) {
  for (const bool reversed : {false, true}) {
    const std::string error = launched(blocks, threads, body, reversed).error;
    EXPECT_EQ(error.substr(0, racy ? 9 : 999), racy ? "a race on" : "")
        << "line " << line << ", reversed " << reversed;
  }
}

// Racy as it is, and right with the statement that it asks for by `fixed`.
#define EXPECT_NEEDS_FIX(blocks, threads, ...)                                                  \
  do {                                                                                          \
    constexpr auto body = []<bool fixed>([[maybe_unused]] int* g, [[maybe_unused]] int* s,      \
                                         [[maybe_unused]] int t) { __VA_ARGS__ };               \
    expect_verdict(true, blocks, threads,                                                       \
                   [](int* g, int* s, int t) { decltype(body)().operator()<false>(g, s, t); }); \
    expect_verdict(false, blocks, threads,                                                      \
                   [](int* g, int* s, int t) { decltype(body)().operator()<true>(g, s, t); });  \
  } while (false)
#define EXPECT_VERDICT(racy, blocks, threads, ...)                                              \
  expect_verdict(racy, blocks, threads,                                                         \
                 []([[maybe_unused]] int* g, [[maybe_unused]] int* s, [[maybe_unused]] int t) { \
                   __VA_ARGS__                                                                  \
                 })
#define EXPECT_RACY(...) EXPECT_VERDICT(true, __VA_ARGS__)
#define EXPECT_RIGHT(...) EXPECT_VERDICT(false, __VA_ARGS__)

TEST(Races, NameBothLinesAndTheVariable) {
  constexpr int line = __LINE__;
  const Body body = [](int* g, int* s, int t) {
    if (t == 0) s[5] = 1;
    if (t == 40) *g = atomicAdd(&s[5], 1);
  };
  const auto at = [](int offset) {
    return " at [^ ]*races_test.cu:" + std::to_string(line + offset);
  };
  EXPECT_THAT(
      launched(1, 64, body).error,
      testing::MatchesRegex(
          "a race on the shared variable tile, in block .0,0,0.: thread 40 updates it atomically" +
          at(3) + ", and thread 0 writes it" + at(2)));
}

// clang-format off
TEST(Races, BlockBarriersOrderSharedAndGlobalMemory) {
  EXPECT_NEEDS_FIX(2, 64, s[t] = t; if (fixed) __syncthreads(); g[64 * blockIdx.x + t] = s[63 - t];);
  EXPECT_NEEDS_FIX(1, 64, g[t] = t + 1; if (fixed) __syncthreads(); g[64 + t] = g[63 - t];);
  EXPECT_NEEDS_FIX(1, 64, for (int i = 0; i < 2; ++i) {
    s[t] = i; __syncthreads(); g[t] += s[63 - t]; if (fixed) __syncthreads();
  });
  EXPECT_NEEDS_FIX(1, 64, if (t == 0) *s = 0; if (fixed) __syncthreads(); atomicAdd(s, 1););
  EXPECT_NEEDS_FIX(1, 64, atomicAdd(g, 1); if (fixed) __syncthreads(); if (t == 20) g[1] = *g;);
  EXPECT_NEEDS_FIX(1, 64, s[t] = t; if (fixed) __syncthreads(); else __syncwarp(); g[t] = s[63 - t];);
  EXPECT_NEEDS_FIX(1, 64, s[t] = t; if (fixed) __syncthreads(); else __threadfence(); g[t] = s[63 - t];);
  EXPECT_RIGHT(1, 64, s[t] = t; if (t >= 32) return; __syncthreads(); g[t] = s[63 - t];);
}

TEST(Races, WarpBarriersOrderTheirLanes) {
  EXPECT_NEEDS_FIX(1, 64, s[t] = t; if (fixed) __syncwarp(); g[t] = s[t ^ 31];);
  EXPECT_NEEDS_FIX(1, 32, s[t] = t; __syncwarp(fixed ? all : t < 16 ? 0xFFFF : 0xFFFF0000); g[t] = s[t ^ 16];);
  EXPECT_NEEDS_FIX(1, 32, volatile int* v = s; v[t] = t; if (fixed) __syncwarp(); g[t] = v[t ^ 1];);
  // A shuffle is no memory barrier, but a load before it is done.
  EXPECT_NEEDS_FIX(1, 32, s[t] = t; if (fixed) __syncwarp(); else __shfl_sync(all, t, 0); g[t] = s[t ^ 1];);
  EXPECT_RIGHT(1, 32, const int sum = __reduce_add_sync(all, *g + 1); if (t == 3) *g = sum;);
  // From lane 0 through lane 1 to lane 2.
  EXPECT_RIGHT(1, 3, if (t == 0) *s = 1; if (t < 2) __syncwarp(3); if (t > 0) __syncwarp(6); if (t == 2) *g = *s;);
}

TEST(Races, BlocksAreNotOrdered) {
  EXPECT_NEEDS_FIX(2, 1, if (fixed) atomicAdd(g, 1); else *g += 1;);
  EXPECT_RACY(2, 1, *static_cast<volatile int*>(g) = blockIdx.x + 1;);
  EXPECT_RACY(2, 1, if (blockIdx.x == 0) *g = 0; atomicAdd(g, 1););
  EXPECT_RACY(2, 8, g[8 * blockIdx.x + t] = 1; __syncthreads(); g[16 + 8 * blockIdx.x + t] = g[8 - 8 * blockIdx.x];);
}

TEST(Races, EqualValuesAndNeighbouringBytesAreNone) {
  EXPECT_RIGHT(2, 64, *g = 5; *s = 6; __syncwarp(); g[1] = *g + *s;);
  EXPECT_RACY(1, 64, *g = t / 63 + 1;);
  EXPECT_RIGHT(1, 64, reinterpret_cast<char*>(s)[t] = t; reinterpret_cast<short*>(g)[t] = t;);
  EXPECT_RACY(1, 2, if (t == 0) *reinterpret_cast<int4*>(g) = {1, 2, 3, 4}; else *s = reinterpret_cast<char*>(g)[12];);
}

__device__ void copy_ints(int* to, const int* from, int count) { memcpy(to, from, count * sizeof(int)); }

TEST(Races, AreSeenInMemcpy) {
  EXPECT_NEEDS_FIX(1, 2, copy_ints(s + 50 * t, g, 50); if (fixed) __syncthreads(); g[100 + t] = s[70 - 50 * t];);
}

TEST(Races, ALoadMayGuessForAnAtomic) {
  EXPECT_RIGHT(2, 64, int old = *g, assumed = 0; do { assumed = old; old = atomicCAS(g, assumed, assumed + 2); } while (old != assumed););
  EXPECT_RIGHT(2, 2, const auto* halves = reinterpret_cast<short*>(g); const int guess = halves[0] | halves[1] << 16; atomicCAS(g, guess, guess + 1););
  EXPECT_RIGHT(2, 64, if (t > *g) atomicMax(g, t););
}

TEST(Races, FencesWithAtomicsPublish) {
  // The last block adds up the others' results.
  EXPECT_NEEDS_FIX(3, 32,
    g[1 + 32 * blockIdx.x + t] = 1;
    if (fixed) __threadfence(); else __threadfence_block();
    __syncthreads();
    if (t == 0) *s = atomicAdd(g, 1);
    __syncthreads();
    if (*s == 2) g[200 + t] = g[1 + t] + g[33 + t] + g[65 + t];
    if (*s == 2 && t == 0) *g = 0;);
  // A fence that comes after the flag is too late.
  EXPECT_NEEDS_FIX(2, 1,
    g[1 + blockIdx.x] = 1;
    if (fixed) __threadfence();
    if (atomicAdd(g, 1) == 1) g[3] = g[1] + g[2];
    __threadfence(););
  // A lock.
  EXPECT_NEEDS_FIX(2, 2, while (atomicCAS(g, 0, 1) != 0) {} g[1] += 1; if (fixed) __threadfence(); atomicExch(g, 0););
  // A thread spins until one that starts later has written.
  EXPECT_NEEDS_FIX(1, 64,
    volatile int* flag = g;
    if (t == 40) { *s = 1; if (fixed) __threadfence_block(); *flag = 1; }
    while (*flag == 0) {}
    g[1 + t] = *s;);
  EXPECT_NEEDS_FIX(1, 64,
    cuda::atomic_ref<int, cuda::thread_scope_block> flag(*g);
    if (t == 40) { *s = 1; flag.store(1, fixed ? cuda::memory_order_release : cuda::memory_order_relaxed); }
    while (flag.load(cuda::memory_order_acquire) == 0) {}
    g[1 + t] = *s;);
}

TEST(Races, ASplitBarrierOrdersOnceItIsWaitedFor) {
  EXPECT_NEEDS_FIX(1, 64,
    auto* barrier = reinterpret_cast<cuda::barrier<cuda::thread_scope_block>*>(s + 64);
    if (t == 0) init(barrier, 64);
    __syncthreads();
    s[t] = t;
    const auto token = barrier->arrive();
    if (fixed) barrier->wait(token);
    g[t] = s[63 - t];);
}
// clang-format on

__global__ void shift(int* to, const int* from) { to[threadIdx.x] = from[threadIdx.x ^ 63] + 1; }

TEST(Races, LaunchesAreOrdered) {
  const Buffer values(128);
  shift<<<1, 64>>>(values.data + 64, values.data);
  shift<<<1, 64>>>(values.data, values.data + 64);
  EXPECT_EQ(last_error(), "");
  shift<<<1, 64>>>(values.data, values.data);
  EXPECT_THAT(last_error(), HasSubstr("a race on global memory"));
}

}  // namespace
