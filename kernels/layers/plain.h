// What plain kernels are written with: they take any layout and dtype, compute in f64, and give
// each result to one thread.
#pragma once

#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/fixed.h>
#include <opcert/kernels/layers/arguments.h>

#include <cmath>

namespace opcert::kernels::inline OPCERT_RUNTIME {

// A View in device code.
struct Strided {
  static Strided of(const std::optional<View>& view) {
    if (!view) return {};
    Strided tensor{view->data, view->dtype, true, view->rank()};
    std::ranges::copy(view->shape, &tensor.shape[0]);
    std::ranges::copy(view->strides, &tensor.strides[0]);
    return tensor;
  }

  // For `offset(index)` alone, which then needs no division if the view is dense.
  static Strided flat(const View& view) {
    return of(is_dense(view) ? View{view.data, view.dtype, {view.numel()}, {1}} : view);
  }

  // Of element `index`, in row-major order, of the dims from `first` up to `last`.
  __device__ std::int64_t offset(std::int64_t index, int first, int last) const {
    if (first >= last) return 0;
    std::int64_t sum = 0;
    OPCERT_NO_UNROLL
    for (int dim = last - 1; dim > first; --dim) {
      sum += index % shape[dim] * strides[dim];
      index /= shape[dim];
    }
    return sum + index * strides[first];
  }
  __device__ std::int64_t offset(std::int64_t index) const { return offset(index, 0, rank); }
  // Of the matrix that serves that one of `result`, which may have a multiple of this one's heads.
  __device__ std::int64_t head_offset(const Strided& result, std::int64_t matrix) const {
    const int heads = rank - 3;
    return heads < 0 ? 0 : offset(matrix / (result.shape[heads] / shape[heads]), 0, heads + 1);
  }

  template <class T = double>
  __device__ T read(std::int64_t offset) const {
    if constexpr (std::is_same_v<T, double>) {
      if (dtype == DType::f32) return reinterpret_cast<const float*>(data)[offset];
    }
    return load_as<T>(data, offset, dtype);
  }
  // Of i32 or i64.
  __device__ std::int64_t read_index(std::int64_t offset) const {
    return dtype == DType::i32 ? reinterpret_cast<const std::int32_t*>(data)[offset]
                               : reinterpret_cast<const std::int64_t*>(data)[offset];
  }
  template <class T>
  __device__ void write(std::int64_t offset, T value) const {
    store_as(data, offset, dtype, value);
  }
  // Element `index` of an optional tensor.
  __device__ double at_or(std::int64_t index, double otherwise) const {
    return present ? read(offset(index)) : otherwise;
  }

  char* data;
  DType dtype;
  bool present;
  int rank;
  Fixed<std::int64_t, max_rank> shape;
  Fixed<std::int64_t, max_rank> strides;
};

template <class Body>
__global__ void each_kernel(__grid_constant__ InPlace<Body> body, std::int64_t count) {
  const std::int64_t threads = static_cast<std::int64_t>(gridDim.x) * blockDim.x;
  for (std::int64_t index = thread_index(); index < count; index += threads) body(index);
}

// Calls body(index) for each index below `count`.
template <class Body>
void for_each_index(const Call& call, std::int64_t count, const Body& body) {
  constexpr std::int64_t most_threads = on_gpu ? 1 << 20 : 2 * block_threads;
  if (count == 0) return;
  enqueue(call, each_kernel<Body>, threads_for(std::min(count, most_threads)), body, count);
}

template <class T>
T* zeroed_scratch(const Call& call, std::int64_t count) {
  const std::size_t bytes = std::max<std::int64_t>(count, 1) * sizeof(T);
  void* const memory = call.scratch(bytes);
  check(cudaMemsetAsync(memory, 0, bytes, static_cast<cudaStream_t>(call.stream())));
  return static_cast<T*>(memory);
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
