// interpolate and grid_sample: a thread blends the neighbours of one coordinate.
#include <opcert/kernels/layers/images.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

enum class Border : std::uint8_t { zeros, repeats, reflects };

struct Resample {
  // Along one dim: `count` elements from `first` on, of which the coordinate lies `part` past the
  // one before the middle.
  struct Neighbours {
    std::int64_t first;
    int count;
    double part;
  };

  __device__ double coordinate(const VolumePlace& place, int dim) const {
    const auto extent = static_cast<double>(x.shape[2 + dim]);
    const auto at = static_cast<double>(place.at[dim]);
    if (grid.present) {
      const double given = grid.read(place.batch * grid.strides[0] + place.at[0] * grid.strides[1] +
                                     place.at[1] * grid.strides[2] + place.at[2] * grid.strides[3] +
                                     (spatial - 1 - dim) * grid.strides[4]);
      return aligned ? (given + 1) * (extent - 1) / 2 : (given + 1) * extent / 2 - 0.5;
    }
    const auto places = static_cast<double>(out.shape[2 + dim]);
    if (aligned) return places > 1 ? at * (extent - 1) / (places - 1) : 0;
    const double centre = floors ? at : at + 0.5;
    return (factor > 0 ? centre / factor : centre * extent / places) - (width > 1 ? 0.5 : 0);
  }

  __device__ Neighbours neighbours(const VolumePlace& place, int dim) const {
    if (dim < spatial - rank) return {0, 1, 0};
    const double at = fmin(fmax(coordinate(place, dim), -0x1p52), 0x1p52);
    const double below = width == 1 && grid.present ? rint(at) : floor(at);
    return {static_cast<std::int64_t>(below) - (width == 4 ? 1 : 0), width, at - below};
  }

  __device__ static double weight(const Neighbours& around, int i) {
    if (around.count == 1) return 1;
    if (around.count == 2) return i == 0 ? 1 - around.part : around.part;
    const double t = fabs(around.part + 1 - i);
    return i == 0 || i == 3 ? ((-0.75 * t + 3.75) * t - 6) * t + 3 : (1.25 * t - 2.25) * t * t + 1;
  }

  // Negative for a zero outside the image.
  __device__ std::int64_t inside(int dim, std::int64_t at) const {
    const std::int64_t last = x.shape[2 + dim] - 1;
    if (at >= 0 && at <= last) return at;
    if (border == Border::zeros) return -1;
    if (border == Border::repeats || last == 0) return at < 0 ? 0 : last;
    const std::int64_t span = aligned ? last : last + 1;
    const std::int64_t away = at >= 0 ? at : aligned ? -at : -at - 1;
    return away / span % 2 == 0 ? away % span : last - away % span;
  }

  __device__ void operator()(std::int64_t index) const {
    const VolumePlace place(out, index);
    const Neighbours deep = neighbours(place, 0);
    const Neighbours high = neighbours(place, 1);
    const Neighbours wide = neighbours(place, 2);
    double sum = 0;
    for (int i = 0; i < deep.count; ++i) {
      for (int j = 0; j < high.count; ++j) {
        for (int k = 0; k < wide.count; ++k) {
          const std::int64_t d = inside(0, deep.first + i);
          const std::int64_t h = inside(1, high.first + j);
          const std::int64_t w = inside(2, wide.first + k);
          if (d < 0 || h < 0 || w < 0) continue;
          sum += weight(deep, i) * weight(high, j) * weight(wide, k) *
                 x.read(place.plane_in(x) + d * x.strides[2] + h * x.strides[3] + w * x.strides[4]);
        }
      }
    }
    out.write(place.offset_in(out), sum);
  }

  Strided x;
  Strided grid;
  Strided out;
  int rank;
  int width;  // 1 for the nearest element, 2 for linear and 4 for cubic
  Border border;
  bool aligned;
  bool floors;    // the nearest element is found from the start of a place, and not its centre
  double factor;  // 0 where the sizes are given
};

Resample resample_of(const Call& call, std::string_view mode) {
  const View x = floating_tensor(call, 0);
  require(x.rank() >= 3 && x.rank() <= 2 + spatial,
          "the input must have one to three spatial dims");
  require(x.shape.product(2, x.rank()) > 0, "an image has no elements");
  return {.x = Strided::of(as_volumes(x, x.rank() - 2)),
          .rank = x.rank() - 2,
          .width = mode.starts_with("nearest") ? 1
                   : mode == "bicubic"         ? 4
                                               : 2,
          .border = Border::repeats,
          .aligned = call.integer("align_corners", 0) != 0,
          .floors = mode == "nearest"};
}

void launch_resample(const Call& call, Resample task, const Triple& extents) {
  const View out = volumes_result(call, task.rank, task.x.dtype, task.x.shape[1], extents);
  task.out = Strided::of(out);
  for_each_index(call, out.numel(), task);
}

void interpolate(const Call& call) {
  const std::string_view mode = text_attr(call, "mode", "nearest");
  Resample task = resample_of(call, mode);
  const std::string_view linear = task.rank == 1   ? "linear"
                                  : task.rank == 2 ? "bilinear"
                                                   : "trilinear";
  const bool nearest = mode == "nearest" || mode == "nearest-exact";
  require(nearest || mode == linear || (mode == "bicubic" && task.rank == 2),
          "the mode is not for an input of this rank");
  require(!nearest || !call.given("align_corners"), "the nearest modes have no align_corners");
  require(call.given("size") != call.given("scale_factor"),
          "it takes one of size and scale_factor");
  require(task.x.shape[1] > 0, "an image has no elements");
  task.factor = real_attr(call, "scale_factor", 0);
  Triple extents = triple_attr(call, "size", task.rank, 1);
  for (int dim = spatial - task.rank; dim < spatial && !call.given("size"); ++dim) {
    const double extent = std::floor(task.factor * static_cast<double>(task.x.shape[2 + dim]));
    require(extent >= 1 && extent < 0x1p40, "the result has no elements");
    extents[dim] = static_cast<std::int64_t>(extent);
  }
  launch_resample(call, task, extents);
}

void grid_sample(const Call& call) {
  const std::string_view mode = text_attr(call, "mode", "bilinear");
  const std::string_view padding = text_attr(call, "padding_mode", "zeros");
  require(mode == "bilinear" || mode == "nearest" || mode == "bicubic", "the mode is unknown");
  require(padding == "zeros" || padding == "border" || padding == "reflection",
          "padding_mode is unknown");
  Resample task = resample_of(call, mode);
  View grid = call.tensor(1);
  require(task.rank > 1 && grid.rank() == task.rank + 2 && grid.shape.back() == task.rank &&
              grid.shape[0] == task.x.shape[0],
          "the grid does not fit the input");
  require(grid.dtype == task.x.dtype, "the inputs differ in dtype");
  if (task.rank == 2) grid = grid.unsqueezed(1);
  task.grid = Strided::of(grid);
  task.border = padding == "zeros"    ? Border::zeros
                : padding == "border" ? Border::repeats
                                      : Border::reflects;
  launch_resample(call, task, {{grid.shape[1], grid.shape[2], grid.shape[3]}});
}

}  // namespace

Family resampling_family() {
  return {{{"interpolate", interpolate}, {"grid_sample", grid_sample}}, {}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
