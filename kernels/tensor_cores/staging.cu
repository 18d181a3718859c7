#include <opcert/kernels/tensor_cores/staging.h>

#include <opcert/kernels/core/device.h>
#include <opcert/kernels/movement/copy.h>

#include <cstdlib>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

// The shape of a staged copy's memory.
Dims stored_shape(const View& view, Dims shape) {
  for (int dim = 0; dim + 2 < view.rank(); ++dim) {
    if (view.strides[dim] == 0 && view.shape[dim] == shape[dim]) shape[dim] = 1;
  }
  return shape;
}

}  // namespace

bool can_stage(const View& view, const Dims& shape) {
  std::int64_t reach = 0;
  for (int dim = 0; dim < view.rank(); ++dim) {
    reach += (view.shape[dim] - 1) * std::abs(view.strides[dim]);
  }
  // Kernels also form the offsets of a tile's rows past the end.
  constexpr std::int64_t limit = 1 << 30;
  return view.numel() > 0 && reach < limit && stored_shape(view, shape).product() < limit;
}

Dims in_whole_vectors(Dims shape, int dim, DType dtype) {
  const int lanes = vector_bytes / size_of(dtype);
  shape[dim] = ceil_div(shape[dim], lanes) * lanes;
  return shape;
}

bool has_vectors_along(const View& view, int dim) {
  const int lanes = vector_bytes / size_of(view.dtype);
  for (int other = 0; other < view.rank(); ++other) {
    if (other != dim && view.shape[other] > 1 && view.strides[other] % lanes != 0) return false;
  }
  return view.strides[dim] == 1 && view.shape[dim] % lanes == 0 &&
         reinterpret_cast<std::uintptr_t>(view.data) % vector_bytes == 0;
}

View corner(View view, const Dims& shape) {
  view.shape = shape;
  return view;
}

View staged(const Call& call, const View& view, const Dims& shape) {
  const View copy = scratch_tensor(call, view.dtype, stored_shape(view, shape));
  if (shape != view.shape) {
    check(cudaMemsetAsync(copy.data, 0, copy.numel() * size_of(copy.dtype),
                          static_cast<cudaStream_t>(call.stream())));
  }
  Dims filled = view.shape;
  for (int dim = 0; dim < view.rank(); ++dim) filled[dim] = std::min(filled[dim], copy.shape[dim]);
  copy_view(call, corner(copy, filled), corner(view, filled));
  return copy.expanded(shape);
}

View with_vector_rows(const Call& call, const View& view) {
  const int last = view.rank() - 1;
  if (has_vectors_along(view, last)) return view;
  return staged(call, view, in_whole_vectors(view.shape, last, view.dtype));
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
