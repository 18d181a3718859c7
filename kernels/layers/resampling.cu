// interpolate and grid_sample: a thread blends the neighbours of one coordinate.
#include <opcert/kernels/layers/planes.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* general_path = "resampling.general";
constexpr const char* planes_path = "resampling.planes";
constexpr const char* channels_path = "resampling.channels";
constexpr const char* many_path = "resampling.many_planes";

enum class Border : std::uint8_t { zeros, repeats, reflects };

struct Method {
  int rank;
  int width;  // 1 for the nearest element, 2 for linear and 4 for cubic
  Border border;
  bool aligned;
  bool floors;    // the nearest element is found from the start of a place, and not its centre
  double factor;  // 0 where the sizes are given
};

struct Resample {
  Method method;
  View x;
  View grid;  // without data for interpolate
};

template <class T, int n>
struct Blend : Method {
  using Index = IndexFor<T>;
  using Value = ValueFor<T>;
  static constexpr int channels = n;

  // Along one dim: `count` elements from `first` on, of which the coordinate lies `part` past the
  // one before the middle.
  struct Neighbours {
    Index first;
    int count;
    Value part;
  };

  static void run(const Call& call, const Resample& task, const View& x, const View& out) {
    Blend blend{task.method, Volumes<T>::of(x), Volumes<T>::of(task.grid), Volumes<T>::of(out)};
    for (int dim = 0; dim < spatial; ++dim) {
      const auto extent = static_cast<double>(x.shape[2 + dim]);
      const auto places = static_cast<double>(out.shape[2 + dim]);
      blend.scales[dim] =
          static_cast<Value>(blend.aligned      ? (extent - 1) / std::max(places - 1, 1.0)
                             : blend.factor > 0 ? 1 / blend.factor
                                                : extent / places);
    }
    for_each_site<T>(call, out, blend);
  }

  __device__ __forceinline__ Value coordinate(const Site<T>& site, int dim) const {
    const Value half = 0.5;
    if (grid.data != nullptr) {
      const auto extent = static_cast<Value>(x.shape[2 + dim]);
      const Value given = grid.read(site.batch * grid.strides[0] + site.at[0] * grid.strides[1] +
                                    grid.offset(site.at[1], site.at[2], spatial - 1 - dim));
      return aligned ? (given + 1) * half * (extent - 1) : (given + 1) * half * extent - half;
    }
    const auto at = static_cast<Value>(site.at[dim]);
    if (aligned || floors) return at * scales[dim];
    return (at + half) * scales[dim] - (width > 1 ? half : 0);
  }

  __device__ __forceinline__ Neighbours neighbours(const Site<T>& site, int dim) const {
    if (dim < spatial - rank) return {0, 1, 0};
    constexpr auto far = static_cast<Value>(is_general<T> ? 0x1p52 : 0x1p30);
    const Value at = fmin(fmax(coordinate(site, dim), -far), far);
    const Value below = width == 1 && grid.data != nullptr ? rint(at) : floor(at);
    return {static_cast<Index>(below) - (width == 4 ? 1 : 0), width, at - below};
  }

  __device__ static Value weight(const Neighbours& around, int i) {
    if (around.count == 1) return 1;
    if (around.count == 2) return i == 0 ? 1 - around.part : around.part;
    const Value t = fabs(around.part + static_cast<Value>(1 - i));
    return i == 0 || i == 3 ? Value(-0.75) * (t - 1) * (t - 2) * (t - 2)
                            : (Value(1.25) * t - Value(2.25)) * t * t + 1;
  }

  // Negative for a zero outside the image.
  __device__ __forceinline__ Index inside(int dim, Index at) const {
    const Index last = x.shape[2 + dim] - 1;
    if (at >= 0 && at <= last) return at;
    if (border == Border::zeros) return -1;
    if (border == Border::repeats || last == 0) return at < 0 ? 0 : last;
    const Index span = aligned ? last : last + 1;
    const Index away = at >= 0 ? at : aligned ? -at : -at - 1;
    return away / span % 2 == 0 ? away % span : last - away % span;
  }

  // Calls visit(position, weight) for each neighbour in the image.
  template <class Visit>
  __device__ __forceinline__ void each(int dim, const Neighbours& around, Visit visit) const {
    OPCERT_NO_UNROLL
    for (int i = 0; i < around.count; ++i) {
      const Index at = inside(dim, around.first + i);
      if (at >= 0) visit(at, weight(around, i));
    }
  }

  __device__ void operator()(const Site<T>& site) const {
    const Neighbours deep = neighbours(site, 0);
    const Neighbours high = neighbours(site, 1);
    const Neighbours wide = neighbours(site, 2);
    Fixed<Index, n> planes;
    Fixed<Value, n> sums{};
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k) planes[k] = site.plane_in(x, k);
    each(0, deep, [&](Index d, Value first) {
      each(1, high, [&](Index h, Value second) {
        each(2, wide, [&](Index w, Value third) {
          const Index offset = x.offset(d, h, w);
          OPCERT_UNROLL
          for (int k = 0; k < n; ++k)
            sums[k] += first * second * third * x.read(planes[k] + offset);
        });
      });
    });
    OPCERT_UNROLL
    for (int k = 0; k < n; ++k) {
      if (k < site.count) out.write(site.offset_in(out, k), sums[k]);
    }
  }

  Volumes<T> x;
  Volumes<T> grid;
  Volumes<T> out;
  Fixed<Value, spatial> scales;  // from the result's positions to the input's
};

Resample resample_of(const Call& call, std::string_view mode) {
  const View x = floating_tensor(call, 0);
  require(x.rank() >= 3 && x.rank() <= 2 + spatial,
          "the input must have one to three spatial dims");
  require(x.shape.product(2, x.rank()) > 0, "an image has no elements");
  return {{.rank = x.rank() - 2,
           .width = mode.starts_with("nearest") ? 1
                    : mode == "bicubic"         ? 4
                                                : 2,
           .border = Border::repeats,
           .aligned = call.integer("align_corners", 0) != 0,
           .floors = mode == "nearest"},
          as_volumes(x, x.rank() - 2)};
}

// Whether 32 bits hold the offsets, and f32 each position and its centre.
bool is_small(const View& volumes) {
  return fits_32_bits(volumes) &&
         *std::max_element(volumes.shape.begin() + 2, volumes.shape.end()) <= 1 << 22;
}

void launch_resample(const Call& call, const Resample& task, const Triple& extents) {
  const View out = volumes_result(call, task.method.rank, task.x.dtype, task.x.shape[1], extents);
  if (out.numel() == 0) return;
  if (!is_fast_float(out.dtype) || !is_small(task.x) || !is_small(out) ||
      (task.grid.data != nullptr && !fits_32_bits(task.grid))) {
    call.note_path(general_path);
    return Blend<AnyFloat, 1>::run(call, task, task.x, out);
  }
  // With channels last, the smaller of the input and the result is copied to the other's layout.
  const bool turns = is_channels_last(task.x);
  const bool grows = task.x.numel() < out.numel();
  call.note_path(turns ? channels_path : planes_path);
  const View target = turns && !grows ? channels_last_scratch(call, out) : out;
  View from = turns && grows ? as_dense(call, task.x) : task.x;
  View to = target;
  if (task.grid.data == nullptr) join_batch({&from, &to});
  const bool many = to.shape[1] > 4;
  if (many) call.note_path(many_path);
  visit_fast_float(out.dtype, [&]<class T>(Tag<T>) {
    many ? Blend<T, 8>::run(call, task, from, to) : Blend<T, 4>::run(call, task, from, to);
  });
  copy_view(call, out, target);
}

void interpolate(const Call& call) {
  const std::string_view mode = text_attr(call, "mode", "nearest");
  Resample task = resample_of(call, mode);
  const std::string_view linear = task.method.rank == 1   ? "linear"
                                  : task.method.rank == 2 ? "bilinear"
                                                          : "trilinear";
  const bool nearest = mode == "nearest" || mode == "nearest-exact";
  require(nearest || mode == linear || (mode == "bicubic" && task.method.rank == 2),
          "the mode is not for an input of this rank");
  require(!nearest || !call.given("align_corners"), "the nearest modes have no align_corners");
  require(call.given("size") != call.given("scale_factor"),
          "it takes one of size and scale_factor");
  require(task.x.shape[1] > 0, "an image has no elements");
  task.method.factor = real_attr(call, "scale_factor", 0);
  Triple extents = triple_attr(call, "size", task.method.rank, 1);
  for (int dim = spatial - task.method.rank; dim < spatial && !call.given("size"); ++dim) {
    const double extent =
        std::floor(task.method.factor * static_cast<double>(task.x.shape[2 + dim]));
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
  require(task.method.rank > 1 && grid.rank() == task.method.rank + 2 &&
              grid.shape.back() == task.method.rank && grid.shape[0] == task.x.shape[0],
          "the grid does not fit the input");
  require(grid.dtype == task.x.dtype, "the inputs differ in dtype");
  if (task.method.rank == 2) grid = grid.unsqueezed(1);
  task.grid = grid;
  task.method.border = padding == "zeros"    ? Border::zeros
                       : padding == "border" ? Border::repeats
                                             : Border::reflects;
  launch_resample(call, task, {{grid.shape[1], grid.shape[2], grid.shape[3]}});
}

}  // namespace

Family resampling_family() {
  return {{{"interpolate", interpolate}, {"grid_sample", grid_sample}},
          {general_path, planes_path, channels_path, many_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
