// max_pool, avg_pool and adaptive_avg_pool: a thread goes through the window of one place.
#include <opcert/kernels/layers/planes.h>
#include <opcert/kernels/rows/summaries.h>

#include <bit>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* general_path = "pooling.general";
constexpr const char* planes_path = "pooling.planes";
constexpr const char* channels_path = "pooling.channels";
constexpr const char* teams_path = "pooling.teams";
constexpr const char* whole_path = "pooling.whole";

enum class Pool : std::uint8_t { largest, mean, adaptive };

struct Window {
  Pool kind;
  Triple taps;
  Triple stride;
  Triple padding;
  Triple dilation;
  std::int64_t divisor;
  bool counts_padding;
};

template <class T, bool largest>
struct Pooling {
  using Index = IndexFor<T>;
  using Value = ValueFor<T>;
  static constexpr int channels = is_general<T> ? 1 : 8;

  // The positions of a window inside the input, and how many count towards its divisor.
  struct Run {
    Index begin;
    Index end;
    Index step;
    Index counted;
  };

  __device__ __forceinline__ Run run(int dim, Index place) const {
    const Index extent = x.shape[2 + dim];
    if (!largest && window.kind == Pool::adaptive) {
      const Index places = out.shape[2 + dim];
      const Index begin = place * extent / places;
      const Index end = ((place + 1) * extent + places - 1) / places;
      return {begin, end, 1, end - begin};
    }
    const auto padding = static_cast<Index>(window.padding[dim]);
    const auto step = static_cast<Index>(largest ? window.dilation[dim] : 1);
    Index begin = place * static_cast<Index>(window.stride[dim]) - padding;
    Index end = begin + step * (static_cast<Index>(window.taps[dim]) - 1) + 1;
    const Index padded = (end < extent + padding ? end : extent + padding) - begin;
    OPCERT_NO_UNROLL
    while (begin < 0) begin = largest ? begin + step : 0;
    if (end > extent) end = extent;
    return {begin, end, step, window.counts_padding ? padded : end - begin};
  }

  __device__ __forceinline__ static void add_across_team(Fixed<Value, channels>& totals) {
    const unsigned team = ~0U >> (32 - blockDim.x) << (threadIdx.y * blockDim.x % 32);
    OPCERT_NO_UNROLL
    for (int distance = static_cast<int>(blockDim.x / 2); distance > 0; distance /= 2) {
      OPCERT_UNROLL
      for (Value& total : totals.items) total += __shfl_xor_sync(team, total, distance);
    }
  }

  __device__ void operator()(const Site<T>& site) const {
    const Run deep = run(0, site.at[0]);
    const Run high = run(1, site.at[1]);
    const Run wide = run(2, site.at[2]);
    const auto member = static_cast<Index>(largest ? 0 : threadIdx.x);
    const auto step = static_cast<Index>(largest ? wide.step : blockDim.x);
    Fixed<Index, channels> planes;
    Fixed<Value, channels> totals;
    Fixed<Index, channels> found;
    OPCERT_UNROLL
    for (int k = 0; k < channels; ++k) {
      planes[k] = site.plane_in(x, k);
      totals[k] = largest ? -INFINITY : 0;
      found[k] = (deep.begin * x.shape[3] + high.begin) * x.shape[4] + wide.begin;
    }
    OPCERT_NO_UNROLL
    for (Index d = deep.begin; d < deep.end; d += deep.step) {
      OPCERT_NO_UNROLL
      for (Index h = high.begin; h < high.end; h += high.step) {
        OPCERT_NO_UNROLL
        for (Index w = wide.begin + member; w < wide.end; w += step) {
          const Index offset = x.offset(d, h, w);
          const Index position = (d * x.shape[3] + h) * x.shape[4] + w;
          OPCERT_UNROLL
          for (int k = 0; k < channels; ++k) {
            const Value value = x.read(planes[k] + offset);
            const bool wins = value > totals[k] || isnan(value);
            totals[k] = largest ? (wins ? value : totals[k]) : totals[k] + value;
            found[k] = wins ? position : found[k];
          }
        }
      }
    }
    if (!largest && blockDim.x > 1) add_across_team(totals);
    if (member > 0) return;
    const auto divisor = static_cast<Value>(window.divisor != 0 ? window.divisor
                                                                : std::int64_t{deep.counted} *
                                                                      high.counted * wide.counted);
    OPCERT_UNROLL
    for (int k = 0; k < channels; ++k) {
      if (k >= site.count) break;
      out.write(site.offset_in(out, k), largest ? totals[k] : totals[k] / divisor);
      if (largest && positions.data != nullptr) {
        reinterpret_cast<std::int64_t*>(positions.data)[site.offset_in(positions, k)] = found[k];
      }
    }
  }

  Window window;
  Volumes<T> x;
  Volumes<T> out;
  Volumes<T> positions;  // of i64
};

// Several threads share the rows of a wide window's mean, which makes their loads adjacent.
int team_for(const Window& window, const View& x, const View& out) {
  const std::int64_t extent = x.shape.back();
  const std::int64_t width = window.kind == Pool::adaptive
                                 ? extent / out.shape.back()
                                 : std::min(window.taps[spatial - 1], extent);
  if (window.kind == Pool::largest || out.strides[1] == 1 || width < 8) return 1;
  return static_cast<int>(std::bit_floor(std::min<std::uint64_t>(width / 2, 32)));
}

// `positions` has no data unless they are asked for.
template <class T>
void enqueue_pooling(const Call& call, const Window& window, View x, View out, View positions) {
  join_batch({&x, &out, &positions});
  const int team = is_general<T> ? 1 : team_for(window, x, out);
  if (team > 1) call.note_path(teams_path);
  const auto run = [&]<bool largest>(std::bool_constant<largest>) {
    for_each_site<T>(call, out,
                     Pooling<T, largest>{window, Volumes<T>::of(x), Volumes<T>::of(out),
                                         Volumes<T>::of(positions)},
                     team);
  };
  window.kind == Pool::largest ? run(std::true_type{}) : run(std::false_type{});
}

// Whether each position that the kernel works out stays below 2^31.
bool has_small_positions(const Window& window, const View& x, const View& out) {
  constexpr std::int64_t limit = 1 << 29;
  for (int dim = 0; dim < spatial; ++dim) {
    const std::int64_t extent = x.shape[2 + dim];
    if (std::max({extent, window.taps[dim], window.stride[dim], window.dilation[dim]}) > limit ||
        window.taps[dim] * window.dilation[dim] > limit ||
        (window.kind == Pool::adaptive && extent * out.shape[2 + dim] > limit)) {
      return false;
    }
  }
  return true;
}

void run_pooling(const Call& call, const Window& window, const View& x, const View& out,
                 const View& positions) {
  if (window.kind == Pool::adaptive && out.shape.product(2, out.rank()) == 1) {
    call.note_path(whole_path);
    return write_means(call, x, ~3U, out);
  }
  const bool has_positions = positions.data != nullptr;
  if (!is_fast_float(x.dtype) || !fits_32_bits(x) || !fits_32_bits(out) ||
      (has_positions && !fits_32_bits(positions)) || !has_small_positions(window, x, out)) {
    call.note_path(general_path);
    return enqueue_pooling<AnyFloat>(call, window, x, out, positions);
  }
  const bool turns = is_channels_last(x);
  call.note_path(turns ? channels_path : planes_path);
  const View values = turns ? channels_last_scratch(call, out) : out;
  const View places = turns && has_positions ? channels_last_scratch(call, positions) : positions;
  visit_fast_float(x.dtype,
                   [&]<class T>(Tag<T>) { enqueue_pooling<T>(call, window, x, values, places); });
  copy_view(call, out, values);
  if (has_positions) copy_view(call, positions, places);
}

// Reads the window, and returns the extents of the result.
Triple fit_window(const Call& call, int rank, const View& x, Window& window) {
  const Dims taps = per_dim_attr(call, "kernel_size", rank, 1, {});
  window.taps = as_triple(taps, 1);
  window.stride = as_triple(per_dim_attr(call, "stride", rank, 1, taps), 1);
  window.padding = triple_attr(call, "padding", rank, 0);
  window.counts_padding = call.integer("count_include_pad", 1) != 0;
  require(call.integer("divisor_override", 1) != 0, "the divisor cannot be 0");
  window.divisor = call.integer("divisor_override", 0);
  Triple extents{};
  for (int dim = 0; dim < spatial; ++dim) {
    require(2 * window.padding[dim] <= window.taps[dim],
            "padding must be at most half of the window");
    const std::int64_t stride = window.stride[dim];
    const std::int64_t before_end = x.shape[2 + dim] + window.padding[dim];
    const std::int64_t room = before_end + window.padding[dim] +
                              (call.integer("ceil_mode", 0) != 0 ? stride - 1 : 0) -
                              window.dilation[dim] * (window.taps[dim] - 1) - 1;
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
  Window window{.kind = kind, .dilation = triple_attr(call, "dilation", rank, 1)};
  const Triple extents = kind == Pool::adaptive
                             ? as_triple(per_dim_attr(call, "output_size", rank, 0, {}), 1)
                             : fit_window(call, rank, x, window);
  const View out = volumes_result(call, rank, x.dtype, x.shape[1], extents);
  const View positions = call.integer("return_indices", 0) != 0
                             ? volumes_result(call, rank, i64, x.shape[1], extents, 1)
                             : View{};
  if (out.numel() > 0) run_pooling(call, window, x, out, positions);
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
          {general_path, planes_path, channels_path, teams_path, whole_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
