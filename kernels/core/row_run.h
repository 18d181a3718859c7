// A thread's run of a Tiling's rows, for kernels that need more than its elements: unlike a Walk,
// it shows where the run lies in each of `n` operands.
#pragma once

#include <opcert/kernels/core/walk.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

template <class T, int n>
struct RowRun {
  static constexpr int width = run_width(sizeof(T));

  __device__ __forceinline__ static RowRun take(const Tiling& tiling) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= tiling.total) return {tiling};
    const int slot = split(index, tiling.counts[0]);
    RowRun run{tiling, offsets<n>(tiling.outer, index)};
    run.column = first_column<T, width>(tiling, element<T>(tiling, 0, run.row[0]), slot);
    run.mask = present<width>(run.column, tiling.extents[0]);
    return run;
  }

  __device__ std::int64_t offset(int operand) const {
    return row[operand] + std::int64_t{column} * tiling.strides[operand][0];
  }
  template <class Stored = T>
  __device__ Stored* first(int operand) const {
    return element<Stored>(tiling, operand, offset(operand));
  }
  __device__ __forceinline__ Bits128 load(int operand, unsigned which) const {
    return load_run<T, width>(first(operand), tiling.strides[operand][0], which);
  }
  __device__ __forceinline__ void store(Bits128 bits) const {
    store_run<T, width>(first(0), tiling.strides[0][0], mask, bits);
  }

  const Tiling& tiling;
  Fixed<int, n> row;
  int column;
  unsigned mask;  // 0 for a thread without work
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
