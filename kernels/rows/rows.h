// What the kernels of reductions, scans and row ops share: their arguments and a thread's share.
#pragma once

#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/core/run.h>
#include <opcert/kernels/rows/plan.h>

#include <cmath>

namespace opcert::kernels::inline OPCERT_RUNTIME {

inline constexpr unsigned whole_warp = ~0U;

using RowOffsets = Fixed<std::int64_t, max_operands>;

// A thread's row, and its part of that.
struct Share {
  std::int64_t row;
  std::int64_t part;
};

struct RowArgs {
  static RowArgs of(const RowPlan& plan, const RowSplit& split) {
    const DType from = plan.dtypes[operand::input];
    return {WideIndexer<max_operands>::of(plan.kept),
            WideIndexer<max_operands>::of(plan.along),
            {plan.kept.data[0], plan.kept.data[1], plan.kept.data[2], plan.kept.data[3]},
            plan.dtypes,
            plan.via,
            plan.via != from && DTypeSet{f16, bf16, c64}.contains(plan.via),
            plan.rows,
            plan.length,
            split};
  }

  // On the general path. `part` is past the last one for a thread without work.
  __device__ Share share(std::int64_t index) const {
    if (index >= rows * split.parts) return {0, split.parts};
    if (split.parts_first) return {index / split.parts, index % split.parts};
    return {index % rows, index / rows};
  }
  __device__ std::int64_t chunk_end(std::int64_t part) const {
    const std::int64_t end = (part + 1) * split.chunk;
    return end < length ? end : length;
  }

  __device__ RowOffsets offsets(const RowOffsets& row, std::int64_t position) const {
    RowOffsets result = along.offsets(position);
    for (int i = 0; i < max_operands; ++i) result[i] += row[i];
    return result;
  }

  template <class T>
  __device__ T load(int which, const RowOffsets& at) const {
    return load_as<T>(data[which], at[which], dtypes[which]);
  }
  // An element of the input, cast to `via`. Integers are left to wrap when they are stored.
  template <class T>
  __device__ T read(const RowOffsets& at) const {
    if constexpr (std::is_integral_v<T>) {
      return via == DType::boolean ? load<bool>(operand::input, at) : load<T>(operand::input, at);
    } else {
      const T x = load<T>(operand::input, at);
      return narrows ? narrowed(x, via) : x;
    }
  }
  template <class T>
  __device__ void write(const RowOffsets& at, T value) const {
    store_as(data[operand::out], at[operand::out], dtypes[operand::out], value);
  }

  WideIndexer<max_operands> kept;
  WideIndexer<max_operands> along;
  Fixed<char*, max_operands> data;
  Fixed<DType, max_operands> dtypes;
  DType via;
  bool narrows;
  std::int64_t rows;
  std::int64_t length;
  RowSplit split;
};

// Sums and products; integers wrap.
template <class T>
__device__ __forceinline__ T combined(T a, T b, bool multiplies) {
  if constexpr (std::is_integral_v<T>) {
    const auto word = static_cast<std::uint64_t>(a);
    return static_cast<T>(multiplies ? word * b : word + b);
  } else if constexpr (is_complex_type<T>) {
    return {a.re + b.re, a.im + b.im};
  } else {
    return multiplies ? a * b : a + b;
  }
}

template <class T>
T* scratch_for(const Call& call, std::int64_t count) {
  return static_cast<T*>(call.scratch(count * sizeof(T)));
}

// Calls visit(Tag<T>{}) with the type that a real dtype is computed in.
template <class Visit>
void visit_floating_type(DType dtype, Visit visit) {
  dtype == f64 ? visit(Tag<double>{}) : visit(Tag<float>{});
}
template <class Visit>
void visit_real_type(DType dtype, Visit visit) {
  if (is_complex(dtype)) throw Unsupported("there is no kernel for complex numbers");
  is_floating(dtype) ? visit_floating_type(dtype, visit) : visit(Tag<std::int64_t>{});
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
