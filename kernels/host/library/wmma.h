// <mma.h>: a warp's matrix products. Which lane holds which element is as unspecified as on a GPU.
#pragma once

#include <opcert/kernels/host/library/lanes.h>

// NOLINTBEGIN: the names and signatures are CUDA's.
namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

namespace precision {
struct tf32;
}

// To nearest, ties away from zero.
inline float __float_to_tf32(float x) {
  return ::std::isfinite(x) ? __uint_as_float((__float_as_uint(x) + 0x1000) & ~0x1FFFU) : x;
}

// Element e of the matrix, in row-major order, is x[e / 32] of lane e % 32.
template <class Use, int m, int n, int k, class T, class Layout = void>
struct fragment {
  using element_type = ::std::conditional_t<::std::is_same_v<T, precision::tf32>, float, T>;
  using storage_element_type = element_type;
  static constexpr int rows = ::std::is_same_v<Use, matrix_b> ? k : m;
  static constexpr int columns = ::std::is_same_v<Use, matrix_a> ? k : n;
  static constexpr int num_elements = rows * columns / 32;
  static constexpr int num_storage_elements = num_elements;

  // Of the lane's element `i` in memory.
  static ::std::size_t offset(int i, unsigned stride, layout_t layout) {
    const ::std::size_t element = 32 * i + opcert::host::own_lane();
    const ::std::size_t row = element / columns, column = element % columns;
    return layout == mem_row_major ? row * stride + column : column * stride + row;
  }

  // Tensor cores ignore the bits that TF32 does not have.
  auto operand(int i) const {
    if constexpr (::std::is_same_v<T, precision::tf32>) {
      return __uint_as_float(__float_as_uint(x[i]) & ~0x1FFFU);
    } else {
      return x[i];
    }
  }

  element_type x[num_elements];
};

inline void opcert_check_matrix(const void* data, ::std::size_t stride_bytes) {
  if ((reinterpret_cast<::std::size_t>(data) | stride_bytes) % 16 != 0) {
    opcert::host::fault(cudaErrorMisalignedAddress,
                        "a wmma matrix or its rows are not aligned to 16 bytes");
  }
  __syncwarp();
}

template <class Fragment, class T>
void fill_fragment(Fragment& target, const T& value) {
  for (auto& element : target.x) element = value;
}

template <class Use, int m, int n, int k, class T, class Layout>
OPCERT_INLINE void load_matrix_sync(
    fragment<Use, m, n, k, T, Layout>& target,
    const typename fragment<Use, m, n, k, T, Layout>::element_type* source, unsigned stride,
    layout_t layout = ::std::is_same_v<Layout, col_major> ? mem_col_major : mem_row_major) {
  opcert_check_matrix(source, stride * sizeof *source);
  for (int i = 0; i < target.num_elements; ++i)
    target.x[i] = source[target.offset(i, stride, layout)];
  __syncwarp();
}

template <int m, int n, int k, class T>
OPCERT_INLINE void store_matrix_sync(T* target, const fragment<accumulator, m, n, k, T>& source,
                                     unsigned stride, layout_t layout) {
  opcert_check_matrix(target, stride * sizeof(T));
  for (int i = 0; i < source.num_elements; ++i)
    target[source.offset(i, stride, layout)] = source.x[i];
  __syncwarp();
}

// Each lane reads the others' fragments where they lie. Sums are in double, and so more exact than
// a GPU's.
template <class D, class A, class B, class C>
void mma_sync(D& d, const A& a, const B& b, const C& c, bool saturates = false) {
  using Result = typename D::element_type;
  const opcert::host::Unchecked unchecked;
  const ::std::pair<const A*, const B*> own{&a, &b};
  const opcert::host::WarpValues warp =
      opcert::host::warp_exchange(~0U, reinterpret_cast<::std::uintptr_t>(&own));
  if (warp.lanes != ~0U)
    opcert::host::fault(cudaErrorLaunchFailure, "mma_sync is called by less than a whole warp");
  const auto of_lane = [&](int element) {
    return reinterpret_cast<decltype(&own)>(warp.values[element % 32]);
  };

  D sums;
  for (int i = 0; i < D::num_elements; ++i) {
    const int row = (32 * i + warp.lane) / D::columns, column = (32 * i + warp.lane) % D::columns;
    double sum = c.x[i];
    for (int j = 0; j < A::columns; ++j) {
      const int left = row * A::columns + j, right = j * B::columns + column;
      sum += double(of_lane(left)->first->operand(left / 32)) *
             double(of_lane(right)->second->operand(right / 32));
    }
    if constexpr (::std::is_integral_v<Result>) {
      sums.x[i] = saturates ? opcert::host::saturated<Result>(sum)
                            : static_cast<Result>(static_cast<long long>(sum));
    } else {
      sums.x[i] = static_cast<Result>(sum);
    }
  }
  opcert::host::warp_exchange(~0U, 0);
  d = sums;
}

}  // namespace nvcuda::wmma
// NOLINTEND
