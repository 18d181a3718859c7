// Sums of terms that a functor computes, for each of some rows. A functor has the type Sum, with +
// and a zero of {}, and:
//   static constexpr int together      how many terms a thread takes at once
//   row(std::int64_t)                  a function from a position to its term, or to a float of it
#pragma once

#include <opcert/kernels/rows/places.h>

#include <bit>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// What the first launch leaves of long rows, as terms for the second.
template <class S>
struct PartialSums {
  using Sum = S;
  static constexpr int together = 4;

  __device__ auto row(std::int64_t index) const {
    return [first = sums + index * parts](std::int64_t part) { return first[part]; };
  }

  Sum* sums;
  std::int64_t parts;
};

// A Team takes one part of a row.
template <class Terms, class Finish>
__global__ void sum_kernel(__grid_constant__ InPlace<Terms> terms, std::int64_t rows,
                           std::int64_t length, PartialSums<typename Terms::Sum> partial,
                           __grid_constant__ InPlace<Finish> finish) {
  using Sum = typename Terms::Sum;
  __shared__ Fixed<Sum, warp_lanes> of_warps;
  const std::int64_t row = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  Sum sum{};
  if (row < rows) {
    const auto term = terms.row(row);
    const int team = static_cast<int>(blockDim.x);
    const int span = team * Terms::together;
    OPCERT_NO_UNROLL
    for (std::int64_t first = std::int64_t{blockIdx.y} * span + threadIdx.x; first < length;
         first += std::int64_t{gridDim.y} * span) {
      auto some = term(first);
      if (first + (span - team) < length) {
        OPCERT_UNROLL
        for (int k = 1; k < Terms::together; ++k) some = some + term(first + k * team);
      } else if constexpr (Terms::together > 1) {
        OPCERT_NO_UNROLL
        for (std::int64_t at = first + team; at < length; at += team) some = some + term(at);
      }
      sum = sum + Sum{some};
    }
  }
  sum = Team::merged(sum, Sum{}, of_warps, [](Sum a, Sum b) { return a + b; });
  if (row >= rows || threadIdx.x != 0) return;
  if (gridDim.y == 1) return finish(row, sum);
  partial.sums[row * partial.parts + blockIdx.y] = sum;
}

// Calls finish(row, sum) for each row, in device code.
template <class Terms, class Finish>
void add_up(const Call& call, std::int64_t rows, std::int64_t length, const Terms& terms,
            const Finish& finish) {
  using Partial = PartialSums<typename Terms::Sum>;
  constexpr bool is_last = std::is_same_v<Terms, Partial>;
  if (rows == 0) return;
  const std::int64_t takers = std::max<std::int64_t>(ceil_div(length, Terms::together), 1);
  const std::int64_t team =
      std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(takers, block_threads));
  const std::int64_t threads =
      team > warp_lanes
          ? team
          : std::min<std::int64_t>(ceil_div(rows * team, warp_lanes) * warp_lanes, block_threads);
  LaunchConfig config = grid_of(ceil_div(rows, threads / team), team);
  config.threads.y = static_cast<unsigned>(threads / team);
  Partial partial{nullptr, 1};
  if (!is_last) {
    const std::int64_t wanted = std::int64_t{8} * multiprocessor_count() / config.blocks.x;
    partial.parts = std::clamp<std::int64_t>(wanted, 1, ceil_div(takers, team));
  }
  config.blocks.y = static_cast<unsigned>(partial.parts);
  if (partial.parts > 1)
    partial.sums = scratch_for<typename Terms::Sum>(call, rows * partial.parts);
  enqueue(call, sum_kernel<Terms, Finish>, config, terms, rows, length, partial, finish);
  if constexpr (!is_last) {
    if (partial.parts > 1) add_up(call, rows, partial.parts, partial, finish);
  }
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
