// The bodies of the fast paths: a thread's share of a Tiling, by rows or by tiles.
//
// `F` turns the RunBits of the inputs into those of the output. It has the types `Out` and `In<i>`;
// the constants `arity`, `size` (of its widest element) and `light` (whether it fits 32 registers);
// and `reads(i)` and `operator()`.
#pragma once

#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/core/run.h>
#include <opcert/kernels/core/tile.h>
#include <opcert/kernels/core/tiling.h>

#include <utility>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// The column at which run `slot` of a row starts. Peeling makes that negative for the first.
template <class T, int width>
__device__ __forceinline__ int first_column(const Tiling& tiling, const T* row, int slot) {
  const auto position = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(row) / sizeof(T));
  return slot * width - static_cast<int>(position & tiling.peel);
}

template <class F, class Inputs = std::make_integer_sequence<int, F::arity>>
struct Walk;

template <class F, int... inputs>
struct Walk<F, std::integer_sequence<int, inputs...>> {
  using Out = typename F::Out;
  template <int i>
  using In = typename F::template In<i>;
  using Offsets = Fixed<int, F::arity + 1>;

  static constexpr int width = run_width(F::size);

  __device__ __forceinline__ static void row(const Tiling& tiling, const F& f, unsigned index) {
    if (index >= tiling.total) return;
    const int slot = split(index, tiling.counts[0]);
    const Offsets at = offsets<F::arity + 1>(tiling.outer, index);
    Out* const out = element<Out>(tiling, 0, at[0]);
    // The usual case. Masks and checks would take more instructions than most ops do.
    if (slot < tiling.vector_runs) {
      *as_vector<sizeof(Out) * width>(out + slot * width) =
          f(read_vector<inputs>(tiling, f, at[inputs + 1] + slot * width)...);
      return;
    }
    const int column = first_column<Out, width>(tiling, out, slot);
    const unsigned mask = present<width>(column, tiling.extents[0]);
    const int step = tiling.strides[0][0];
    store_run<Out, width>(out + std::int64_t{column} * step, step, mask,
                          f(read_row<inputs>(tiling, f, at, column, mask)...));
  }

  // All threads of a block of block_threads call this together.
  __device__ __forceinline__ static void tile(const Tiling& tiling, const F& f, unsigned index) {
    const Tile<F::size> tile = Tile<F::size>::take(tiling, index);
    const Offsets at = offsets<F::arity + 1>(tiling.outer, index);
    (stage<inputs>(tile, at), ...);
    __syncthreads();
    OPCERT_NO_UNROLL
    for (int pass = 0; pass < Tile<F::size>::passes; ++pass) {
      const Spot spot = tile.template output_spot<Out>(at[0], pass);
      if (spot.mask != 0)
        tile.template store<Out>(at[0], spot, f(read_tile<inputs>(tile, f, at, spot)...));
    }
  }

 private:
  template <int i>
  __device__ __forceinline__ static RunBits<In<i>, width> read_vector(const Tiling& tiling,
                                                                      const F& f, int offset) {
    if (!f.reads(i)) return {};
    return load_vector<In<i>, width>(element<In<i>>(tiling, i + 1, offset));
  }

  template <int i>
  __device__ __forceinline__ static RunBits<In<i>, width> read_row(const Tiling& tiling, const F& f,
                                                                   const Offsets& at, int column,
                                                                   unsigned mask) {
    if (!f.reads(i)) return {};
    const int step = tiling.strides[i + 1][0];
    return load_run<In<i>, width>(
        element<In<i>>(tiling, i + 1, at[i + 1] + std::int64_t{column} * step), step, mask);
  }

  template <int i>
  __device__ __forceinline__ static bool is_staged(const Tiling& tiling) {
    return F::arity == 1 || ((tiling.staged >> (i + 1)) & 1U) != 0;
  }

  template <int i>
  __device__ __forceinline__ static void stage(const Tile<F::size>& tile, const Offsets& at) {
    if (is_staged<i>(tile.tiling)) tile.template stage<In<i>>(i + 1, at[i + 1]);
  }

  template <int i>
  __device__ __forceinline__ static RunBits<In<i>, width> read_tile(const Tile<F::size>& tile,
                                                                    const F& f, const Offsets& at,
                                                                    const Spot& spot) {
    if (is_staged<i>(tile.tiling)) return tile.template unstage<In<i>>(i + 1, spot);
    if (!f.reads(i)) return {};
    return tile.template load<In<i>>(i + 1, at[i + 1], spot);
  }
};

// With one load of each input under way in a thread, a multiprocessor needs as many blocks as it
// can hold. To ask for more than that is an error.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
template <bool light>
inline constexpr int resident_blocks = light ? 8 : 6;
#else
template <bool light>
inline constexpr int resident_blocks = 4;
#endif

template <class F>
__global__ void __launch_bounds__(block_threads, resident_blocks<F::light>)
    walk_rows(__grid_constant__ InPlace<Tiling> tiling, __grid_constant__ InPlace<F> f) {
  Walk<F>::row(tiling, f, blockIdx.x * blockDim.x + threadIdx.x);
}

template <class F>
__global__ void walk_tiles(__grid_constant__ InPlace<Tiling> tiling,
                           __grid_constant__ InPlace<F> f) {
  Walk<F>::tile(tiling, f, blockIdx.x);
}

template <class F>
void enqueue_walk(const Call& call, const Tiling& tiling, const F& f) {
  if (tiling.path() == Path::tiled) {
    enqueue(call, walk_tiles<F>, grid_of(tiling.total, block_threads, tiling.shared_bytes), tiling,
            f);
  } else {
    enqueue(call, walk_rows<F>, threads_for(tiling.total), tiling, f);
  }
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
