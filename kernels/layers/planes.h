// Ops that treat all channels of an image alike: the pools and the resamplings. A thread works out
// the neighbourhood of one place of the result, and applies it to a few channels.
//
// Their kernels are compiled for each stored type T of the fast path, with 32-bit indices and f32;
// and for AnyFloat, with 64-bit indices, f64 and one channel to a thread.
#pragma once

#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/layers/images.h>
#include <opcert/kernels/movement/copy.h>

#include <utility>

namespace opcert::kernels::inline OPCERT_RUNTIME {

struct AnyFloat {};

template <class T>
inline constexpr bool is_general = std::is_same_v<T, AnyFloat>;
template <class T>
using IndexFor = std::conditional_t<is_general<T>, std::int64_t, int>;
template <class T>
using ValueFor = std::conditional_t<is_general<T>, double, float>;

// A View of rank 5 in device code.
template <class T>
struct Volumes {
  using Index = IndexFor<T>;
  using Value = ValueFor<T>;

  static Volumes of(const View& view) {
    Volumes volumes{view.data, view.dtype};
    for (int dim = 0; dim < view.rank(); ++dim) {
      volumes.shape[dim] = static_cast<Index>(view.shape[dim]);
      volumes.strides[dim] = static_cast<Index>(view.shape[dim] > 1 ? view.strides[dim] : 0);
    }
    return volumes;
  }

  __device__ Index offset(Index d, Index h, Index w) const {
    return d * strides[2] + h * strides[3] + w * strides[4];
  }
  __device__ Value read(Index offset) const {
    if constexpr (is_general<T>) {
      return load_as<double>(data, offset, dtype);
    } else {
      return convert<float>(reinterpret_cast<const T*>(data)[offset]);
    }
  }
  __device__ void write(Index offset, Value value) const {
    if constexpr (is_general<T>) {
      store_as(data, offset, dtype, value);
    } else {
      reinterpret_cast<T*>(data)[offset] = convert<T>(value);
    }
  }

  char* data;
  DType dtype;
  Fixed<Index, 2 + spatial> shape;
  Fixed<Index, 2 + spatial> strides;
};

// A thread's place, and its `count` channels: `first`, and those each `step` further on.
template <class T>
struct Site {
  using Index = IndexFor<T>;

  // A channel that does not exist stands for the last one.
  __device__ Index plane_in(const Volumes<T>& volumes, int k) const {
    return start_in(volumes) + min(k, count - 1) * (step * volumes.strides[1]);
  }
  __device__ Index offset_in(const Volumes<T>& volumes, int k) const {
    return start_in(volumes) + volumes.offset(at[0], at[1], at[2]) +
           k * (step * volumes.strides[1]);
  }
  __device__ Index start_in(const Volumes<T>& volumes) const {
    return batch * volumes.strides[0] + first * volumes.strides[1];
  }

  Index batch;
  Index first;
  Index step;
  int count;
  Fixed<Index, spatial> at;
};

// Numbers the sites of a result, so that neighbouring threads write neighbouring elements.
template <class T>
struct Sites {
  using Index = IndexFor<T>;
  using Extent = std::conditional_t<is_general<T>, std::int64_t, Divider>;

  static Sites of(const View& out, int most_channels) {
    const auto extent = [](std::int64_t count) {
      if constexpr (is_general<T>) {
        return count;
      } else {
        return Divider::by(count);
      }
    };
    const std::int64_t groups = ceil_div(out.shape[1], most_channels);
    return {{{extent(out.shape[2]), extent(out.shape[3]), extent(out.shape[4])}},
            extent(groups),
            static_cast<Index>(groups < out.shape[1] ? groups : 0),
            static_cast<int>(out.shape[1] / groups),
            static_cast<Index>(out.shape[1] % groups),
            out.numel() / out.shape[1] * groups,
            out.strides[1] == 1};
  }

  __device__ Site<T> at(std::int64_t index) const {
    auto rest = static_cast<std::conditional_t<is_general<T>, std::int64_t, unsigned>>(index);
    Site<T> site{.step = step};
    if (channels_last) site.first = split(rest, groups);
    OPCERT_UNROLL
    for (int dim = spatial - 1; dim >= 0; --dim) site.at[dim] = split(rest, extents[dim]);
    if (!channels_last) site.first = split(rest, groups);
    site.count = least + (site.first < fuller ? 1 : 0);
    site.batch = static_cast<Index>(rest);
    return site;
  }

  Fixed<Extent, spatial> extents;
  Extent groups;
  Index step;
  int least;     // channels in a group
  Index fuller;  // groups that have one more
  std::int64_t count;
  bool channels_last;
};

template <class T, class Body>
__global__ void site_kernel(__grid_constant__ InPlace<Sites<T>> sites,
                            __grid_constant__ InPlace<Body> body) {
  const std::int64_t index = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  if (index < sites.count) body(sites.at(index));
}

// Calls body(site) for each site of `out`, which has elements, with up to Body::channels in each.
// `team` threads, a power of two within a warp, get the same site, and differ in threadIdx.x.
template <class T, class Body>
void for_each_site(const Call& call, const View& out, const Body& body, int team = 1) {
  const Sites<T> sites = Sites<T>::of(out, Body::channels);
  LaunchConfig config = threads_for(sites.count * team);
  config.threads = dim3(team, config.threads.x / team);
  enqueue(call, site_kernel<T, Body>, config, sites, body);
}

// Whether the fast path reads so many neighbouring channels that it should write them so too.
inline bool is_channels_last(const View& x) { return x.strides[1] == 1 && x.shape[1] >= 32; }

// Scratch memory for a copy of `volumes` that has its channels last.
inline View channels_last_scratch(const Call& call, const View& volumes) {
  View view = scratch_tensor(call, volumes.dtype, volumes.shape);
  view.strides[1] = 1;
  for (int dim = 2; dim < view.rank(); ++dim) view.strides[dim] *= view.shape[1];
  return view;
}

// Makes all images one, if in each view their channels follow each other. An image of few channels
// then still gives each thread its share. A view without data is left as it is.
inline void join_batch(std::initializer_list<View*> views) {
  const auto joins = [](const View* view) {
    return view->data == nullptr || view->shape[1] == 1 ||
           view->strides[0] == view->shape[1] * view->strides[1];
  };
  if (!std::ranges::all_of(views, joins)) return;
  for (View* const view : views) {
    if (view->data == nullptr) continue;
    if (view->shape[1] == 1) view->strides[1] = view->strides[0];
    view->shape[1] *= std::exchange(view->shape[0], 1);
  }
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
