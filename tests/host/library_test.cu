// CUDA's libraries and intrinsics on the host runtime, against values worked out by other means.
#include "support.h"

#include <cooperative_groups.h>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <mma.h>
#include <cub/cub.cuh>
#include <cuda/std/limits>

namespace {

namespace cg = cooperative_groups;

// Each of the first `count` ints of global memory is `expected` of its index.
template <class Expected>
void expect_each(int count, const Launched& result, Expected expected,
                 int line = __builtin_LINE()) {
  ASSERT_EQ(result.error, "") << "line " << line;
  for (int i = 0; i < count; ++i)
    ASSERT_EQ(result.global[i], expected(i)) << "at " << i << ", line " << line;
}

int triangle(int n) { return n * (n + 1) / 2; }

TEST(CooperativeGroups, ReduceAndScanWithinTiles) {
  const Body body = [](int* g, int*, int t) {
    const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    g[t] = cg::reduce(tile, t, cg::greater<int>()) + 100 * cg::exclusive_scan(tile, t % 8) +
           10000 * tile.meta_group_rank();
  };
  expect_each(64, launched(1, 64, body),
              [](int t) { return (t | 7) + 100 * triangle(t % 8 - 1) + t / 8 * 10000; });
}

TEST(CooperativeGroups, CoalesceTheLanesOfABranch) {
  const Body body = [](int* g, int*, int t) {
    if (t % 3 != 0) return;
    const cg::coalesced_group active = cg::coalesced_threads();
    g[t / 3] = 1000 * active.thread_rank() + cg::reduce(active, t, cg::plus<int>());
  };
  expect_each(11, launched(1, 32, body), [](int i) { return 1000 * i + 3 * triangle(10); });
}

TEST(CooperativeGroups, AGridBarrierIsNamedAsMissing) {
  EXPECT_THAT(launched(2, 1, [](int*, int*, int) { cg::this_grid().sync(); }).error,
              HasSubstr("lacks barriers of a whole grid"));
}

template <bool barrier>
__device__ void reduce_twice(int* g, int*, int t) {
  using Reduce = cub::BlockReduce<int, 80>;
  __shared__ Reduce::TempStorage storage;
  const int sum = Reduce(storage).Sum(t, 70);
  if (barrier) __syncthreads();
  const int most = Reduce(storage).Reduce(t, cub::Max());
  if (t == 0) *g = 100 * sum + most;
}

TEST(Cub, ReducesABlockAndNeedsABarrierBeforeItsStorageIsReused) {
  expect_each(1, launched(1, 80, reduce_twice<true>), [](int) { return 100 * triangle(69) + 79; });
  EXPECT_THAT(launched(1, 80, reduce_twice<false>).error,
              HasSubstr("a race on the shared variable storage"));
}

__device__ void scan_in_tiles(int* g, int*, int t) {
  using Scan = cub::BlockScan<int, 72>;
  __shared__ Scan::TempStorage storage;
  for (int i = t; i < 400; i += 72) g[i] = i;
  int running = 0;
  auto carry = [&](int total) { return std::exchange(running, running + total); };
  for (int first = 0; first < 400; first += 216) {
    __syncthreads();
    int items[3];
    cub::BlockLoad<int, 72, 3>().Load(g + first, items, 400 - first, 0);
    Scan(storage).ExclusiveSum(items, items, carry);
    cub::BlockStore<int, 72, 3>().Store(g + first, items, 400 - first);
  }
}

TEST(Cub, LoadsScansAndStores) {
  expect_each(401, launched(1, 72, scan_in_tiles),
              [](int i) { return i < 400 ? triangle(i - 1) : 0; });
  const Body in_warps = [](int* g, int*, int t) {
    cub::WarpScan<int, 16>::TempStorage storage;
    int total = 0;
    cub::WarpScan<int, 16>(storage).InclusiveSum(t % 16, g[t], total);
    g[t] += 1000 * total;
  };
  expect_each(32, launched(1, 32, in_warps),
              [](int t) { return triangle(t % 16) + 1000 * triangle(15); });
}

__device__ void multiply(int* g, int* s, int t) {
  using namespace nvcuda::wmma;
  auto* const halves = reinterpret_cast<half*>(s);
  for (int i = t; i < 512; i += 32) halves[i] = i % 7;
  fragment<matrix_a, 32, 8, 16, half, row_major> a;
  fragment<matrix_b, 32, 8, 16, half, col_major> b;
  fragment<accumulator, 32, 8, 16, float> c;
  fill_fragment(c, 1);
  load_matrix_sync(a, halves, 16);
  load_matrix_sync(b, halves, 24);
  mma_sync(c, a, b, c);
  store_matrix_sync(reinterpret_cast<float*>(g), c, 8, mem_row_major);
}

TEST(Wmma, MultipliesInEitherLayout) {
  expect_each(256, launched(1, 32, multiply), [](int i) {
    float sum = 1;
    for (int k = 0; k < 16; ++k) sum += (i / 8 * 16 + k) % 7 * ((i % 8 * 24 + k) % 7);
    return __float_as_int(sum);
  });
}

TEST(Pipeline, ACopyArrivesWhenItIsWaitedFor) {
  const Body body = [](int* g, int* s, int) {
    for (int i = 0; i < 2; ++i) {
      g[8 + i] = 5 + i;
      __pipeline_memcpy_async(s + i, g + 8 + i, sizeof(int));
      __pipeline_commit();
    }
    for (int i = 0; i < 2; ++i) {
      __pipeline_wait_prior(1 - i);
      g[2 * i] = s[0];
      g[2 * i + 1] = s[1];
    }
  };
  expect_each(4, launched(1, 1, body), [](int i) { return Ints{5, -1, 5, 6}[i]; });
}

__device__ void produce_and_consume(int* g, int* s, int t) {
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const auto role = t < 32 ? cuda::pipeline_role::consumer : cuda::pipeline_role::producer;
  auto pipe = cuda::make_pipeline(cg::this_thread_block(), &state, role);
  for (int batch = 0; batch < 5; ++batch) {
    if (role == cuda::pipeline_role::producer) {
      g[32 * batch + t] = batch * (t - 32);
      pipe.producer_acquire();
      cuda::memcpy_async(s + batch % 2 * 32 + t - 32, g + 32 * batch + t, sizeof(int), pipe);
      pipe.producer_commit();
    } else {
      pipe.consumer_wait();
      g[t] += s[batch % 2 * 32 + 31 - t];
      pipe.consumer_release();
    }
  }
}

TEST(Pipeline, HandsBatchesFromProducersToConsumers) {
  for (const bool reversed : {false, true}) {
    expect_each(32, launched(1, 64, produce_and_consume, reversed),
                [](int t) { return 10 * (31 - t); });
  }
}

TEST(Intrinsics, OnIntegers) {
  EXPECT_EQ(__dp4a(0x7F80FF01, 0x02030405, 10), 254 - 384 - 4 + 5 + 10);
  EXPECT_EQ(__dp2a_hi(0x0002FFFFU, 0x03040000U, 1U), 6U + 4 * 65535 + 1);
  EXPECT_EQ(__byte_perm(0x33221100, 0x77665544, 0x07F1), 0x00777711U);
  EXPECT_EQ(__vsubss4(0x80017F00, 0x0102FF00), 0x80FF7F00U);
  EXPECT_EQ(__vcmpgtu2(0xFFFF0001, 0x00010001), 0xFFFF0000U);
  EXPECT_EQ(__funnelshift_l(0x80000000, 1, 33), 3U);
  EXPECT_EQ(__brev(6), 0x60000000U);
}

TEST(Intrinsics, RoundAsTheirNamesSay) {
  EXPECT_EQ(__float2int_rn(2.5F), 2);
  EXPECT_EQ(__float2int_rd(-2.1F), -3);
  EXPECT_EQ(__float2int_rz(1e20F), INT_MAX);
  EXPECT_EQ(__float2uint_rn(NAN), 0U);
  EXPECT_EQ(__fadd_ru(1, 1e-30F), 1 + 0x1p-23F);
  EXPECT_EQ(__int2float_rz(0x1FFFFFF), 0x1FFFFFE);
  EXPECT_EQ(__half_as_ushort(__float2half_rz(1e6F)), 0x7BFF);
  EXPECT_EQ(__half_as_ushort(__float2half_rd(-1e-20F)), 0x8001);
  // The product is a tie, which only the tiny addend breaks.
  EXPECT_EQ(float{__hfma(nv_bfloat16(17), nv_bfloat16(17), nv_bfloat16(1e-30F))}, 290);
  EXPECT_EQ(__hlt2_mask(half2(1, NAN), half2(2, 2)), 0xFFFFU);
  EXPECT_EQ(float{cuda::std::numeric_limits<half>::lowest()}, -65504);
  EXPECT_EQ(sinpif(1e9F), 0);
  EXPECT_DOUBLE_EQ(std::erf(erfinv(0.3)), 0.3);
  EXPECT_DOUBLE_EQ(normcdfinv(0.975), 1.9599639845400538);
}

TEST(Fp8, RoundsToNearestEvenAndSaturates) {
  EXPECT_EQ(float{__nv_fp8_e4m3(17)}, 16);
  EXPECT_EQ(float{__nv_fp8_e4m3(-1e9F)}, -448);
  EXPECT_EQ(__nv_fp8_e4m3(0x3p-10F).__x, 2);
  EXPECT_EQ(__nv_cvt_float_to_fp8(465, __NV_NOSAT, __NV_E4M3), 0x7F);
  EXPECT_EQ(__nv_cvt_float_to_fp8(61440, __NV_NOSAT, __NV_E5M2), 0x7C);
  EXPECT_EQ(static_cast<float4>(__nv_fp8x4_e5m2(make_float4(1, 2, 3, -4))).w, -4);
  for (const auto format : {__NV_E4M3, __NV_E5M2}) {
    for (int code = 0; code < 256; ++code) {
      const __half value = __nv_cvt_fp8_to_halfraw(code, format);
      ASSERT_EQ(__nv_cvt_halfraw_to_fp8(value, __NV_NOSAT, format), __hisnan(value) ? 0x7F : code);
    }
  }
}

}  // namespace
