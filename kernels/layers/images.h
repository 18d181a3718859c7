// The inputs and results of convolutions and pools, at every rank, as [batch, channel, d, h, w].
#pragma once

#include <opcert/kernels/layers/plain.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr int spatial = 3;
using Triple = Fixed<std::int64_t, spatial>;

// With a dim of one batch, if it has none, and spatial dims of extent 1 before its own `rank`.
inline View as_volumes(View view, int rank) {
  require(view.rank() == rank + 1 || view.rank() == rank + 2, "a tensor has another rank");
  if (view.rank() == rank + 1) view = view.unsqueezed(0);
  while (view.rank() < 2 + spatial) view = view.unsqueezed(2);
  return view;
}

inline Triple as_triple(const Dims& values, std::int64_t filler) {
  Triple triple{{filler, filler, filler}};
  std::ranges::copy(values, &triple[spatial - values.size()]);
  return triple;
}

inline Triple triple_attr(const Call& call, const char* name, int rank, std::int64_t least) {
  return as_triple(per_dim_attr(call, name, rank, least, Dims::filled(rank, least)), least);
}

// A result that has a batch if the input has one, as volumes.
inline View volumes_result(const Call& call, int rank, DType dtype, std::int64_t channels,
                           const Triple& extents, int index = 0) {
  const View input = call.tensor(0);
  Dims shape = input.rank() == rank + 2 ? Dims{input.shape[0], channels} : Dims{channels};
  for (int dim = spatial - rank; dim < spatial; ++dim) shape.push_back(extents[dim]);
  return as_volumes(call.result(dtype, shape, OutDType::same, index), rank);
}

struct VolumePlace {
  __device__ VolumePlace(const Strided& volumes, std::int64_t index) {
    for (int dim = spatial - 1; dim >= 0; --dim) {
      at[dim] = index % volumes.shape[2 + dim];
      index /= volumes.shape[2 + dim];
    }
    channel = index % volumes.shape[1];
    batch = index / volumes.shape[1];
  }

  __device__ std::int64_t plane_in(const Strided& volumes) const {
    return batch * volumes.strides[0] + channel * volumes.strides[1];
  }
  __device__ std::int64_t offset_in(const Strided& volumes) const {
    return plane_in(volumes) + at[0] * volumes.strides[2] + at[1] * volumes.strides[3] +
           at[2] * volumes.strides[4];
  }

  std::int64_t batch;
  std::int64_t channel;
  Triple at;
};

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
