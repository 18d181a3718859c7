// Rewrites each element by its row's statistics: the kernels of the softmaxes and the norms.
//
// A row has a centre, and a sum of term(x - centre). A rescaler is a reducer (reduce.h) that also
// has, with T for its Value:
//   bool centres                      else the centre is 0
//   T ungathered(), T gather(T, T)    merge the elements, and
//   T centre(T)                       gives the centre from that
//   T term(T centred)
//   T summand(T centred)              as good as that in the sum, and cheaper
//   bool needs_terms(DType out)       else the result may be made from summands too
//   T kept(T centred, T term)         the one of these that the result is a Line of
//   Line<T> line(T sum)
//   RowSums<T> sums(State)
//   static constexpr bool affine      whether it may have a weight and a bias
#pragma once

#include <opcert/kernels/rows/reduce.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr std::array rescale_paths{"rescale.general", "rescale.registers",
                                          "rescale.columns"};  // in the order of RowPath
inline constexpr const char* chunks_path = "rescale.chunks";

template <class T>
struct RowSums {
  T centre;
  T sum;
};

template <class T>
struct Line {
  __device__ T operator()(T x) const { return x * factor + offset; }

  T factor;
  T offset;
};

// Rewrites the elements of a row whose State is known.
template <class Op>
struct Scale {
  using T = typename Op::Value;

  __device__ static Scale of(const Op& op, typename Op::State state) {
    const RowSums<T> sums = op.sums(state);
    return {sums.centre, op.line(sums.sum)};
  }
  __device__ T apply(const Op& op, T x) const {
    return line(op.kept(x - centre, op.term(x - centre)));
  }

  T centre;
  Line<T> line;
};

template <class Op>
__global__ void rescale_general(__grid_constant__ InPlace<RowArgs> args, Op op,
                                const typename Op::State* states) {
  using Value = typename Op::Value;
  const Share share = args.share(thread_index());
  if (share.part == args.split.parts) return;
  const RowOffsets row = args.kept.offsets(share.row);
  const auto scale = Scale<Op>::of(op, states[share.row]);
  OPCERT_NO_UNROLL
  for (std::int64_t i = share.part; i < args.length; i += args.split.parts) {
    const RowOffsets at = args.offsets(row, i);
    Value y = scale.apply(op, args.read<Value>(at));
    if constexpr (Op::affine) {
      if (args.data[operand::factor] != nullptr) y *= args.load<Value>(operand::factor, at);
      if (args.data[operand::addend] != nullptr) y += args.load<Value>(operand::addend, at);
    }
    args.write(at, y);
  }
}

// Without `states` a team holds its whole row in registers, and so reads it only once.
template <class Op>
__global__ void __launch_bounds__(most_team_threads)
    rescale_lanes(__grid_constant__ InPlace<RowArgs> args, Op op,
                  const typename Op::State* states) {
  __shared__ Fixed<Fixed<float, warp_lanes>, 2> of_warps;
  const Team team = Team::of(args, operand::out);
  const std::int64_t begin = blockIdx.y * args.split.chunk;
  const Place source = team.body(operand::input, begin);
  Batch<> body = load_batch(source);
  const std::int64_t edge = team.edge();
  float spare = edge >= 0 ? load_batch<1>(team.few(operand::input, edge, 1))[0][0] : 0;
  const auto each = [&](auto visit) {
    OPCERT_UNROLL
    for (int k = 0; k < batch_runs; ++k) {
      if (k >= source.runs) continue;
      OPCERT_UNROLL
      for (int c = 0; c < run_length; ++c) visit(body[k][c]);
    }
    if (edge >= 0) visit(spare);
  };

  RowSums<float> sums{};
  if (states != nullptr) {
    sums = op.sums(states[team.row]);
  } else if (op.centres) {
    float gathered = op.ungathered();
    each([&](float x) { gathered = op.gather(gathered, x); });
    sums.centre = op.centre(Team::merged(gathered, op.ungathered(), of_warps[0],
                                         [&](float a, float b) { return op.gather(a, b); }));
  }
  float sum = 0;
  const auto add_terms = [&](auto term_of) {
    each([&](float& x) {
      const float term = term_of(x - sums.centre);
      sum += term;
      x = op.kept(x - sums.centre, term);
    });
  };
  if (op.needs_terms(args.dtypes[operand::out])) {
    add_terms([&](float x) { return op.term(x); });
  } else {
    add_terms([&](float x) { return op.summand(x); });
  }
  if (states == nullptr) {
    sums.sum = Team::merged(sum, 0.0F, of_warps[1], [](float a, float b) { return a + b; });
  }
  const Line<float> line = op.line(sums.sum);
  const auto each_parameter = [&](auto visit) {
    if (Op::affine && args.data[operand::factor] != nullptr) visit(operand::factor, true);
    if (Op::affine && args.data[operand::addend] != nullptr) visit(operand::addend, false);
  };
  if (edge >= 0) {
    spare = line(spare);
    each_parameter([&](int which, bool multiplies) {
      spare = combined(spare, load_batch<1>(team.few(which, edge, 1))[0][0], multiplies);
    });
    store_batch(team.few(operand::out, edge, 1), Batch<1>{{{{spare}}}});
  }
  OPCERT_UNROLL
  for (Quad& run : body.items) {
    OPCERT_UNROLL
    for (float& x : run.items) x = line(x);
  }
  each_parameter([&](int which, bool multiplies) {
    // Two runs at a time, since registers are short and these loads hit the cache.
    read_runs<batch_runs, 2>(team.body(which, begin), [&](int k, const Quad& by) {
      OPCERT_UNROLL
      for (int c = 0; c < run_length; ++c) body[k][c] = combined(body[k][c], by[c], multiplies);
    });
  });
  store_batch(team.body(operand::out, begin), body);
}

template <class Op>
__global__ void __launch_bounds__(most_strip_threads, 2)
    rescale_columns(__grid_constant__ InPlace<RowArgs> args, Op op,
                    const typename Op::State* states) {
  const Strip strip = Strip::of(args);
  // From the end, which the reduction has left in the cache.
  const std::int64_t begin = (gridDim.y - 1 - blockIdx.y) * args.split.chunk;
  Batch<> batch = load_batch(strip.body(operand::input, begin));
  OPCERT_UNROLL
  for (int c = 0; c < run_length; ++c) {
    const auto scale =
        Scale<Op>::of(op, states[strip.row + (c < strip.items ? strip.column(c) : 0)]);
    OPCERT_UNROLL
    for (int k = 0; k < batch_runs; ++k) batch[k][c] = scale.apply(op, batch[k][c]);
  }
  store_batch(strip.body(operand::out, begin), batch);
}

template <class Op>
void rescale_rows(const Call& call, const RowPlan& plan, const Op& op) {
  if (plan.rows == 0 || plan.length == 0) return;
  RowPath path = plan.path(RowWork::rescale);
  if (Op::affine && path == RowPath::columns) path = RowPath::general;
  const RowSplit split = plan.split(path, RowWork::rescale, multiprocessor_count());
  const bool lanes = path == RowPath::lanes;
  call.note_path(lanes && split.parts > 1 ? chunks_path : rescale_paths[static_cast<int>(path)]);
  const RowArgs args = RowArgs::of(plan, split);
  const typename Op::State* const states =
      lanes && split.parts == 1 ? nullptr : reduce_rows(call, plan, op, true);
  if (path == RowPath::general) {
    enqueue(call, rescale_general<Op>, threads_for(plan.rows * split.parts), args, op, states);
  } else if constexpr (std::is_same_v<typename Op::Value, float>) {
    if constexpr (!Op::affine) {
      if (!lanes) return enqueue(call, rescale_columns<Op>, grid_for(split), args, op, states);
    }
    enqueue(call, rescale_lanes<Op>, grid_for(split), args, op, states);
  }
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
