// Reduces each row to a State. Where rows are cut into parts, each part's State goes to scratch
// memory, and further launches merge those, so that no two threads write one address.
//
// A reducer has the types Value and State, and:
//   State identity()
//   State fold(const Terms<Value, n, width>&)
//   State merge(State, State)                               in any order
//   void finish(const RowArgs&, const RowOffsets&, State)   writes the result
// It may also have `Value read(const RowArgs&, const RowOffsets&)`, and then no fast path.
#pragma once

#include <opcert/kernels/rows/places.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr std::array reduce_paths{"reduce.general", "reduce.lanes",
                                         "reduce.columns"};  // in the order of RowPath

template <class Op>
concept ReadsItself = requires { &Op::read; };

// Elements of one row, in their order: the first `count` of the runs, and at least one.
template <class T, int n, int width>
struct Terms {
  // Calls visit(value, index).
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k) {
      if (k > 0 && k >= count) continue;
      OPCERT_UNROLL
      for (int c = 0; c < width; ++c) visit(runs[k][c], k * width + c);
    }
  }
  // The index of the first element that `matches`, of which there is one. Runs past `count` come
  // later, so what they hold does no harm.
  template <class Matches>
  __device__ __forceinline__ int find(Matches matches) const {
    int found = 0;
    OPCERT_UNROLL
    for (int index = n * width - 1; index >= 0; --index) {
      found = matches(runs[index / width][index % width]) ? index : found;
    }
    return found;
  }
  __device__ int size() const { return count * width; }
  __device__ std::int64_t position(int index) const {
    return first + (index / width * step + index % width);
  }

  Fixed<Run<T, width>, n> runs;
  int count;
  std::int64_t first;
  int step;
};

template <class T>
__device__ __forceinline__ Terms<T, 1, 1> one_term(T value, std::int64_t position) {
  return {{{{{value}}}}, 1, position, 0};
}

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
    Value value;
    if constexpr (ReadsItself<Op>) {
      value = op.read(args, args.offsets(row, i));
    } else {
      value = args.read<Value>(args.offsets(row, i));
    }
    state = op.merge(state, op.fold(one_term(value, i)));
  }
  deliver(args, op, share, state, states);
}

template <class Op>
__global__ void __launch_bounds__(most_team_threads)
    reduce_lanes(__grid_constant__ InPlace<RowArgs> args, Op op, typename Op::State* states) {
  using State = typename Op::State;
  __shared__ Fixed<State, warp_lanes> of_warps;
  const Team team = Team::of(args, operand::input);
  const std::int64_t end = args.chunk_end(blockIdx.y);
  State state = op.identity();
  OPCERT_NO_UNROLL
  for (std::int64_t begin = blockIdx.y * args.split.chunk; begin < end; begin += Team::span()) {
    const Place place = team.body(operand::input, begin);
    if (place.runs == 0) break;
    const Terms<float, batch_runs, run_length> terms{load_batch(place), place.runs,
                                                     team.position(begin), Team::step()};
    state = op.merge(state, op.fold(terms));
  }
  if (const std::int64_t edge = team.edge(); edge >= 0) {
    const float value = load_batch<1>(team.few(operand::input, edge, 1))[0][0];
    state = op.merge(state, op.fold(one_term(value, edge)));
  }
  state = Team::merged(state, op.identity(), of_warps,
                       [&](State a, State b) { return op.merge(a, b); });
  if (team.leads()) deliver(args, op, {team.row, blockIdx.y}, state, states);
}

// Has shared memory for a State in each cell of the strip.
template <class Op>
__global__ void __launch_bounds__(most_strip_threads, 2)
    reduce_columns(__grid_constant__ InPlace<RowArgs> args, Op op, typename Op::State* states) {
  using State = typename Op::State;
  const Strip strip = Strip::of(args);
  const std::int64_t end = args.chunk_end(blockIdx.y);
  Run<State, run_length> own;
  OPCERT_UNROLL
  for (int c = 0; c < run_length; ++c) own[c] = op.identity();
  OPCERT_NO_UNROLL
  for (std::int64_t begin = blockIdx.y * args.split.chunk; begin < end; begin += Strip::span()) {
    const Place place = strip.body(operand::input, begin);
    if (place.runs == 0) break;
    const Batch<> batch = load_batch(place);
    OPCERT_UNROLL
    for (int c = 0; c < run_length; ++c) {
      Terms<float, batch_runs, 1> terms{{}, place.runs, Strip::position(begin), 1};
      OPCERT_UNROLL
      for (int k = 0; k < batch_runs; ++k) terms.runs[k][0] = batch[k][c];
      own[c] = op.merge(own[c], op.fold(terms));
    }
  }

  State* const cells = dynamic_shared<State>();
  OPCERT_UNROLL
  for (int c = 0; c < run_length; ++c) cells[strip.cell(c)] = own[c];
  __syncthreads();
  OPCERT_NO_UNROLL
  for (int lines = static_cast<int>(blockDim.y); lines > 1; lines = (lines + 1) / 2) {
    const int distance = (lines + 1) / 2 * Strip::pitch();
    OPCERT_NO_UNROLL
    for (int i = Strip::thread(); i < lines / 2 * Strip::pitch(); i += Strip::threads()) {
      cells[i] = op.merge(cells[i], cells[i + distance]);
    }
    __syncthreads();
  }
  OPCERT_NO_UNROLL
  for (int i = Strip::thread(); i < strip.width; i += Strip::threads()) {
    deliver(args, op, {strip.row + i, blockIdx.y}, cells[i], states);
  }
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
typename Op::State* reduce_rows(const Call& call, const RowPlan& plan, const Op& op,
                                bool keep = false) {
  using State = typename Op::State;
  if (plan.rows == 0) return nullptr;
  constexpr bool has_fast_paths = std::is_same_v<typename Op::Value, float> && !ReadsItself<Op>;
  const RowPath path = has_fast_paths ? plan.path(RowWork::reduce) : RowPath::general;
  call.note_path(reduce_paths[static_cast<int>(path)]);
  RowArgs args = RowArgs::of(plan, plan.split(path, RowWork::reduce, multiprocessor_count()));
  const auto room = [&] {
    const bool needed = keep || args.split.parts > 1;
    return needed ? scratch_for<State>(call, plan.rows * args.split.parts) : nullptr;
  };

  State* states = room();
  if (path == RowPath::general) {
    enqueue(call, reduce_general<Op>, threads_for(plan.rows * args.split.parts), args, op, states);
  } else if constexpr (has_fast_paths) {
    const bool lanes = path == RowPath::lanes;
    enqueue(call, lanes ? reduce_lanes<Op> : reduce_columns<Op>,
            grid_for(args.split, lanes ? 0 : cell_bytes<State>(args.split)), args, op, states);
  }

  constexpr int fan_in = 16;
  while (args.split.parts > 1) {
    const State* const earlier = states;
    const std::int64_t parts = args.split.parts;
    args.split = {.parts = ceil_div(parts, fan_in)};
    states = room();
    enqueue(call, merge_states<Op>, threads_for(plan.rows * args.split.parts), args, op, earlier,
            parts, states);
  }
  return states;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
