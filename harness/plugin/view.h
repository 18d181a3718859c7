// A typed, strided view of a tensor, which a CUDA kernel can take by value. It needs only C++17.
#pragma once

#include <opcert/backend.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>

#ifdef __CUDACC__
#define OPCERT_HOST_DEVICE __host__ __device__
#else
#define OPCERT_HOST_DEVICE
#endif

namespace opcert {

// Whether T can stand for elements of that type. Of a class, such as __half or a complex number,
// only the size is known.
template <class T>
constexpr bool is_element_type(DLDataType type) {
  if (std::size_t{type.bits} * type.lanes != 8 * sizeof(T)) return false;
  if (std::is_same_v<T, bool>) return type.code == OPCERT_DL_BOOL;
  if (std::is_floating_point_v<T>) return type.code == kDLFloat;
  // Unsigned integers also serve to move the bits of any other type.
  return !std::is_signed_v<T> || type.code == kDLInt;
}

// Of a tensor in host or CUDA memory. Strides count elements, and may be zero or negative.
template <class T>
struct View {
  T* data = nullptr;  // element [0, ..., 0]
  int rank = 0;
  std::int64_t shape[OPCERT_MAX_RANK] = {};
  std::int64_t strides[OPCERT_MAX_RANK] = {};

  View() = default;
  // Throws std::invalid_argument if the elements are of another type.
  View(const opcert_tensor& tensor)  // NOLINT(google-explicit-constructor): to pass one as a View
      : data(static_cast<T*>(opcert_data(&tensor))), rank(tensor.dl.ndim) {
    if (!is_element_type<std::remove_cv_t<T>>(tensor.dl.dtype)) {
      throw std::invalid_argument("a view's element type of " + std::to_string(8 * sizeof(T)) +
                                  " bits does not fit the tensor's dtype");
    }
    for (int dim = 0; dim < rank; ++dim) {
      shape[dim] = tensor.dl.shape[dim];
      strides[dim] = tensor.dl.strides[dim];
    }
  }

  // A negative dim counts from the end.
  OPCERT_HOST_DEVICE std::int64_t extent(int dim) const { return shape[wrapped(dim)]; }
  OPCERT_HOST_DEVICE std::int64_t stride(int dim) const { return strides[wrapped(dim)]; }

  OPCERT_HOST_DEVICE std::int64_t numel() const { return count(rank); }
  // Element `index` in row-major order, whatever the layout.
  OPCERT_HOST_DEVICE T& operator[](std::int64_t index) const { return data[offset(index, rank)]; }

  // One index for each dim.
  template <class... Indices>
  OPCERT_HOST_DEVICE T& operator()(Indices... indices) const {
    std::int64_t sum = 0;
    [[maybe_unused]] int dim = 0;
    ((sum += static_cast<std::int64_t>(indices) * strides[dim++]), ...);
    return data[sum];
  }

  // The tensor as rows along its last dim. A row's elements lie stride(-1) apart.
  OPCERT_HOST_DEVICE std::int64_t rows() const { return count(rank - 1); }
  OPCERT_HOST_DEVICE std::int64_t columns() const { return rank == 0 ? 1 : shape[rank - 1]; }
  OPCERT_HOST_DEVICE T* row(std::int64_t index) const { return data + offset(index, rank - 1); }

 private:
  OPCERT_HOST_DEVICE int wrapped(int dim) const { return dim < 0 ? dim + rank : dim; }

  OPCERT_HOST_DEVICE std::int64_t count(int dims) const {
    std::int64_t product = 1;
    for (int dim = 0; dim < dims; ++dim) product *= shape[dim];
    return product;
  }

  OPCERT_HOST_DEVICE std::int64_t offset(std::int64_t index, int dims) const {
    std::int64_t sum = 0;
    for (int dim = dims - 1; dim > 0; --dim) {
      sum += index % shape[dim] * strides[dim];
      index /= shape[dim];
    }
    return dims > 0 ? sum + index * strides[0] : 0;
  }
};

}  // namespace opcert
