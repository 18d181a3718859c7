// Chooses a RowPlan's path, and divides its rows among threads.
#include <opcert/kernels/rows/plan.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace opcert::kernels {
namespace {

using Count = std::int64_t;

// Below these a fast path has too few threads at work.
constexpr Count least_lane_length = 32;
constexpr Count least_strip_elements = 512;

constexpr Count most_parts = 65535;  // a grid's y
constexpr Count least_team = 8;      // a thread for each element of a head and a tail
constexpr Count least_block = 128;   // of small teams
// Several of these share a multiprocessor, so that some load while others compute.
constexpr Count usual_block = 256;
// So many batches pay for the merging of a thread's State with others.
constexpr Count batches_per_merge = 8;
// So few are likely to be in the cache.
constexpr Count cached_elements = 1 << 22;

Count power_of_two(Count least) {
  return static_cast<Count>(std::bit_ceil(static_cast<std::uint64_t>(least)));
}

// A reduction's results are written one by one, and so may lie anywhere.
bool takes_part(const RowPlan& plan, RowWork work, int index) {
  return plan.kept.data[index] != nullptr && (work != RowWork::reduce || index == operand::input);
}

// Whether every run across the rows is an aligned vector in an operand.
bool has_column_vectors(const RowPlan& plan, int index) {
  const auto aligned = [](Count elements) { return elements % run_length == 0; };
  const auto address = reinterpret_cast<std::uintptr_t>(plan.kept.data[index]);
  const Dims& kept = plan.kept.strides[index];
  return aligned(static_cast<Count>(address / size_of(plan.dtypes[index]))) &&
         aligned(plan.kept.shape[0]) && aligned(plan.along.strides[index][0]) &&
         std::all_of(kept.begin() + 1, kept.end(), aligned);
}

// Cuts `length` into about `wanted` parts, each of whole steps and at least `least` long.
void cut(RowSplit& split, RowWork work, Count length, Count wanted, Count step, Count least) {
  Count parts = std::max<Count>(std::min(wanted, length / least), 1);
  // A scan in parts reads its input twice, which a few parts do not earn back.
  if (work == RowWork::scan && parts < 4) parts = 1;
  split.chunk = ceil_div(ceil_div(length, parts), step) * step;
  split.parts = ceil_div(length, split.chunk);
}

RowSplit split_general(const RowPlan& plan, RowWork work, Count threads) {
  const bool dense_rows = plan.rows == 1 || std::abs(plan.along.strides[operand::input][0]) <
                                                std::abs(plan.kept.strides[operand::input][0]);
  RowSplit split{.parts_first = dense_rows};
  const Count wanted = std::max<Count>(threads / plan.rows, dense_rows ? warp_lanes : 1);
  cut(split, work, plan.length, wanted, 1, 16);
  return split;
}

RowSplit split_lanes(const RowPlan& plan, RowWork work, Count threads) {
  const Count body = plan.length / run_length * run_length;
  const Count batches = ceil_div(body, batch_size);
  Count most = usual_block;
  if (work == RowWork::rescale && batches <= most_team_threads) most = most_team_threads;
  if (work == RowWork::reduce) {
    most = std::clamp(std::max(batches / batches_per_merge, threads / plan.rows), least_team, most);
  }
  const Count even = ceil_div(batches, ceil_div(batches, most));
  const Count team = even > warp_lanes ? ceil_div(even, warp_lanes) * warp_lanes
                                       : power_of_two(std::max(even, least_team));

  RowSplit split{.across = static_cast<int>(team)};
  if (team <= warp_lanes) {
    const Count warps = ceil_div(std::min(plan.rows * team, least_block), warp_lanes);
    split.down = static_cast<int>(warps * warp_lanes / team);
  }
  split.blocks = ceil_div(plan.rows, split.down);
  const Count span = team * batch_size;
  if (work == RowWork::rescale) {
    split.chunk = span;
    split.parts = ceil_div(body, span);
  } else {
    cut(split, work, body, threads / (plan.rows * team), span, 2 * span);
  }
  return split;
}

// The runs across the narrowest strip that still uses memory well.
Count least_across(const RowPlan& plan, RowWork work, bool vectors) {
  if (work == RowWork::rescale) return warp_lanes;
  if (plan.rows * plan.length <= cached_elements) return 4;
  if (vectors) return 8;
  // Single elements waste a sector at each side. A scan loses more by being cut into parts.
  return work == RowWork::scan ? 16 : warp_lanes;
}

RowSplit split_columns(const RowPlan& plan, RowWork work, Count threads) {
  RowSplit split{.vectors = true};
  for (int i = 0; i < max_operands; ++i) {
    if (takes_part(plan, work, i) && !has_column_vectors(plan, i)) split.vectors = false;
  }
  const Count extent = plan.kept.shape[0];
  const auto blocks = [&](Count across) {
    return plan.rows / extent * ceil_div(extent, across * run_length);
  };
  // Narrower strips fill the device without cutting rows into parts, which takes more launches.
  Count across = std::min<Count>(power_of_two(ceil_div(extent, run_length)), warp_lanes);
  while (across > least_across(plan, work, split.vectors) &&
         blocks(across) * most_strip_threads < threads * 3 / 4) {
    across /= 2;
  }
  const bool plenty = work == RowWork::rescale || blocks(across) * usual_block >= threads * 3 / 4;
  const Count down = std::min(ceil_div(plan.length, batch_runs),
                              (plenty ? usual_block : most_strip_threads) / across);
  split.across = static_cast<int>(across);
  split.down = static_cast<int>(down);
  split.blocks = blocks(across);
  split.strips = Divider::by(ceil_div(extent, across * run_length));
  const Count span = down * batch_runs;
  if (work == RowWork::rescale) {
    split.chunk = span;
    split.parts = ceil_div(plan.length, span);
  } else {
    cut(split, work, plan.length, threads / (split.blocks * across * down), span, 2 * span);
  }
  return split;
}

}  // namespace

RowPath RowPlan::path(RowWork work) const {
  if ((via != dtypes[operand::input] && via != f32) || along.rank() > 1) return RowPath::general;
  bool lanes = length >= least_lane_length;
  bool columns = length >= batch_runs && kept.shape[0] >= run_length &&
                 length * kept.shape[0] >= least_strip_elements;
  for (int i = 0; i < max_operands; ++i) {
    if (!takes_part(*this, work, i)) continue;
    if (!DTypeSet{f16, bf16, f32}.contains(dtypes[i])) return RowPath::general;
    lanes = lanes && along.strides[i][0] == 1;
    columns = columns && kept.strides[i][0] == 1;
  }
  if (!lanes && !columns) return RowPath::general;
  const RowPath fast = lanes ? RowPath::lanes : RowPath::columns;
  const bool fits = work != RowWork::rescale || split(fast, work, 1).parts <= most_parts;
  return fits ? fast : RowPath::general;
}

RowSplit RowPlan::split(RowPath path, RowWork work, int multiprocessors) const {
  if (length == 0) return {};
  const Count threads = Count{most_team_threads} * multiprocessors;
  if (path == RowPath::lanes) return split_lanes(*this, work, threads);
  if (path == RowPath::columns) return split_columns(*this, work, threads);
  // Its threads have half the registers.
  return split_general(*this, work, 2 * threads);
}

}  // namespace opcert::kernels
