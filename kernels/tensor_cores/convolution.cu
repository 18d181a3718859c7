// A convolution in 16 bits as a matrix product: the filters times the patches of the input, which
// are gathered straight into shared memory. The sum runs over the taps, and within a tap over the
// channels, which must therefore lie last.
#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/tensor_cores/paths.h>
#include <opcert/kernels/tensor_cores/staging.h>
#include <opcert/kernels/tensor_cores/tile.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

using namespace mma;

// A block has so many filters and places of the result, and each of its warps a quarter of them.
constexpr int side = 128;
constexpr int threads = 4 * warp_lanes;
constexpr int stages = 3;
using Terms = Tile<64>;
constexpr int tile_bytes = stages * 2 * side * Terms::row_bytes;
constexpr int shared_bytes = tile_bytes + side * sizeof(int4);
// With fewer in a group, nearly all of a tile would be idle.
constexpr int least_filters = 4;

// One spatial dim. Tap t of place p meets the input at (p * stride + t * dilation - padding) /
// spread, if that is a whole number.
struct Axis {
  Divider places;
  Divider taps;
  Divider spread;
  int stride;
  int dilation;
  int padding;
  unsigned extent;  // of the input
  int x_stride;
  int weight_stride;
  int out_stride;
};

struct Arguments {
  const void* x;
  const void* weight;
  const void* bias;
  void* out;
  Fixed<Axis, 3> axes;
  bool spreads;
  Divider tap_vectors;
  int vectors;  // of a whole sum
  int places;   // of all images
  int filters;  // in a group
  Divider filter_blocks;
  Divider groups;
  int x_batch_stride;
  int x_group_stride;
  int weight_group_stride;
  int weight_filter_stride;
  int bias_stride;
  int out_batch_stride;
  int out_channel_stride;
};

// A thread's share of filling the tiles: one vector of terms, in every 16th row.
template <class T>
struct Gatherer {
  static constexpr int at_once = threads / Terms::row_vectors;

  __device__ __forceinline__ void fetch(Terms filters, int step) const {
    const int row = static_cast<int>(threadIdx.x) / Terms::row_vectors;
    const int vector = static_cast<int>(threadIdx.x) % Terms::row_vectors;
    unsigned index = step * Terms::row_vectors + vector;
    const bool counts = index < args.vectors;
    const int channel = split(index, args.tap_vectors) * vector_lanes;
    Fixed<int, 3> shifts;
    int tap_offset = channel;
    OPCERT_UNROLL
    for (int dim = 2; dim >= 0; --dim) {
      const int tap = split(index, args.axes[dim].taps);
      shifts[dim] = tap * args.axes[dim].dilation;
      tap_offset += tap * args.axes[dim].weight_stride;
    }
    const unsigned target = filters.start + Terms::offset(row, vector);
    const T* filter = weight + tap_offset + std::int64_t{row} * args.weight_filter_stride;
    OPCERT_UNROLL
    for (int i = 0; i < side; i += at_once) {
      start_copy(target + i * Terms::row_bytes, filter, counts && row + i < filters_left);
      filter += std::int64_t{at_once} * args.weight_filter_stride;
    }
    const unsigned patches = target + side * Terms::row_bytes;
    args.spreads ? fetch_patches<true>(patches, row, shifts, channel, counts)
                 : fetch_patches<false>(patches, row, shifts, channel, counts);
  }

  template <bool spreads>
  __device__ __forceinline__ void fetch_patches(unsigned target, int row,
                                                const Fixed<int, 3>& shifts, int channel,
                                                bool counts) const {
    OPCERT_UNROLL
    for (int i = 0; i < side; i += at_once) {
      const int4 origin = origins[row + i];
      const Fixed<int, 3> starts{{origin.x, origin.y, origin.z}};
      unsigned offset = origin.w + channel;
      bool inside = counts;
      OPCERT_UNROLL
      for (int dim = 0; dim < 3; ++dim) {
        unsigned at = starts[dim] + shifts[dim];
        if (spreads) inside &= static_cast<int>(at) >= 0 && split(at, args.axes[dim].spread) == 0;
        inside &= at < args.axes[dim].extent;
        offset += at * args.axes[dim].x_stride;
      }
      start_copy(target + i * Terms::row_bytes, x + static_cast<int>(offset), inside);
    }
  }

  const Arguments& args;
  const int4* origins;  // of each place: where its first tap lies in each dim, and its image
  const T* x;           // the group's first channel
  const T* weight;      // the block's first filter
  int filters_left;
};

template <class T>
__global__ void __launch_bounds__(threads, 2) convolve(__grid_constant__ InPlace<Arguments> args) {
#if OPCERT_HAS_MMA
  unsigned block = blockIdx.x;
  const int first_filter = split(block, args.filter_blocks) * side;
  const int group = split(block, args.groups);
  const int thread = static_cast<int>(threadIdx.x);

  // Each thread works out one place. Those past the end repeat the last.
  const int place = static_cast<int>(block) * side + thread;
  unsigned image = min(place, args.places - 1);
  Fixed<int, 3> starts;
  int out_offset = 0;
  OPCERT_UNROLL
  for (int dim = 2; dim >= 0; --dim) {
    const int at = split(image, args.axes[dim].places);
    starts[dim] = at * args.axes[dim].stride - args.axes[dim].padding;
    out_offset += at * args.axes[dim].out_stride;
  }
  out_offset += static_cast<int>(image) * args.out_batch_stride;
  char* const memory = dynamic_shared<char>();
  auto* const origins = reinterpret_cast<int4*>(memory + tile_bytes);
  origins[thread] = {starts[0], starts[1], starts[2],
                     static_cast<int>(image) * args.x_batch_stride};
  __syncthreads();

  const Gatherer<T> gatherer{args, origins,
                             static_cast<const T*>(args.x) + group * args.x_group_stride,
                             static_cast<const T*>(args.weight) + group * args.weight_group_stride +
                                 first_filter * args.weight_filter_stride,
                             args.filters - first_filter};
  const int steps = (args.vectors + Terms::row_vectors - 1) / Terms::row_vectors;
  const auto stage_of = [&](int step) {
    return Terms{shared_address(memory)}.below((step + stages) % stages * 2 * side);
  };
  const int top = warp() / 2 * (side / 2);
  const int start = warp() % 2 * (side / 2);
  SumBlock<side / 32, side / 16> sums{};
  for (int step = 1 - stages; step < steps; ++step) {
    if (step >= 0) wait_for_copies<stages - 2>();
    if (const int ahead = step + stages - 1; ahead < steps) gatherer.fetch(stage_of(ahead), ahead);
    group_copies();
    if (step < 0 || top >= gatherer.filters_left) continue;
    multiply_rows<T>(sums, stage_of(step).below(top), stage_of(step).below(side + start));
  }

  const int first_channel = group * args.filters + first_filter;
  OPCERT_UNROLL
  for (int half = 0; half < side / 16; ++half) {
    const int filter = top + 8 * half + lane() / 4;
    if (args.bias == nullptr || filter >= gatherer.filters_left) continue;
    const auto bias = static_cast<float>(
        static_cast<const T*>(args.bias)[(first_channel + filter) * args.bias_stride]);
    OPCERT_UNROLL
    for (int i = 0; i < side / 8; ++i) sums[half / 2][i / 2][half % 2 * 2 + i % 2] += bias;
  }
  // Through shared memory, so that neighbouring threads write neighbouring places.
  wait_for_copies<0>();
  store_sums<T, side>(sums, memory, top, start);
  __syncthreads();
  if (place >= args.places) return;
  T* const out = static_cast<T*>(args.out) + out_offset + first_channel * args.out_channel_stride;
#pragma unroll 8
  for (int filter = 0; filter < min(side, gatherer.filters_left); ++filter) {
    const char* const vector = memory + Tile<side>::offset(filter, thread / vector_lanes);
    out[filter * args.out_channel_stride] =
        reinterpret_cast<const T*>(vector)[thread % vector_lanes];
  }
#endif
}

// Splits `dim` into the groups and what each has.
View with_groups(View view, int dim, std::int64_t groups) {
  view.shape[dim] /= groups;
  view.strides.insert(dim, view.strides[dim] * view.shape[dim]);
  view.shape.insert(dim, groups);
  return view;
}

View with_dim_last(View view, int dim) {
  std::rotate(view.shape.begin() + dim, view.shape.begin() + dim + 1, view.shape.end());
  std::rotate(view.strides.begin() + dim, view.strides.begin() + dim + 1, view.strides.end());
  return view;
}

// `x` is (batch, group, d, h, w, channel), and `weight` (group, filter, d, h, w, channel).
Arguments arguments_of(const Convolution& convolution, const View& x, const View& weight) {
  const View& out = convolution.out;
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  Arguments args{.x = x.data,
                 .weight = weight.data,
                 .bias = convolution.bias ? convolution.bias->data : nullptr,
                 .out = out.data,
                 .tap_vectors = Divider::by(x.shape.back() / vector_lanes),
                 .vectors = narrow(weight.shape.product(2, 6) / vector_lanes),
                 .places = narrow(out.numel() / out.shape[1]),
                 .filters = narrow(weight.shape[1]),
                 .filter_blocks = Divider::by(ceil_div(weight.shape[1], side)),
                 .groups = Divider::by(convolution.groups),
                 .x_batch_stride = narrow(x.strides[0]),
                 .x_group_stride = narrow(x.strides[1]),
                 .weight_group_stride = narrow(weight.strides[0]),
                 .weight_filter_stride = narrow(weight.strides[1]),
                 .bias_stride = convolution.bias ? narrow(convolution.bias->strides[0]) : 0,
                 .out_batch_stride = narrow(out.strides[0]),
                 .out_channel_stride = narrow(out.strides[1])};
  const int sign = convolution.transposed ? -1 : 1;
  for (int dim = 0; dim < 3; ++dim) {
    const std::int64_t spread = convolution.transposed ? convolution.stride[dim] : 1;
    args.spreads = args.spreads || spread > 1;
    args.axes[dim] = {.places = Divider::by(out.shape[2 + dim]),
                      .taps = Divider::by(weight.shape[2 + dim]),
                      .spread = Divider::by(spread),
                      .stride = narrow(convolution.stride[dim] / spread),
                      .dilation = narrow(sign * convolution.dilation[dim]),
                      .padding = narrow(sign * convolution.padding[dim]),
                      .extent = static_cast<unsigned>(x.shape[2 + dim]),
                      .x_stride = narrow(x.strides[2 + dim]),
                      .weight_stride = narrow(weight.strides[2 + dim]),
                      .out_stride = narrow(out.strides[2 + dim])};
  }
  return args;
}

// Whether 32 bits hold every count and coordinate.
bool is_narrow(const Convolution& convolution, const View& x, const View& weight) {
  constexpr std::int64_t limit = 1 << 29;
  const View& out = convolution.out;
  for (int dim = 0; dim < 3; ++dim) {
    if (convolution.stride[dim] >= limit / out.shape[2 + dim] ||
        convolution.dilation[dim] >= limit / weight.shape[2 + dim] ||
        convolution.padding[dim] >= limit) {
      return false;
    }
  }
  const Dims weight_shape = in_whole_vectors(weight.shape, 5, x.dtype);
  return can_stage(x, in_whole_vectors(x.shape, 5, x.dtype)) && can_stage(weight, weight_shape) &&
         weight_shape.product() < limit && can_stage(out, out.shape) &&
         (!convolution.bias || can_stage(*convolution.bias, convolution.bias->shape));
}

}  // namespace

bool convolve_on_tensor_cores(const Call& call, const Convolution& convolution) {
  const View& out = convolution.out;
  const std::int64_t filters = out.shape[1] / convolution.groups;
  if (size_of(out.dtype) != 2 || filters < least_filters ||
      out.numel() / out.shape[1] * convolution.weight.numel() < least_terms)
    return false;
  const View x = with_dim_last(with_groups(convolution.x, 1, convolution.groups), 2);
  const View weight = with_dim_last(with_groups(convolution.weight, 0, convolution.groups),
                                    convolution.transposed ? 1 : 2);
  const auto kernel = out.dtype == f16 ? convolve<__half> : convolve<__nv_bfloat16>;
  if (!is_narrow(convolution, x, weight) || !can_run(kernel, shared_bytes)) return false;

  call.note_path(convolution_path);
  const View vector_x = with_vector_rows(call, x);
  const Arguments args = arguments_of(convolution, vector_x, with_vector_rows(call, weight));
  const std::int64_t blocks =
      ceil_div(args.places, side) * convolution.groups * ceil_div(filters, side);
  enqueue(call, kernel, grid_of(blocks, threads, shared_bytes), args);
  return true;
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
