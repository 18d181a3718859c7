// The convolutions and their transposes: a thread sums the taps of one element.
#include <opcert/kernels/layers/images.h>
#include <opcert/kernels/tensor_cores/paths.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

struct Convolve {
  // Where a tap of that place meets the input; negative if it does not.
  __device__ std::int64_t meets(int dim, std::int64_t place, std::int64_t tap) const {
    std::int64_t at = place * stride[dim] + tap * dilation[dim] - padding[dim];
    if (transposed) {
      at = place + padding[dim] - tap * dilation[dim];
      at = at % stride[dim] == 0 ? at / stride[dim] : -1;
    }
    return at < x.shape[2 + dim] ? at : -1;
  }

  __device__ double over_channels(std::int64_t from, std::int64_t tap) const {
    const std::int64_t step = weight.strides[transposed ? 0 : 1];
    double sum = 0;
    for (std::int64_t c = 0; c < channels; ++c) {
      sum += x.read(from + c * x.strides[1]) * weight.read(tap + c * step);
    }
    return sum;
  }

  __device__ void operator()(std::int64_t index) const {
    const VolumePlace place(out, index);
    const std::int64_t first = place.channel / filters * channels;
    const std::int64_t image = place.batch * x.strides[0] + first * x.strides[1];
    const std::int64_t filter =
        transposed ? first * weight.strides[0] + place.channel % filters * weight.strides[1]
                   : place.channel * weight.strides[0];
    double sum = bias.at_or(place.channel, 0);
    for (std::int64_t i = 0; i < weight.shape[2]; ++i) {
      const std::int64_t d = meets(0, place.at[0], i);
      for (std::int64_t j = 0; j < weight.shape[3] && d >= 0; ++j) {
        const std::int64_t h = meets(1, place.at[1], j);
        for (std::int64_t k = 0; k < weight.shape[4] && h >= 0; ++k) {
          const std::int64_t w = meets(2, place.at[2], k);
          if (w < 0) continue;
          sum += over_channels(
              image + d * x.strides[2] + h * x.strides[3] + w * x.strides[4],
              filter + i * weight.strides[2] + j * weight.strides[3] + k * weight.strides[4]);
        }
      }
    }
    out.write(place.offset_in(out), sum);
  }

  Strided x;
  Strided weight;
  Strided bias;
  Strided out;
  Triple stride;
  Triple padding;
  Triple dilation;
  std::int64_t channels;  // of the input, in a group
  std::int64_t filters;   // and of the result
  bool transposed;
};

// Sets the padding, and returns the extents of the result.
Triple fit_window(const Call& call, int rank, Convolve& task) {
  const std::string_view word = text_attr(call, "padding", "");
  require(word.empty() || (!task.transposed && (word == "same" || word == "valid")),
          "padding must be numbers, same or valid");
  task.padding = word.empty() ? triple_attr(call, "padding", rank, 0) : Triple{};
  const Triple extra = triple_attr(call, "output_padding", rank, 0);
  Triple extents{};
  for (int dim = 0; dim < spatial; ++dim) {
    const std::int64_t extent = task.x.shape[2 + dim];
    const std::int64_t span = task.dilation[dim] * (task.weight.shape[2 + dim] - 1);
    require(span >= 0, "the weight has no taps");
    if (word == "same") {
      require(task.stride[dim] == 1, "the same padding needs a stride of 1");
      task.padding[dim] = span / 2;
      extents[dim] = extent;
    } else if (task.transposed) {
      require(extra[dim] < std::max(task.stride[dim], task.dilation[dim]),
              "output_padding must be below the stride or the dilation");
      extents[dim] =
          (extent - 1) * task.stride[dim] - 2 * task.padding[dim] + span + extra[dim] + 1;
      require(extents[dim] > 0, "the padding leaves no result");
    } else {
      require(extent + 2 * task.padding[dim] > span, "the window is larger than the padded input");
      extents[dim] = (extent + 2 * task.padding[dim] - span - 1) / task.stride[dim] + 1;
    }
  }
  return extents;
}

void convolve(const Call& call, int rank, bool transposed) {
  const View x = as_volumes(floating_tensor(call, 0), rank);
  require(call.tensor(1).rank() == rank + 2, "the weight has another rank");
  const View weight = as_volumes(call.tensor(1), rank);
  const std::optional<View> bias = optional_tensor(call, 2);
  require(weight.dtype == x.dtype && (!bias || bias->dtype == x.dtype),
          "the inputs differ in dtype");
  const std::int64_t groups = call.integer("groups", 1);
  require(groups > 0 && weight.shape[0] % groups == 0, "groups must divide the weight's first dim");
  Convolve task{.x = Strided::of(x),
                .weight = Strided::of(weight),
                .bias = Strided::of(bias),
                .stride = triple_attr(call, "stride", rank, 1),
                .dilation = triple_attr(call, "dilation", rank, 1),
                .channels = transposed ? weight.shape[0] / groups : weight.shape[1],
                .filters = transposed ? weight.shape[1] : weight.shape[0] / groups,
                .transposed = transposed};
  require(x.shape[1] == groups * task.channels, "the input's channels do not fit the weight");
  require(!bias || bias->shape == Dims{groups * task.filters},
          "the bias must have a value per channel");
  const Triple extents = fit_window(call, rank, task);
  const View out = volumes_result(call, rank, x.dtype, groups * task.filters, extents);
  if constexpr (on_gpu) {
    if (convolve_on_tensor_cores(call, {x, weight, bias, out, task.stride, task.padding,
                                        task.dilation, groups, transposed}))
      return;
  }
  task.out = Strided::of(out);
  for_each_index(call, out.numel(), task);
}

template <int rank, bool transposed>
void convolution(const Call& call) {
  convolve(call, rank, transposed);
}

}  // namespace

Family convolution_family() {
  return {{{"conv1d", convolution<1, false>},
           {"conv2d", convolution<2, false>},
           {"conv3d", convolution<3, false>},
           {"conv_transpose1d", convolution<1, true>},
           {"conv_transpose2d", convolution<2, true>},
           {"conv_transpose3d", convolution<3, true>}},
          {},
          {convolution_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
