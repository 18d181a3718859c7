// The bodies of the fast paths: a thread's share of a Tiling, by rows or by tiles.
//
// `F` turns runs of the inputs into a run of the output. It has the types `Out` and `In<i>`, the
// constants `arity` and `size` (of its widest element), `reads(i)` and `operator()`.
#pragma once

#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/core/run.h>
#include <opcert/kernels/core/tiling.h>

#include <utility>

namespace opcert::kernels::inline OPCERT_RUNTIME {

template <class T>
__device__ __forceinline__ T* element(const Tiling& tiling, int operand, std::int64_t offset) {
  return reinterpret_cast<T*>(tiling.data[operand]) + offset;
}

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
  static constexpr int edge = tile_edge(F::size);
  static constexpr int pitch = tile_pitch(F::size);
  static constexpr int passes = edge * edge / width / block_threads;

  __device__ __forceinline__ static void row(const Tiling& tiling, const F& f, unsigned index) {
    if (index >= tiling.total) return;
    const int slot = split(index, tiling.counts[0]);
    const Offsets at = offsets<F::arity + 1>(tiling.outer, index);
    Out* const out = element<Out>(tiling, 0, at[0]);
    const int column = first_column<Out, width>(tiling, out, slot);
    const unsigned mask = present<width>(column, tiling.extents[0]);
    const int step = tiling.strides[0][0];
    store_run(out + std::int64_t{column} * step, step, mask,
              f(read_row<inputs>(tiling, f, at, column, mask)...));
  }

  // All threads of a block of block_threads call this together.
  __device__ __forceinline__ static void tile(const Tiling& tiling, const F& f, unsigned index) {
    Tile tile;
    for (int dim = 0; dim < 2; ++dim) tile.corner[dim] = split(index, tiling.counts[dim]) * edge;
    tile.at = offsets<F::arity + 1>(tiling.outer, index);
    (stage<inputs>(tiling, tile), ...);
    __syncthreads();
    OPCERT_NO_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const Spot spot = place<0>(tiling, tile, 0, pass);
      if (spot.mask == 0) continue;
      store_run(address<Out>(tiling, tile, 0, spot), step_of(tiling, 0, spot), spot.mask,
                f(read_tile<inputs>(tiling, f, tile, spot)...));
    }
  }

 private:
  struct Tile {
    Fixed<int, 2> corner;
    Offsets at;
  };

  // A run within a tile.
  struct Spot {
    Fixed<int, 2> position;
    bool along_first;  // whether it lies along dim 0
    unsigned mask;
  };

  template <int i>
  __device__ __forceinline__ static Run<In<i>, width> read_row(const Tiling& tiling, const F& f,
                                                               const Offsets& at, int column,
                                                               unsigned mask) {
    if (!f.reads(i)) return {};
    const int step = tiling.strides[i + 1][0];
    return load_run<In<i>, width>(
        element<In<i>>(tiling, i + 1, at[i + 1] + std::int64_t{column} * step), step, mask);
  }

  // Neighbouring threads lie along `inner`, the operand's innermost dim. So do their runs if those
  // are vectors; if not, the runs lie across it, which keeps each single access coalesced.
  template <int inner>
  __device__ __forceinline__ static Spot place(const Tiling& tiling, const Tile& tile, int operand,
                                               int pass) {
    constexpr int outer = 1 - inner;
    const unsigned item = pass * block_threads + threadIdx.x;
    const bool vectors = ((tiling.aligned >> operand) & 1U) != 0;
    Spot spot{.along_first = vectors == (inner == 0)};
    spot.position[inner] = static_cast<int>(vectors ? item * width % edge : item % edge);
    spot.position[outer] = static_cast<int>(vectors ? item * width / edge : item / edge * width);
    const int first = tiling.extents[0] - tile.corner[0] - spot.position[0];
    const int second = tiling.extents[1] - tile.corner[1] - spot.position[1];
    if (first > 0 && second > 0) spot.mask = present<width>(0, spot.along_first ? first : second);
    return spot;
  }

  // A spot outside the view has an address too, which is never used.
  template <class T>
  __device__ __forceinline__ static T* address(const Tiling& tiling, const Tile& tile, int operand,
                                               const Spot& spot) {
    auto offset = static_cast<unsigned>(tile.at[operand]);
    for (int dim = 0; dim < 2; ++dim) {
      offset += static_cast<unsigned>(tile.corner[dim] + spot.position[dim]) *
                tiling.strides[operand][dim];
    }
    return element<T>(tiling, operand, static_cast<int>(offset));
  }

  __device__ __forceinline__ static int step_of(const Tiling& tiling, int operand,
                                                const Spot& spot) {
    return spot.along_first ? tiling.strides[operand][0] : tiling.strides[operand][1];
  }

  template <int i>
  __device__ __forceinline__ static bool is_staged(const Tiling& tiling) {
    return F::arity == 1 || ((tiling.staged >> (i + 1)) & 1U) != 0;
  }

  // Where element `k` of a run of input `i` lies in shared memory.
  template <int i>
  __device__ __forceinline__ static In<i>& staged(const Tiling& tiling, const Spot& spot, int k) {
    const int earlier = i == 0 ? 0 : __popc(tiling.staged & ((2U << i) - 1));
    auto* const cells =
        reinterpret_cast<In<i>*>(dynamic_shared<char>() + earlier * edge * pitch * F::size);
    return cells[spot.position[0] * pitch + spot.position[1] + k * (spot.along_first ? pitch : 1)];
  }

  template <int i>
  __device__ __forceinline__ static void stage(const Tiling& tiling, const Tile& tile) {
    if (!is_staged<i>(tiling)) return;
    // Two loops, so that all loads are under way before the first is waited for.
    Fixed<Run<In<i>, width>, passes> runs;
    OPCERT_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const Spot spot = place<1>(tiling, tile, i + 1, pass);
      runs[pass] = load_run<In<i>, width>(address<In<i>>(tiling, tile, i + 1, spot),
                                          step_of(tiling, i + 1, spot), spot.mask);
    }
    OPCERT_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const Spot spot = place<1>(tiling, tile, i + 1, pass);
      OPCERT_UNROLL
      for (int k = 0; k < width; ++k) staged<i>(tiling, spot, k) = runs[pass][k];
    }
  }

  template <int i>
  __device__ __forceinline__ static Run<In<i>, width> read_tile(const Tiling& tiling, const F& f,
                                                                const Tile& tile,
                                                                const Spot& spot) {
    Run<In<i>, width> run{};
    if (is_staged<i>(tiling)) {
      OPCERT_UNROLL
      for (int k = 0; k < width; ++k) run[k] = staged<i>(tiling, spot, k);
    } else if (f.reads(i)) {
      run = load_run<In<i>, width>(address<In<i>>(tiling, tile, i + 1, spot),
                                   step_of(tiling, i + 1, spot), spot.mask);
    }
    return run;
  }
};

template <class F>
__global__ void walk_rows(__grid_constant__ InPlace<Tiling> tiling,
                          __grid_constant__ InPlace<F> f) {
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
