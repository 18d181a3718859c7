// Views of the C interface's tensors: slicing, broadcasting and overlap.
#include <opcert/kernels/core/status.h>
#include <opcert/kernels/core/view.h>
#include <opcert/specs/layout.h>

#include <algorithm>
#include <span>

namespace opcert::kernels {
namespace {

// Addresses, as numbers: the views may lie in different allocations.
struct Span {
  std::intptr_t begin;
  std::intptr_t end;
};

std::intptr_t address_of(const View& view) { return reinterpret_cast<std::intptr_t>(view.data); }

Span span_of(const View& view) {
  Span span{address_of(view), address_of(view) + size_of(view.dtype)};
  for (int dim = 0; dim < view.rank(); ++dim) {
    const std::int64_t reach = (view.shape[dim] - 1) * view.strides[dim] * size_of(view.dtype);
    (reach < 0 ? span.begin : span.end) += reach;
  }
  return span;
}

}  // namespace

View View::of(const opcert_tensor& tensor) {
  const DLTensor& dl = tensor.dl;
  const auto dtype = dtype_from_dlpack(dl.dtype.code, dl.dtype.bits, dl.dtype.lanes);
  if (!dtype) throw Unsupported("a tensor has an unknown dtype");
  if (dl.ndim < 0 || dl.ndim > max_rank) throw Unsupported("a tensor's rank is not from 0 to 8");
  const auto rank = static_cast<std::size_t>(dl.ndim);
  return {static_cast<char*>(opcert_data(&tensor)), *dtype, Dims(std::span(dl.shape, rank)),
          Dims(std::span(dl.strides, rank))};
}

View View::unsqueezed(int dim) const {
  if (rank() == max_rank) throw Unsupported("the result's rank is above 8");
  View view = *this;
  view.shape.insert(dim, 1);
  view.strides.insert(dim, 0);
  return view;
}

View View::transposed() const {
  View view = *this;
  std::swap(view.shape[rank() - 2], view.shape.back());
  std::swap(view.strides[rank() - 2], view.strides.back());
  return view;
}

View View::sliced(int dim, std::int64_t begin, std::int64_t length) const {
  View view = *this;
  view.shape[dim] = length;
  if (view.numel() > 0) view.data += begin * strides[dim] * size_of(dtype);
  return view;
}

View View::expanded(const Dims& target) const {
  View view{data, dtype, target, Dims::filled(target.size(), 0)};
  const int added = target.size() - rank();
  for (int dim = 0; dim < rank(); ++dim) {
    if (added < 0 || (shape[dim] != 1 && shape[dim] != target[dim + added])) {
      throw Refused("shape " + shape_text(shape) + " does not broadcast to " + shape_text(target));
    }
    if (shape[dim] != 1) view.strides[dim + added] = strides[dim];
  }
  return view;
}

std::string shape_text(const Dims& shape) { return '[' + to_string(shape) + ']'; }

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (int dim = 0; dim < shorter.size(); ++dim) {
    std::int64_t& extent = result[dim + result.size() - shorter.size()];
    if (extent == 1) extent = shorter[dim];
    if (shorter[dim] != 1 && shorter[dim] != extent) {
      throw Refused("shapes " + shape_text(a) + " and " + shape_text(b) + " do not broadcast");
    }
  }
  return result;
}

int wrap_dim(std::int64_t dim, int rank) {
  if (dim < -rank || dim >= rank) {
    throw Refused("dim " + std::to_string(dim) + " is out of range for rank " +
                  std::to_string(rank));
  }
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

bool share_memory(const View& a, const View& b) {
  if (a.numel() == 0 || b.numel() == 0) return false;
  const Span first = span_of(a);
  const Span second = span_of(b);
  if (first.end <= second.begin || second.end <= first.begin) return false;
  const int size = size_of(a.dtype);
  if (size != size_of(b.dtype) || (first.begin - second.begin) % size != 0) return true;
  const std::intptr_t base = std::min(first.begin, second.begin);
  return overlap(Layout{a.shape, a.strides, (address_of(a) - base) / size},
                 Layout{b.shape, b.strides, (address_of(b) - base) / size});
}

bool is_dense(const View& view) {
  return same_elements(view,
                       {view.data, view.dtype, view.shape, Layout::row_major(view.shape).strides});
}

bool same_elements(const View& a, const View& b) {
  if (a.data != b.data || a.shape != b.shape || size_of(a.dtype) != size_of(b.dtype)) return false;
  for (int dim = 0; dim < a.rank(); ++dim) {
    if (a.shape[dim] > 1 && a.strides[dim] != b.strides[dim]) return false;
  }
  return true;
}

}  // namespace opcert::kernels
