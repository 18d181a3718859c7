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
    const int first = split(index, tiling.counts[0]) * edge;
    const int second = split(index, tiling.counts[1]) * edge;
    return {tiling, {first, second}};
  }

  // Neighbouring threads lie along `inner`, the operand's innermost dim. So do their runs if those
  // are vectors; if not, the runs lie across it, which keeps each single access coalesced.
  template <int inner>
  OPCERT_INLINE_ON_GPU Spot place(int operand, int pass) const {
    constexpr int outer = 1 - inner;
    const unsigned item = pass * block_threads + threadIdx.x;
    const bool vectors = ((tiling.aligned >> operand) & 1U) != 0;
    Spot spot{.along_first = vectors == (inner == 0)};
    spot.position[inner] = static_cast<int>(vectors ? item * width % edge : item % edge);
    spot.position[outer] = static_cast<int>(vectors ? item * width / edge : item / edge * width);
    const int first = tiling.extents[0] - corner[0] - spot.position[0];
    const int second = tiling.extents[1] - corner[1] - spot.position[1];
    if (first > 0 && second > 0) spot.mask = present<width>(0, spot.along_first ? first : second);
    return spot;
  }

  template <class T>
  OPCERT_INLINE_ON_GPU Run<T, width> load(int operand, int base, const Spot& spot) const {
    return load_run<T, width>(address<T>(operand, base, spot), step(operand, spot), spot.mask);
  }

  template <class T>
  OPCERT_INLINE_ON_GPU void store(int base, const Spot& spot, const Run<T, width>& run) const {
    store_run(address<T>(0, base, spot), step(0, spot), spot.mask, run);
  }

  // Copies this thread's share of a transposed input to shared memory.
  template <class T>
  OPCERT_INLINE_ON_GPU void stage(int operand, int base) const {
    // Two loops, so that all loads are under way before the first is waited for.
    Fixed<Run<T, width>, passes> runs;
    OPCERT_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      runs[pass] = load<T>(operand, base, place<1>(operand, pass));
    }
    OPCERT_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const Spot spot = place<1>(operand, pass);
      T* const first = cell<T>(operand, spot);
      OPCERT_UNROLL
      for (int k = 0; k < width; ++k) first[k * (spot.along_first ? pitch : 1)] = runs[pass][k];
    }
  }

  template <class T>
  OPCERT_INLINE_ON_GPU Run<T, width> unstage(int operand, const Spot& spot) const {
    const T* const first = cell<T>(operand, spot);
    Run<T, width> run;
    OPCERT_UNROLL
    for (int k = 0; k < width; ++k) run[k] = first[k * (spot.along_first ? pitch : 1)];
    return run;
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
