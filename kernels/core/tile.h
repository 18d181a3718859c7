// One block's tile of a Tiling: where each thread's runs lie in it, and moving them through shared
// memory. Nothing here depends on the op, so all ops of a file share the code.
#pragma once

#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/core/run.h>
#include <opcert/kernels/core/tiling.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// A run within a tile.
struct Spot {
  Fixed<int, 2> position;
  bool along_first;  // whether it lies along dim 0
  unsigned mask;
};

// `size` is that of the widest operand's elements. `base` is an operand's offset in the outer dims.
template <int size>
struct Tile {
  static constexpr int width = run_width(size);
  static constexpr int edge = tile_edge(size);
  static constexpr int pitch = tile_pitch(size);
  static constexpr int passes = edge * edge / width / block_threads;

  // Leaves the position in the outer dims in `index`.
  __device__ __forceinline__ static Tile take(const Tiling& tiling, unsigned& index) {
    const int first = split(index, tiling.counts[0]) * (edge - tiling.shear) - tiling.shear;
    const int second = split(index, tiling.counts[1]) * edge;
    return {tiling, {first, second}};
  }

  // Neighbouring threads lie along `inner`, an operand's innermost dim. So do their runs if those
  // are vectors; if not, the runs lie across it, which keeps each single access coalesced.
  template <int inner>
  __device__ __forceinline__ static Spot place(bool vectors, int pass) {
    constexpr int outer = 1 - inner;
    const unsigned item = pass * block_threads + threadIdx.x;
    Spot spot{.along_first = vectors == (inner == 0)};
    spot.position[inner] = static_cast<int>(vectors ? item * width % edge : item % edge);
    spot.position[outer] = static_cast<int>(vectors ? item * width / edge : item / edge * width);
    return spot;
  }

  __device__ __forceinline__ Spot masked(Spot spot) const {
    const int first = corner[0] + spot.position[0];
    const int second = corner[1] + spot.position[1];
    if (spot.along_first) {
      if (second < tiling.extents[1]) spot.mask = present<width>(first, tiling.extents[0]);
    } else if (first >= 0 && first < tiling.extents[0]) {
      spot.mask = present<width>(0, tiling.extents[1] - second);
    }
    return spot;
  }

  // This thread's run of the output.
  template <class Out>
  OPCERT_INLINE_ON_GPU Spot output_spot(int base, int pass) const {
    Spot spot = place<0>((tiling.aligned & 1U) != 0 || tiling.shear != 0, pass);
    if (tiling.shear != 0) {
      if (spot.position[0] >= edge - tiling.shear) return spot;
      const auto start =
          reinterpret_cast<std::uintptr_t>(address<Out>(0, base, {{0, spot.position[1]}}));
      spot.position[0] += tiling.shear - static_cast<int>(start / sizeof(Out) & (tiling.shear - 1));
    }
    return masked(spot);
  }

  template <class T>
  OPCERT_INLINE_ON_GPU RunBits<T, width> load(int operand, int base, const Spot& spot) const {
    return load_run<T, width>(address<T>(operand, base, spot), step(operand, spot), spot.mask);
  }

  template <class T>
  OPCERT_INLINE_ON_GPU void store(int base, const Spot& spot, RunBits<T, width> run) const {
    store_run<T, width>(address<T>(0, base, spot), step(0, spot), spot.mask, run);
  }

  // Copies this thread's share of a transposed input to shared memory.
  template <class T>
  OPCERT_INLINE_ON_GPU void stage(int operand, int base) const {
    // Only the last tile of a row can cut a vector short.
    if (((tiling.aligned >> operand) & 1U) != 0 &&
        (corner[1] + edge <= tiling.extents[1] || tiling.extents[1] % width == 0)) {
      stage_runs<T, true>(operand, base);
    } else {
      stage_runs<T, false>(operand, base);
    }
  }

  template <class T, bool vectors>
  __device__ __forceinline__ void stage_runs(int operand, int base) const {
    // Two loops, so that all loads are under way before the first is waited for.
    Fixed<std::conditional_t<vectors, RunBits<T, width>, Run<T, width>>, passes> runs{};
    OPCERT_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const Spot spot = masked(place<1>(vectors, pass));
      const T* const first = address<T>(operand, base, spot);
      if constexpr (vectors) {
        if (spot.mask != 0) runs[pass] = load_vector<T, width>(first);
      } else {
        runs[pass] = load_singly<T, width>(first, step(operand, spot), spot.mask);
      }
    }
    OPCERT_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      T* const first = cell<T>(operand, place<1>(vectors, pass));
      const auto run = same_bits<Run<T, width>>(runs[pass]);
      OPCERT_UNROLL
      for (int k = 0; k < width; ++k) first[k * (vectors ? 1 : pitch)] = run[k];
    }
  }

  template <class T>
  OPCERT_INLINE_ON_GPU RunBits<T, width> unstage(int operand, const Spot& spot) const {
    const T* first = cell<T>(operand, spot);
    Run<T, width> run;
    OPCERT_UNROLL
    for (int k = 0; k < width; ++k, first += spot.along_first ? pitch : 1) run[k] = *first;
    return same_bits<RunBits<T, width>>(run);
  }

  // A spot outside the view has an address too, which is never used.
  template <class T>
  __device__ __forceinline__ T* address(int operand, int base, const Spot& spot) const {
    auto offset = static_cast<unsigned>(base);
    for (int dim = 0; dim < 2; ++dim) {
      offset +=
          static_cast<unsigned>(corner[dim] + spot.position[dim]) * tiling.strides[operand][dim];
    }
    return element<T>(tiling, operand, static_cast<int>(offset));
  }

  __device__ __forceinline__ int step(int operand, const Spot& spot) const {
    return spot.along_first ? tiling.strides[operand][0] : tiling.strides[operand][1];
  }

  // In shared memory, which holds the staged inputs one after another.
  template <class T>
  __device__ __forceinline__ T* cell(int operand, const Spot& spot) const {
    const int earlier = operand == 1 ? 0 : __popc(tiling.staged & ((1U << operand) - 1));
    T* const cells = reinterpret_cast<T*>(dynamic_shared<char>() + earlier * edge * pitch * size);
    return cells + spot.position[0] * pitch + spot.position[1];
  }

  const Tiling& tiling;
  Fixed<int, 2> corner;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
