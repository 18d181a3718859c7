// Rewrites each element by its row's statistics: the kernels of the softmaxes and the norms.
//
// A rescaler is a reducer (reduce.h) that also has the type Scale, and:
//   Scale scale(State)
//   Value apply(Scale, Value)
//   static constexpr bool affine    whether it may have a weight and a bias
#pragma once

#include <opcert/kernels/rows/reduce.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr std::array rescale_paths{"rescale.general", "rescale.registers",
                                          "rescale.columns"};  // in the order of RowPath

// A block holds a row in its registers, and so reads it only once.
inline constexpr int held_per_thread = 32;
inline constexpr int most_holding_threads = 512;

template <class Op>
__global__ void rescale_general(__grid_constant__ InPlace<RowArgs> args, Op op,
                                const typename Op::State* states) {
  using Value = typename Op::Value;
  const Share share = args.share(thread_index());
  if (share.part == args.split.parts) return;
  const RowOffsets row = args.kept.offsets(share.row);
  const typename Op::Scale scale = op.scale(states[share.row]);
  OPCERT_NO_UNROLL
  for (std::int64_t i = share.part; i < args.length; i += args.split.parts) {
    const RowOffsets at = args.offsets(row, i);
    Value y = op.apply(scale, args.read<Value>(at));
    if constexpr (Op::affine) {
      if (args.data[operand::factor] != nullptr) y *= args.load<Value>(operand::factor, at);
      if (args.data[operand::addend] != nullptr) y += args.load<Value>(operand::addend, at);
    }
    args.write(at, y);
  }
}

template <class Op, class Stored>
__global__ void __launch_bounds__(most_holding_threads)
    rescale_held(__grid_constant__ InPlace<RowArgs> args, Op op) {
  constexpr int width = vector_width<Stored>;
  constexpr int held = held_per_thread / width;
  __shared__ Fixed<typename Op::State, most_holding_threads / warp_lanes> of_warps;
  const RowOffsets row = args.kept.offsets(blockIdx.x);
  const int length = static_cast<int>(args.length);
  const int first = static_cast<int>(threadIdx.x) * width;
  const int step = static_cast<int>(blockDim.x) * width;

  Run<Vector<Stored>, held> vectors{};
  OPCERT_UNROLL
  for (int k = 0; k < held; ++k) {
    const int i = first + k * step;
    if (i < length) vectors[k] = read_vector(args.address<Stored>(operand::input, row) + i);
  }
  typename Op::State state = op.identity();
  OPCERT_UNROLL
  for (int k = 0; k < held; ++k) {
    if (first + k * step < length) state = op.merge(state, op.fold(widened(vectors[k]), 0));
  }
  state = merge_warp(op, state);
  if (threadIdx.x % warp_lanes == 0) of_warps[threadIdx.x / warp_lanes] = state;
  __syncthreads();
  state = of_warps[0];
  OPCERT_NO_UNROLL
  for (unsigned warp = 1; warp < blockDim.x / warp_lanes; ++warp) {
    state = op.merge(state, of_warps[warp]);
  }

  const typename Op::Scale scale = op.scale(state);
  OPCERT_UNROLL
  for (int k = 0; k < held; ++k) {
    const int i = first + k * step;
    if (i >= length) continue;
    Run<float, width> y = widened(vectors[k]);
    OPCERT_UNROLL
    for (int c = 0; c < width; ++c) y[c] = op.apply(scale, y[c]);
    OPCERT_UNROLL
    for (int which = operand::factor; Op::affine && which <= operand::addend; ++which) {
      if (args.data[which] == nullptr) continue;
      const Run<float, width> by = widened(read_vector(args.address<Stored>(which, row) + i));
      OPCERT_UNROLL
      for (int c = 0; c < width; ++c) y[c] = combined(y[c], by[c], which == operand::factor);
    }
    write_vector(args.address<Stored>(operand::out, row) + i, y);
  }
}

template <class Op, class Stored>
__global__ void rescale_columns(__grid_constant__ InPlace<RowArgs> args, Op op,
                                const typename Op::State* states) {
  constexpr int width = vector_width<Stored>;
  const Share share = args.share(thread_index(), width);
  if (share.part == args.split.parts) return;
  const RowOffsets row = args.kept.offsets(share.row);
  const Stored* const source = args.address<Stored>(operand::input, row);
  Stored* const target = args.address<Stored>(operand::out, row);
  const RowOffsets strides = args.along.strides[0];
  Run<typename Op::Scale, width> scales;
  OPCERT_UNROLL
  for (int c = 0; c < width; ++c) scales[c] = op.scale(states[share.row + c]);
  const std::int64_t end = args.chunk_end(share.part);
  OPCERT_NO_UNROLL
  for (std::int64_t i = share.part * args.split.chunk; i < end; i += in_flight) {
    Run<Vector<Stored>, in_flight> vectors{};
    OPCERT_UNROLL
    for (int k = 0; k < in_flight; ++k) {
      if (i + k < end) vectors[k] = read_vector(source + (i + k) * strides[operand::input]);
    }
    OPCERT_UNROLL
    for (int k = 0; k < in_flight; ++k) {
      Run<float, width> y = widened(vectors[k]);
      OPCERT_UNROLL
      for (int c = 0; c < width; ++c) y[c] = op.apply(scales[c], y[c]);
      if (i + k < end) write_vector(target + (i + k) * strides[operand::out], y);
    }
  }
}

template <class Op>
void rescale_rows(const Call& call, const RowPlan& plan, const Op& op) {
  if (plan.rows == 0 || plan.length == 0) return;
  RowPath path = plan.path(true);
  if (path == RowPath::lanes ? plan.length > held_per_thread * most_holding_threads : Op::affine) {
    path = RowPath::general;
  }
  call.note_path(rescale_paths[static_cast<int>(path)]);
  const RowArgs args = RowArgs::of(plan, plan.split(path, resident_threads()));
  const std::int64_t shares = plan.rows * args.split.parts;
  const typename Op::State* const states =
      path == RowPath::lanes ? nullptr : reduce_rows(call, plan, op, true);
  if (path == RowPath::general) {
    enqueue(call, rescale_general<Op>, threads_for(shares), args, op, states);
  } else if constexpr (std::is_same_v<typename Op::Value, float>) {
    visit_vector_dtype(plan.dtypes[operand::input], [&]<class Stored>(Tag<Stored>) {
      if (path == RowPath::lanes) {
        const std::int64_t warps = ceil_div(plan.length, held_per_thread * warp_lanes);
        enqueue(call, rescale_held<Op, Stored>, grid_of(plan.rows, warps * warp_lanes), args, op);
      } else if constexpr (!Op::affine) {
        enqueue(call, rescale_columns<Op, Stored>, threads_for(shares / vector_width<Stored>), args,
                op, states);
      }
    });
  }
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
