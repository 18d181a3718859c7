// The convolutions and their transposes: a thread sums the terms of one element, or a part of them.
#include <opcert/kernels/layers/images.h>
#include <opcert/kernels/tensor_cores/paths.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* parts_path = "convolution.parts";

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

  __device__ double over_channels(std::int64_t from, std::int64_t tap, std::int64_t begin,
                                  std::int64_t end) const {
    const std::int64_t step = weight.strides[transposed ? 0 : 1];
    double sum = 0;
    for (std::int64_t c = begin; c < end; ++c) {
      sum += x.read(from + c * x.strides[1]) * weight.read(tap + c * step);
    }
    return sum;
  }

  // An element's terms run over the taps, and for each over the channels.
  __device__ double over_terms(const VolumePlace& place, std::int64_t begin,
                               std::int64_t count) const {
    if (count <= 0) return 0;
    const std::int64_t first = place.channel / filters * channels;
    const std::int64_t image = place.batch * x.strides[0] + first * x.strides[1];
    const std::int64_t filter =
        transposed ? first * weight.strides[0] + place.channel % filters * weight.strides[1]
                   : place.channel * weight.strides[0];
    Triple tap = VolumePlace(weight, begin / channels).at;
    double sum = 0;
    for (std::int64_t from = begin % channels; count > 0; count -= channels - from, from = 0) {
      const std::int64_t d = meets(0, place.at[0], tap[0]);
      const std::int64_t h = meets(1, place.at[1], tap[1]);
      const std::int64_t w = meets(2, place.at[2], tap[2]);
      if (d >= 0 && h >= 0 && w >= 0) {
        sum += over_channels(image + d * x.strides[2] + h * x.strides[3] + w * x.strides[4],
                             filter + tap[0] * weight.strides[2] + tap[1] * weight.strides[3] +
                                 tap[2] * weight.strides[4],
                             from, count < channels - from ? from + count : channels);
      }
      if (++tap[2] < weight.shape[4]) continue;
      tap[2] = 0;
      if (++tap[1] < weight.shape[3]) continue;
      tap[1] = 0;
      ++tap[0];
    }
    return sum;
  }

  __device__ void operator()(std::int64_t index) const {
    const VolumePlace place(out, index);
    double sum = bias.at_or(place.channel, 0);
    if (parts == 1) sum += over_terms(place, 0, terms);
    for (std::int64_t i = 0; parts > 1 && i < parts; ++i) sum += part_sums[index * parts + i];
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
  std::int64_t terms;  // of an element
  std::int64_t parts;  // into which they are split
  double* part_sums;
};

struct SumParts {
  __device__ void operator()(std::int64_t index) const {
    const std::int64_t length = (task.terms + task.parts - 1) / task.parts;
    const std::int64_t begin = index % task.parts * length;
    const std::int64_t left = task.terms - begin;
    task.part_sums[index] = task.over_terms(VolumePlace(task.out, index / task.parts), begin,
                                            left < length ? left : length);
  }

  Convolve task;
};

// A few long sums would leave most of a GPU idle.
std::int64_t parts_for(std::int64_t elements, std::int64_t terms) {
  constexpr std::int64_t enough_threads = 1 << 17;
  const auto balanced = static_cast<std::int64_t>(std::sqrt(static_cast<double>(terms)));
  if (terms < 256 || elements == 0) return 1;
  return std::clamp<std::int64_t>(enough_threads / elements, 1, balanced);
}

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
  task.terms = task.channels * weight.shape.product(2, weight.rank());
  task.parts = parts_for(out.numel(), task.terms);
  if (task.parts > 1) {
    call.note_path(parts_path);
    const std::int64_t count = out.numel() * task.parts;
    task.part_sums = static_cast<double*>(call.scratch(count * sizeof(double)));
    for_each_index(call, count, SumParts{task});
  }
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
          {parts_path},
          {convolution_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
