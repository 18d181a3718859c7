// batch_norm, group_norm and instance_norm. A reduction finds the statistics, a small launch turns
// them into coefficients for each channel, and one pass applies those.
#include <opcert/kernels/core/packed.h>
#include <opcert/kernels/core/row_major.h>
#include <opcert/kernels/core/row_run.h>
#include <opcert/kernels/layers/plain.h>
#include <opcert/kernels/layers/sums.h>
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/rows/summaries.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr std::array paths{"normalisation.general", "normalisation.rows",
                           "normalisation.tiled"};  // in the order of Path
constexpr const char* planes_path = "normalisation.planes";

// The input is [batch, channel, ...]. A group is the elements that share their statistics: a
// channel of the whole batch, or some neighbouring channels of one sample.
struct Groups {
  bool across_batch;
  std::int64_t samples;  // 1 across the batch
  std::int64_t per_sample;
  std::int64_t channels;  // in each group
};

// As the State of Moments.
struct Spread {
  __device__ static Spread at(const Strided& table, std::int64_t offset) {
    return {table.read(offset), table.read(offset + 1), table.read(offset + 2)};
  }
  __device__ Spread operator+(const Spread& other) const {
    if (count == 0 || other.count == 0) return count == 0 ? other : *this;
    const double weight = other.count / (count + other.count);
    const double shift = other.mean - mean;
    return {count + other.count, mean + shift * weight,
            deviations + other.deviations + shift * shift * count * weight};
  }

  double count;
  double mean;
  double deviations;
};

// The moments of a group's planes, in a table of [batch, channel].
struct PlaneSpreads {
  using Sum = Spread;
  static constexpr int together = 1;

  __device__ auto row(std::int64_t group) const {
    const std::int64_t first = table.offset(group * groups.channels, 0, 2);
    const std::int64_t step = table.strides[groups.across_batch ? 0 : 1];
    return [this, first, step](std::int64_t i) { return Spread::at(table, first + i * step); };
  }

  Strided table;
  Groups groups;
};

struct KeepSpread {
  __device__ void operator()(std::int64_t group, Spread spread) const { spreads[group] = spread; }

  Spread* spreads;
};

// The groups' moments, as a table whose first dims are [sample, group].
View group_moments(const Call& call, const View& x, const Groups& groups) {
  constexpr unsigned planes = ~3U;
  View grouped = x;
  const unsigned axes = groups.across_batch ? planes | 1U : planes;
  const bool splits = groups.channels > 1;
  if (splits && x.rank() < max_rank) {
    grouped.shape[1] = groups.channels;
    grouped.shape.insert(1, groups.per_sample);
    grouped.strides.insert(1, groups.channels * x.strides[1]);
  }
  const auto is_fast = [](const View& view, unsigned along) {
    return RowPlan::of({view}, along, false).path(RowWork::reduce) != RowPath::general;
  };
  if ((!splits || x.rank() < max_rank) && (is_fast(grouped, axes) || !is_fast(x, planes))) {
    return row_moments(call, grouped, axes);
  }
  call.note_path(planes_path);
  const std::int64_t count = groups.samples * groups.per_sample;
  const View spreads = scratch_tensor(call, f64, {groups.samples, groups.per_sample, 3});
  add_up(call, count, groups.across_batch ? x.shape[0] : groups.channels,
         PlaneSpreads{Strided::of(row_moments(call, x, planes)), groups},
         KeepSpread{reinterpret_cast<Spread*>(spreads.data)});
  return spreads;
}

// An element becomes (x - mean) * scale * weight + bias. Each has a table of [sample, channel].
constexpr int coefficients = 4;

template <class T>
__device__ __forceinline__ T normalised(T x, T mean, T scale, T weight, T bias) {
  return (x - mean) * scale * weight + bias;
}

// Also updates the running statistics.
struct FindCoefficients {
  __device__ Spread spread_of(std::int64_t sample, std::int64_t channel) const {
    return Spread::at(moments,
                      sample * moments.strides[0] + channel / groups.channels * moments.strides[1]);
  }

  __device__ void operator()(std::int64_t index) const {
    const std::int64_t channels = table.shape[2];
    const std::int64_t channel = index % channels;
    const Spread spread =
        moments.present ? spread_of(index / channels, channel)
                        : Spread{1, running_mean.at_or(channel, 0), running_var.at_or(channel, 1)};
    table.write(index, spread.mean);
    table.write(index + table.strides[0], 1 / sqrt(spread.deviations / spread.count + eps));
    table.write(index + 2 * table.strides[0], weight.at_or(channel, 1));
    table.write(index + 3 * table.strides[0], bias.at_or(channel, 0));
    if (moments.present && index < channels && (running_mean.present || running_var.present)) {
      update(channel);
    }
  }

  __device__ void update(std::int64_t channel) const {
    double means = 0;
    double variances = 0;
    for (std::int64_t sample = 0; sample < groups.samples; ++sample) {
      const Spread spread = spread_of(sample, channel);
      means += spread.mean;
      variances += spread.deviations / (spread.count - 1);
    }
    const auto blend = [&](const Strided& running, double sum) {
      if (!running.present) return;
      const std::int64_t at = running.offset(channel);
      running.write(at, (1 - momentum) * running.read(at) + momentum * (sum / groups.samples));
    };
    blend(running_mean, means);
    blend(running_var, variances);
  }

  Groups groups;
  Strided moments;  // absent where the running ones count
  Strided running_mean;
  Strided running_var;
  Strided weight;
  Strided bias;
  Strided table;  // [coefficient, sample, channel]
  double eps;
  double momentum;
};

// The operands are the result, the input, and the first table.
struct NormaliseElement {
  __device__ void operator()(std::int64_t index) const {
    const auto at = indexer.offsets(index);
    const auto coefficient = [&](int i) { return table.read(at[2] + i * table.strides[0]); };
    out.write(at[0], normalised(x.read(at[1]), coefficient(0), coefficient(1), coefficient(2),
                                coefficient(3)));
  }

  WideIndexer<3> indexer;
  Strided out;
  Strided x;
  Strided table;
};

// `first` is in the first table, and the next lies `pitch` further on.
template <class T, int width = run_width(sizeof(T))>
__device__ __forceinline__ Bits128 normalised_run(Bits128 run, const float* first, int step,
                                                  int pitch, unsigned mask) {
  auto quads = same_bits<Fixed<Packed<T>, width / quad_size>>(run);
  const auto apply = [&](auto load) {
    OPCERT_UNROLL
    for (int q = 0; q < width / quad_size; ++q) {
      const Fixed<Quad, coefficients> by{{load(0, q), load(1, q), load(2, q), load(3, q)}};
      Quad x = quads[q].widened();
      OPCERT_UNROLL
      for (int c = 0; c < quad_size; ++c)
        x[c] = normalised(x[c], by[0][c], by[1][c], by[2][c], by[3][c]);
      quads[q] = Packed<T>::of(x);
    }
  };
  if (step == 0) {
    apply([&](int i, int /*quad*/) {
      const float value = first[std::int64_t{i} * pitch];
      return Quad{value, value, value, value};
    });
  } else {
    apply([&](int i, int q) {
      return same_bits<Quad>(load_run<float, quad_size>(
          first + std::int64_t{i} * pitch + std::int64_t{q} * quad_size * step, step,
          (mask >> (q * quad_size)) % (1U << quad_size)));
    });
  }
  return same_bits<Bits128>(quads);
}

template <class T>
__global__ void __launch_bounds__(block_threads, resident_blocks<sizeof(T) == 4>)
    normalise_rows(__grid_constant__ InPlace<Tiling> tiling, int pitch) {
  const RowRun<T, 3> run = RowRun<T, 3>::take(tiling);
  if (run.mask == 0) return;
  run.store(normalised_run<T>(run.load(1, run.mask), run.template first<float>(2),
                              tiling.strides[2][0], pitch, run.mask));
}

template <class T>
__global__ void normalise_tiles(__grid_constant__ InPlace<Tiling> tiling, int pitch) {
  unsigned index = blockIdx.x;
  const auto tile = Tile<sizeof(T)>::take(tiling, index);
  const Fixed<int, 3> at = offsets<3>(tiling.outer, index);
  tile.template stage<T>(1, at[1]);
  __syncthreads();
  OPCERT_NO_UNROLL
  for (int pass = 0; pass < tile.passes; ++pass) {
    const Spot spot = tile.template output_spot<T>(at[0], pass);
    if (spot.mask == 0) continue;
    tile.template store<T>(at[0], spot,
                           normalised_run<T>(tile.template unstage<T>(1, spot),
                                             tile.template address<float>(2, at[2], spot),
                                             tile.step(2, spot), pitch, spot.mask));
  }
}

void apply_coefficients(const Call& call, const View& out, const View& x, const View& table) {
  // It only gives offsets, so its dtype is the one that the runs are measured in.
  View places{table.data, x.dtype, x.shape, Dims::filled(x.rank(), 0)};
  places.strides[0] = table.shape[1] > 1 ? table.strides[1] : 0;
  places.strides[1] = 1;
  const Loop loop = Loop::over(std::array{out, x, places});
  const Path path = is_fast_float(x.dtype) && is_dense(out) ? choose_path(loop) : Path::general;
  call.note_path(paths[static_cast<int>(path)]);
  if (path == Path::general) {
    return for_each_index(
        call, x.numel(),
        NormaliseElement{row_major_indexer<3>(x.shape, {out.strides, x.strides, places.strides}),
                         Strided::of(out), Strided::of(x), Strided::of(table)});
  }
  const Tiling tiling = Tiling::of(loop);
  const auto pitch = static_cast<int>(table.strides[0]);
  visit_fast_float(x.dtype, [&]<class T>(Tag<T>) {
    if (path == Path::rows)
      return enqueue(call, normalise_rows<T>, threads_for(tiling.total), tiling, pitch);
    enqueue(call, normalise_tiles<T>, grid_of(tiling.total, block_threads, tiling.shared_bytes),
            tiling, pitch);
  });
}

View channels_of(const Call& call) {
  const View x = floating_tensor(call, 0);
  require(x.rank() >= 2, "the input must have a batch and channels");
  return x;
}

Strided per_channel(const Call& call, int input) {
  const View x = call.tensor(0);
  const std::optional<View> view = optional_tensor(call, input);
  require(!view || view->shape == Dims{x.shape[1]}, "a parameter must have a value per channel");
  require(!view || view->dtype == x.dtype || (view->dtype == f32 && size_of(x.dtype) == 2),
          "a parameter must have the input's dtype, or f32 beside a 16-bit one");
  return Strided::of(view);
}

// The weight and the bias are the last two inputs.
void normalise(const Call& call, FindCoefficients task, bool own, int weight_input) {
  const View x = call.tensor(0);
  task.weight = per_channel(call, weight_input);
  task.bias = per_channel(call, weight_input + 1);
  task.eps = real_attr(call, "eps", 1e-5);
  task.momentum = real_attr(call, "momentum", 0.1);
  const View out = call.result(x.dtype, x.shape);
  if (x.numel() == 0) return;
  if (own) task.moments = Strided::of(group_moments(call, x, task.groups));
  const View table = scratch_tensor(call, x.dtype == f64 ? f64 : f32,
                                    {coefficients, own ? task.groups.samples : 1, x.shape[1]});
  task.table = Strided::of(table);
  for_each_index(call, table.strides[0], task);
  apply_coefficients(call, out, x, table);
}

void with_running(const Call& call, bool across_batch, bool own) {
  const View x = channels_of(call);
  const FindCoefficients task{
      .groups = {across_batch, across_batch ? 1 : x.shape[0], x.shape[1], 1},
      .running_mean = per_channel(call, 1),
      .running_var = per_channel(call, 2)};
  const std::int64_t length = x.shape.product(2, x.rank()) * (across_batch ? x.shape[0] : 1);
  require(!own || length != 1, "a variance needs more than one value");
  require(own || (task.running_mean.present && task.running_var.present),
          "running_mean and running_var are needed");
  normalise(call, task, own, 3);
}

void batch_norm(const Call& call) { with_running(call, true, call.integer("training", 0) != 0); }

void instance_norm(const Call& call) {
  with_running(call, false, call.integer("use_input_stats", 1) != 0);
}

void group_norm(const Call& call) {
  const View x = channels_of(call);
  const std::int64_t groups = call.integer("num_groups", 0);
  require(groups > 0 && x.shape[1] % groups == 0, "num_groups must divide the channels");
  normalise(call, {.groups = {false, x.shape[0], groups, x.shape[1] / groups}}, true, 1);
}

}  // namespace

Family normalisation_family() {
  return {
      {{"batch_norm", batch_norm}, {"group_norm", group_norm}, {"instance_norm", instance_norm}},
      {paths[0], paths[1], paths[2], planes_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
