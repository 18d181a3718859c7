// max_pool, avg_pool and adaptive_avg_pool: a thread goes through the window of one element.
#include <opcert/kernels/layers/images.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

enum class Pool : std::uint8_t { largest, mean, adaptive };

struct Pooling {
  // The positions of a window inside the input, and how many count towards its divisor.
  struct Run {
    std::int64_t begin;
    std::int64_t end;
    std::int64_t counted;
  };

  __device__ Run run(int dim, std::int64_t place) const {
    const std::int64_t extent = x.shape[2 + dim];
    if (kind == Pool::adaptive) {
      const std::int64_t places = out.shape[2 + dim];
      const std::int64_t begin = place * extent / places;
      const std::int64_t end = ((place + 1) * extent + places - 1) / places;
      return {begin, end, end - begin};
    }
    std::int64_t begin = place * stride[dim] - padding[dim];
    std::int64_t end = begin + dilation[dim] * (taps[dim] - 1) + 1;
    const std::int64_t padded = (end < extent + padding[dim] ? end : extent + padding[dim]) - begin;
    while (begin < 0) begin += dilation[dim];
    if (end > extent) end = extent;
    return {begin, end, counts_padding ? padded : end - begin};
  }

  __device__ void operator()(std::int64_t index) const {
    const VolumePlace place(out, index);
    const Run deep = run(0, place.at[0]);
    const Run high = run(1, place.at[1]);
    const Run wide = run(2, place.at[2]);
    const std::int64_t plane = place.plane_in(x);
    double total = kind == Pool::largest ? -INFINITY : 0;
    std::int64_t position = -1;
    for (std::int64_t d = deep.begin; d < deep.end; d += dilation[0]) {
      for (std::int64_t h = high.begin; h < high.end; h += dilation[1]) {
        for (std::int64_t w = wide.begin; w < wide.end; w += dilation[2]) {
          const double value =
              x.read(plane + d * x.strides[2] + h * x.strides[3] + w * x.strides[4]);
          if (kind != Pool::largest) {
            total += value;
          } else if (position < 0 || value > total || isnan(value)) {
            total = value;
            position = (d * x.shape[3] + h) * x.shape[4] + w;
          }
        }
      }
    }
    if (kind != Pool::largest) {
      total /= divisor != 0 ? divisor : deep.counted * high.counted * wide.counted;
    }
    out.write(place.offset_in(out), total);
    if (positions.present) positions.write(place.offset_in(positions), position);
  }

  Pool kind;
  Strided x;
  Strided out;
  Strided positions;
  Triple taps;
  Triple stride;
  Triple padding;
  Triple dilation;
  std::int64_t divisor;
  bool counts_padding;
};

// Reads the window, and returns the extents of the result.
Triple fit_window(const Call& call, int rank, Pooling& task) {
  const Dims taps = per_dim_attr(call, "kernel_size", rank, 1, {});
  task.taps = as_triple(taps, 1);
  task.stride = as_triple(per_dim_attr(call, "stride", rank, 1, taps), 1);
  task.padding = triple_attr(call, "padding", rank, 0);
  task.counts_padding = call.integer("count_include_pad", 1) != 0;
  require(call.integer("divisor_override", 1) != 0, "the divisor cannot be 0");
  task.divisor = call.integer("divisor_override", 0);
  Triple extents{};
  for (int dim = 0; dim < spatial; ++dim) {
    require(2 * task.padding[dim] <= task.taps[dim], "padding must be at most half of the window");
    const std::int64_t stride = task.stride[dim];
    const std::int64_t before_end = task.x.shape[2 + dim] + task.padding[dim];
    const std::int64_t room = before_end + task.padding[dim] +
                              (call.integer("ceil_mode", 0) != 0 ? stride - 1 : 0) -
                              task.dilation[dim] * (task.taps[dim] - 1) - 1;
    require(room >= 0, "the window is larger than the padded input");
    extents[dim] = room / stride + 1;
    if (call.integer("ceil_mode", 0) != 0 && room / stride * stride >= before_end) --extents[dim];
  }
  return extents;
}

void pool_volumes(const Call& call, Pool kind, int rank) {
  const View x = as_volumes(floating_tensor(call, 0), rank);
  require(x.shape.product(kind == Pool::adaptive ? 2 : 1, x.rank()) > 0,
          "an image has no elements");
  Pooling task{
      .kind = kind, .x = Strided::of(x), .dilation = triple_attr(call, "dilation", rank, 1)};
  const Triple extents = kind == Pool::adaptive
                             ? as_triple(per_dim_attr(call, "output_size", rank, 0, {}), 1)
                             : fit_window(call, rank, task);
  const View out = volumes_result(call, rank, x.dtype, x.shape[1], extents);
  task.out = Strided::of(out);
  if (call.integer("return_indices", 0) != 0) {
    task.positions = Strided::of(volumes_result(call, rank, i64, x.shape[1], extents, 1));
  }
  for_each_index(call, out.numel(), task);
}

template <Pool kind, int rank>
void pool(const Call& call) {
  pool_volumes(call, kind, rank);
}

}  // namespace

Family pooling_family() {
  return {{{"max_pool1d", pool<Pool::largest, 1>},
           {"max_pool2d", pool<Pool::largest, 2>},
           {"max_pool3d", pool<Pool::largest, 3>},
           {"avg_pool1d", pool<Pool::mean, 1>},
           {"avg_pool2d", pool<Pool::mean, 2>},
           {"avg_pool3d", pool<Pool::mean, 3>},
           {"adaptive_avg_pool1d", pool<Pool::adaptive, 1>},
           {"adaptive_avg_pool2d", pool<Pool::adaptive, 2>},
           {"adaptive_avg_pool3d", pool<Pool::adaptive, 3>}},
          {}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
