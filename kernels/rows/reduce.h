// Reduces each row to a State. Threads or warps each take a part of a row and write its State to
// scratch memory, and further launches merge those, so that no two threads write one address.
//
// A reducer has the types Value and State, and:
//   State identity()
//   State fold(const Run<Value, n>& values, std::int64_t position)   of consecutive elements
//   State merge(State, State)                                        in any order
//   void finish(const RowArgs&, const RowOffsets&, State)            writes the result
// It may also have `Value read(const RowArgs&, const RowOffsets&)`, and then no vector path.
#pragma once

#include <opcert/kernels/rows/rows.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr std::array reduce_paths{"reduce.general", "reduce.lanes",
                                         "reduce.columns"};  // in the order of RowPath

template <class Op>
concept ReadsItself = requires { &Op::read; };

// States lie part by part. Without memory for them, a row has one part.
template <class Op>
__device__ void deliver(const RowArgs& args, const Op& op, Share share, typename Op::State state,
                        typename Op::State* states) {
  if (states != nullptr) {
    states[share.part * args.rows + share.row] = state;
  } else {
    op.finish(args, args.kept.offsets(share.row), state);
  }
}

// Lane 0 gets the merge of all lanes' states.
template <class Op>
__device__ __forceinline__ typename Op::State merge_warp(const Op& op, typename Op::State state) {
  using Word = std::conditional_t<sizeof(state) % 8 == 0, unsigned long long, unsigned>;
  OPCERT_UNROLL
  for (int distance = warp_lanes / 2; distance > 0; distance /= 2) {
    Run<Word, sizeof(state) / sizeof(Word)> words;
    memcpy(&words, &state, sizeof(state));
    OPCERT_UNROLL
    for (Word& word : words.items) word = __shfl_down_sync(whole_warp, word, distance);
    typename Op::State other;
    memcpy(&other, &words, sizeof(other));
    state = op.merge(state, other);
  }
  return state;
}

template <class Op>
__global__ void reduce_general(__grid_constant__ InPlace<RowArgs> args, Op op,
                               typename Op::State* states) {
  using Value = typename Op::Value;
  const Share share = args.share(thread_index());
  if (share.part == args.split.parts) return;
  const RowOffsets row = args.kept.offsets(share.row);
  typename Op::State state = op.identity();
  OPCERT_NO_UNROLL
  for (std::int64_t i = share.part; i < args.length; i += args.split.parts) {
    Run<Value, 1> value;
    if constexpr (ReadsItself<Op>) {
      value[0] = op.read(args, args.offsets(row, i));
    } else {
      value[0] = args.read<Value>(args.offsets(row, i));
    }
    state = op.merge(state, op.fold(value, i));
  }
  deliver(args, op, share, state, states);
}

template <class Op, class Stored>
__global__ void reduce_lanes(__grid_constant__ InPlace<RowArgs> args, Op op,
                             typename Op::State* states) {
  constexpr int step = warp_lanes * vector_width<Stored>;
  const Share share = args.share(thread_index() / warp_lanes);
  if (share.part == args.split.parts) return;
  const int lane = static_cast<int>(threadIdx.x % warp_lanes);
  const Stored* const row = args.address<Stored>(operand::input, args.kept.offsets(share.row));
  const std::int64_t end = args.chunk_end(share.part);
  std::int64_t i = share.part * args.split.chunk + lane * vector_width<Stored>;
  typename Op::State state = op.identity();
  OPCERT_NO_UNROLL
  for (; i + (in_flight - 1) * step < end; i += in_flight * step) {
    Run<Vector<Stored>, in_flight> vectors;
    OPCERT_UNROLL
    for (int k = 0; k < in_flight; ++k) vectors[k] = read_vector(row + i + k * step);
    OPCERT_UNROLL
    for (int k = 0; k < in_flight; ++k) {
      state = op.merge(state, op.fold(widened(vectors[k]), i + k * step));
    }
  }
  OPCERT_NO_UNROLL
  for (; i < end; i += step) state = op.merge(state, op.fold(widened(read_vector(row + i)), i));
  state = merge_warp(op, state);
  if (lane == 0) deliver(args, op, share, state, states);
}

template <class Op, class Stored>
__global__ void reduce_columns(__grid_constant__ InPlace<RowArgs> args, Op op,
                               typename Op::State* states) {
  constexpr int width = vector_width<Stored>;
  const Share share = args.share(thread_index(), width);
  if (share.part == args.split.parts) return;
  const Stored* const first = args.address<Stored>(operand::input, args.kept.offsets(share.row));
  const std::int64_t stride = args.along.strides[0][operand::input];
  const std::int64_t end = args.chunk_end(share.part);
  Run<typename Op::State, width> own;
  OPCERT_UNROLL
  for (int c = 0; c < width; ++c) own[c] = op.identity();
  std::int64_t i = share.part * args.split.chunk;
  OPCERT_NO_UNROLL
  for (; i + in_flight <= end; i += in_flight) {
    Run<Vector<Stored>, in_flight> vectors;
    OPCERT_UNROLL
    for (int k = 0; k < in_flight; ++k) vectors[k] = read_vector(first + (i + k) * stride);
    OPCERT_UNROLL
    for (int c = 0; c < width; ++c) {
      Run<float, in_flight> values;
      OPCERT_UNROLL
      for (int k = 0; k < in_flight; ++k) values[k] = convert<float>(vectors[k][c]);
      own[c] = op.merge(own[c], op.fold(values, i));
    }
  }
  OPCERT_NO_UNROLL
  for (; i < end; ++i) {
    const Run<float, width> values = widened(read_vector(first + i * stride));
    OPCERT_UNROLL
    for (int c = 0; c < width; ++c) own[c] = op.merge(own[c], op.fold(Run<float, 1>{values[c]}, i));
  }
  OPCERT_UNROLL
  for (int c = 0; c < width; ++c) states[share.part * args.rows + share.row + c] = own[c];
}

// From `parts` states per row to as many as `args` has.
template <class Op>
__global__ void merge_states(__grid_constant__ InPlace<RowArgs> args, Op op,
                             const typename Op::State* __restrict__ earlier, std::int64_t parts,
                             typename Op::State* states) {
  const Share share = args.share(thread_index());
  if (share.part == args.split.parts) return;
  typename Op::State state = op.identity();
  for (std::int64_t part = share.part; part < parts; part += args.split.parts) {
    state = op.merge(state, earlier[part * args.rows + share.row]);
  }
  deliver(args, op, share, state, states);
}

// Writes each row's result; or, with `keep`, returns the rows' states in scratch memory.
template <class Op>
const typename Op::State* reduce_rows(const Call& call, const RowPlan& plan, const Op& op,
                                      bool keep = false) {
  using State = typename Op::State;
  if (plan.rows == 0) return nullptr;
  constexpr bool has_vectors = std::is_same_v<typename Op::Value, float> && !ReadsItself<Op>;
  const RowPath path = has_vectors ? plan.path(false) : RowPath::general;
  call.note_path(reduce_paths[static_cast<int>(path)]);
  RowArgs args = RowArgs::of(plan, plan.split(path, resident_threads()));
  const auto room = [&](bool needed) {
    return needed ? scratch_for<State>(call, plan.rows * args.split.parts) : nullptr;
  };

  State* states = room(keep || args.split.parts > 1 || path == RowPath::columns);
  const std::int64_t shares = plan.rows * args.split.parts;
  if (path == RowPath::general) {
    enqueue(call, reduce_general<Op>, threads_for(shares), args, op, states);
  } else if constexpr (has_vectors) {
    visit_vector_dtype(plan.dtypes[operand::input], [&]<class Stored>(Tag<Stored>) {
      if (path == RowPath::lanes) {
        return enqueue(call, reduce_lanes<Op, Stored>, warps_for(shares), args, op, states);
      }
      enqueue(call, reduce_columns<Op, Stored>, threads_for(shares / vector_width<Stored>), args,
              op, states);
    });
  }

  constexpr int fan_in = 16;
  while (keep ? args.split.parts > 1 : states != nullptr) {
    const State* const earlier = states;
    const std::int64_t parts = args.split.parts;
    args.split = {.parts = ceil_div(parts, fan_in)};
    states = room(keep || args.split.parts > 1);
    enqueue(call, merge_states<Op>, threads_for(plan.rows * args.split.parts), args, op, earlier,
            parts, states);
  }
  return states;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
