// Which elements a thread of the fast row kernels takes: as one of a Team along a contiguous row,
// or in a Strip of neighbouring rows. The grid's y is the part of the rows.
#pragma once

#include <opcert/kernels/rows/batch.h>
#include <opcert/kernels/rows/rows.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline LaunchConfig grid_for(const RowSplit& split, std::size_t shared_bytes = 0) {
  LaunchConfig config = grid_of(split.blocks, split.across, shared_bytes);
  config.blocks.y = static_cast<unsigned>(split.parts);
  config.threads.y = static_cast<unsigned>(split.down);
  return config;
}

// For a T in each cell of a Strip.
template <class T>
std::size_t cell_bytes(const RowSplit& split) {
  return sizeof(T) * run_length * split.across * split.down;
}

__device__ __forceinline__ char* address_of(const RowArgs& args, int which, std::int64_t offset) {
  return args.data[which] + offset * Place::size_of(args.dtypes[which]);
}

// `count` limited to [0, most].
__device__ __forceinline__ int at_most(std::int64_t count, int most) {
  return static_cast<int>(count < 0 ? 0 : count < most ? count : most);
}

// The blockDim.x threads that share a row: part of a warp, a warp or a block. Their runs start at
// the vector boundaries of a leading operand, which leaves a head and a tail of less than a run.
// A team past the last row has no elements, but takes part in shuffles.
struct Team {
  __device__ __forceinline__ static Team of(const RowArgs& args, int lead) {
    const std::int64_t row = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
    Team team{args, lead, row < args.rows ? row : 0, row < args.rows ? args.length : 0};
    team.at = args.kept.offsets(team.row);
    if (team.length > 0) team.head = (run_length - team.skew(lead, 0)) % run_length;
    return team;
  }

  __device__ static int lanes() { return min(static_cast<int>(blockDim.x), warp_lanes); }
  __device__ static int lane() { return static_cast<int>(threadIdx.x % warp_lanes); }
  __device__ static int warp() { return static_cast<int>(threadIdx.x / warp_lanes); }
  __device__ static int warps() { return static_cast<int>(blockDim.x / warp_lanes); }
  // From one run of a thread to its next.
  __device__ static int step() { return lanes() * run_length; }
  // The elements that the team holds at once.
  __device__ static int span() { return static_cast<int>(blockDim.x) * batch_size; }

  __device__ bool leads() const { return threadIdx.x == 0 && length > 0; }
  __device__ std::int64_t tail() const { return length - (length - head) % run_length; }

  // Of this thread's first run in the span that starts `begin` elements after the head. Each warp
  // has a stretch of the span, and its lanes take turns.
  __device__ std::int64_t position(std::int64_t begin) const {
    return begin + (head + warp() * warp_lanes * batch_size + lane() * run_length);
  }
  __device__ __forceinline__ Place body(int which, std::int64_t begin) const {
    const int left = at_most(length - position(begin), warp_lanes * batch_size) / run_length;
    const bool vectors = which == lead || skew(which, head) == 0;
    return {.first = address_of(args, which, start(which) + position(begin)),
            .dtype = args.dtypes[which],
            .step = step() * Place::size_of(args.dtypes[which]),
            .spread = 1,
            .runs = min((left + lanes() - 1) >> (__ffs(lanes()) - 1), batch_runs),
            .items = run_length,
            .vectors = vectors,
            .full = vectors && lanes() == warp_lanes && left + lane() >= warp_lanes * batch_runs};
  }

  // Less than a run.
  __device__ __forceinline__ Place few(int which, std::int64_t first, int count) const {
    return {address_of(args, which, start(which) + first), args.dtypes[which], 0, 1, 1, count};
  }

  // The first part's first threads take one element each of the head and the tail. Negative for
  // the others.
  __device__ std::int64_t edge() const {
    const int thread = static_cast<int>(threadIdx.x);
    const std::int64_t place = thread < head ? thread : tail() + (thread - head);
    return blockIdx.y == 0 && place < length ? place : -1;
  }

  // The merge of all threads' values. `of_warps` must not be in use since the last barrier.
  template <class T, class Merge>
  __device__ __forceinline__ static T merged(T value, T identity, Fixed<T, warp_lanes>& of_warps,
                                             Merge merge) {
    value = merged_in_groups(value, lanes(), merge);
    if (warps() < 2) return value;
    if (lane() == 0) of_warps[warp()] = value;
    __syncthreads();
    const int group = 1 << (32 - __clz(warps() - 1));
    const int other = lane() & (group - 1);
    return merged_in_groups(other < warps() ? of_warps[other] : identity, group, merge);
  }

  // Within each `group` neighbouring lanes, which is a power of two.
  template <class T, class Merge>
  __device__ __forceinline__ static T merged_in_groups(T value, int group, Merge merge) {
    const auto exchange = [&](int distance) {
      auto words = same_bits<Run<unsigned, sizeof(T) / sizeof(unsigned)>>(value);
      OPCERT_UNROLL
      for (unsigned& word : words.items) word = __shfl_xor_sync(whole_warp, word, distance);
      value = merge(value, same_bits<T>(words));
    };
    if (sizeof(T) == sizeof(float) && group == warp_lanes) {
      // A loop would cost more than such a merge.
      OPCERT_UNROLL
      for (int distance = warp_lanes / 2; distance > 0; distance /= 2) exchange(distance);
    } else {
      OPCERT_NO_UNROLL
      for (int distance = group / 2; distance > 0; distance >>= 1) exchange(distance);
    }
    return value;
  }

  // Of the row in an operand. A weight and a bias are the same for all rows, which saves registers.
  __device__ std::int64_t start(int which) const { return which <= operand::out ? at[which] : 0; }

  // How many elements past a vector boundary an operand's element lies.
  __device__ int skew(int which, int position) const {
    const auto address = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(args.data[which]));
    const unsigned element = args.dtypes[which] == DType::f32 ? address / 4 : address / 2;
    return static_cast<int>((element + static_cast<unsigned>(start(which)) + position) %
                            run_length);
  }

  const RowArgs& args;
  int lead;
  std::int64_t row;
  std::int64_t length;
  RowOffsets at;
  int head;
};

// A block's rows, which lie side by side: its columns. A thread has one run across them, at each
// of `batch_runs` consecutive positions. Where runs cannot be vectors, their elements lie
// blockDim.x apart, so that each single access of a warp is coalesced.
struct Strip {
  __device__ __forceinline__ static Strip of(const RowArgs& args) {
    unsigned outer = blockIdx.x;
    const std::int64_t start = std::int64_t{split(outer, args.split.strips)} * pitch();
    const std::int64_t extent = args.kept.shape[0];
    Strip strip{args, outer * extent + start, at_most(extent - start, pitch())};
    strip.at = args.kept.offsets(strip.row);
    OPCERT_UNROLL
    for (int c = 0; c < run_length; ++c) strip.items += strip.column(c) < strip.width ? 1 : 0;
    return strip;
  }

  __device__ static int pitch() { return static_cast<int>(blockDim.x) * run_length; }
  // The positions that the block holds at once.
  __device__ static int span() { return static_cast<int>(blockDim.y) * batch_runs; }
  __device__ static int thread() {
    return static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  }
  __device__ static int threads() { return static_cast<int>(blockDim.x * blockDim.y); }

  // Within the strip, of element `c` of this thread's runs.
  __device__ int column(int c) const {
    return static_cast<int>(args.split.vectors ? threadIdx.x * run_length + c
                                               : threadIdx.x + c * blockDim.x);
  }
  // That column's cell for this thread, in a table with a line for each threadIdx.y.
  __device__ int cell(int c) const { return static_cast<int>(threadIdx.y) * pitch() + column(c); }

  __device__ static std::int64_t position(std::int64_t begin) {
    return begin + threadIdx.y * batch_runs;
  }
  __device__ __forceinline__ Place body(int which, std::int64_t begin) const {
    const std::int64_t step = args.along.strides[0][which];
    return {.first = address_of(args, which, at[which] + column(0) + position(begin) * step),
            .dtype = args.dtypes[which],
            .step = step * Place::size_of(args.dtypes[which]),
            .spread = static_cast<int>(blockDim.x),
            .runs = items > 0 ? at_most(args.length - position(begin), batch_runs) : 0,
            .items = items,
            .vectors = args.split.vectors};
  }

  const RowArgs& args;
  std::int64_t row;  // the first
  int width;         // rows that exist
  RowOffsets at;
  int items;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
