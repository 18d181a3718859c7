// A tensor as the kernels' host code sees it, and the checks on how two of them share memory.
#pragma once

#include <opcert/backend.h>
#include <opcert/specs/dims.h>
#include <opcert/specs/dtype.h>

#include <cstdint>
#include <string>

namespace opcert::kernels {

struct View {
  char* data = nullptr;  // element [0, ..., 0]
  DType dtype = f32;
  Dims shape;
  Dims strides;

  // Throws Unsupported for a dtype or rank that opcert does not have.
  static View of(const opcert_tensor& tensor);

  int rank() const { return shape.size(); }
  std::int64_t numel() const { return shape.product(); }

  View unsqueezed(int dim) const;
  View transposed() const;  // in its last two dims
  View sliced(int dim, std::int64_t begin, std::int64_t length) const;
  // Throws Refused if the shape does not broadcast to `target`.
  View expanded(const Dims& target) const;
};

// "[2,3]"
std::string shape_text(const Dims& shape);

// These throw Refused. A negative `dim` counts from the end.
Dims broadcast_shapes(const Dims& a, const Dims& b);
int wrap_dim(std::int64_t dim, int rank);

// Whether the two have a byte in common. Views with elements of different sizes are compared by
// their spans only.
bool share_memory(const View& a, const View& b);

// Whether the elements lie side by side in row-major order.
bool is_dense(const View& view);

// Whether each element of one is the same memory as that element of the other.
bool same_elements(const View& a, const View& b);

}  // namespace opcert::kernels
