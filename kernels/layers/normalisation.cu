// batch_norm, group_norm and instance_norm: two passes for the statistics, and one to apply them.
#include <opcert/kernels/layers/plain.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// The input is [batch, channel, ...]. A row is the elements that share their statistics: a channel
// of the whole batch, or some neighbouring channels of one sample.
struct Rows {
  __device__ std::int64_t element(std::int64_t row, std::int64_t at) const {
    return across_batch ? (at / plane * channels + row) * plane + at % plane : row * length + at;
  }
  __device__ std::int64_t channel_of(std::int64_t index) const { return index / plane % channels; }
  __device__ std::int64_t row_of(std::int64_t index) const {
    return across_batch ? channel_of(index) : index / length;
  }

  bool across_batch;
  std::int64_t channels;
  std::int64_t plane;
  std::int64_t count;
  std::int64_t length;
};

// An element; or, given the rows' sums, the square of its distance from the mean.
struct Moment {
  __device__ double operator()(std::int64_t row, std::int64_t at) const {
    const double value = x.read(x.offset(rows.element(row, at)));
    if (sums == nullptr) return value;
    const double deviation = value - sums[row] / rows.length;
    return deviation * deviation;
  }

  Strided x;
  Rows rows;
  const double* sums;
};

struct Statistics {
  Rows rows;
  const double* sums;  // null where the running ones count
  const double* squares;
  Strided running_mean;
  Strided running_var;
};

struct Normalise : Statistics {
  __device__ void operator()(std::int64_t index) const {
    const std::int64_t channel = rows.channel_of(index);
    const std::int64_t row = rows.row_of(index);
    const bool own = sums != nullptr;
    const double mean = own ? sums[row] / rows.length : running_mean.at_or(channel, 0);
    const double variance = own ? squares[row] / rows.length : running_var.at_or(channel, 1);
    const double y = (x.read(x.offset(index)) - mean) / sqrt(variance + eps);
    out.write(out.offset(index), y * weight.at_or(channel, 1) + bias.at_or(channel, 0));
  }

  Strided x;
  Strided weight;
  Strided bias;
  Strided out;
  double eps;
};

struct Update : Statistics {
  __device__ void blend(const Strided& running, std::int64_t channel, const double* totals,
                        std::int64_t divisor) const {
    if (!running.present) return;
    double sum = 0;
    for (std::int64_t row = channel; row < rows.count; row += rows.channels) {
      sum += totals[row] / divisor;
    }
    const std::int64_t samples = rows.count / rows.channels;
    const std::int64_t at = running.offset(channel);
    running.write(at, (1 - momentum) * running.read(at) + momentum * (sum / samples));
  }
  __device__ void operator()(std::int64_t channel) const {
    blend(running_mean, channel, sums, rows.length);
    blend(running_var, channel, squares, rows.length - 1);
  }

  double momentum;
};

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
void normalise(const Call& call, Statistics statistics, bool own, int weight_input) {
  const View x = call.tensor(0);
  const Strided weight = per_channel(call, weight_input);
  const Strided bias = per_channel(call, weight_input + 1);
  const View out = call.result(x.dtype, x.shape);
  if (x.numel() == 0) return;
  const Rows& rows = statistics.rows;
  const Strided input = Strided::of(x);
  if (own) {
    statistics.sums = add_up(call, rows.count, rows.length, Moment{input, rows, nullptr});
    statistics.squares =
        add_up(call, rows.count, rows.length, Moment{input, rows, statistics.sums});
  }
  const double eps = real_attr(call, "eps", 1e-5);
  for_each_index(call, x.numel(),
                 Normalise{statistics, input, weight, bias, Strided::of(out), eps});
  if (own && (statistics.running_mean.present || statistics.running_var.present)) {
    for_each_index(call, rows.channels, Update{statistics, real_attr(call, "momentum", 0.1)});
  }
}

void with_running(const Call& call, bool across_batch, bool own) {
  const View x = channels_of(call);
  const std::int64_t plane = x.shape.product(2, x.rank());
  const Rows rows{across_batch, x.shape[1], plane,
                  across_batch ? x.shape[1] : x.shape.product(0, 2),
                  across_batch ? x.shape[0] * plane : plane};
  const Statistics statistics{rows, nullptr, nullptr, per_channel(call, 1), per_channel(call, 2)};
  require(!own || rows.length != 1, "a variance needs more than one value");
  require(own || (statistics.running_mean.present && statistics.running_var.present),
          "running_mean and running_var are needed");
  normalise(call, statistics, own, 3);
}

void batch_norm(const Call& call) { with_running(call, true, call.integer("training", 0) != 0); }

void instance_norm(const Call& call) {
  with_running(call, false, call.integer("use_input_stats", 1) != 0);
}

void group_norm(const Call& call) {
  const View x = channels_of(call);
  const std::int64_t groups = call.integer("num_groups", 0);
  require(groups > 0 && x.shape[1] % groups == 0, "num_groups must divide the channels");
  const std::int64_t plane = x.shape.product(2, x.rank());
  const Rows rows{false, x.shape[1], plane, x.shape[0] * groups, x.shape[1] / groups * plane};
  normalise(call, {rows}, true, 1);
}

}  // namespace

Family normalisation_family() {
  return {
      {{"batch_norm", batch_norm}, {"group_norm", group_norm}, {"instance_norm", instance_norm}},
      {}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
