// index_select, index_add, gather, embedding, scatter and scatter_add. An index outside its dim is
// skipped. The kernels here are the general ones, and lookup.cu has the fast ones.
#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/row_major.h>
#include <opcert/kernels/indexing/scatter.h>
#include <opcert/kernels/movement/constant.h>
#include <opcert/kernels/pointwise/map.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* gather_path = "indexing.gather";
constexpr const char* scatter_path = "indexing.scatter";
constexpr const char* add_path = "indexing.add";

using Word = unsigned long long;  // what CUDA's 64-bit atomics take

// A Lookup with one thread for each element of the index.
struct Pairing {
  struct Pair {
    bool exists;
    std::int64_t plain;
    std::int64_t indexed;
  };

  static Pairing of(const Lookup& lookup) {
    const View& index = lookup.index;
    return {row_major_indexer<3>(index.shape,
                                 {index.strides, lookup.plain.strides, lookup.indexed.strides}),
            index.numel(),
            index.data,
            lookup.step,
            lookup.limit,
            lookup.wraps,
            index.dtype == i32};
  }

  __device__ Pair mine() const {
    if (thread_index() >= count) return {};
    const auto at = indexer.offsets(thread_index());
    std::int64_t place = narrow ? static_cast<const std::int32_t*>(index)[at[0]]
                                : static_cast<const std::int64_t*>(index)[at[0]];
    if (place < 0 && wraps) place += limit;
    if (place < 0 || place >= limit) return {};
    return {true, at[1], at[2] + place * step};
  }

  WideIndexer<3> indexer;
  std::int64_t count;
  const void* index;
  std::int64_t step;
  std::int64_t limit;
  bool wraps;
  bool narrow;
};

template <class T>
__global__ void gather_kernel(__grid_constant__ InPlace<Pairing> pairing, T* out, const T* x) {
  const Pairing::Pair pair = pairing.mine();
  if (pair.exists) out[pair.plain] = x[pair.indexed];
}

// Of the threads that aim at one element, the last wins it.
__global__ void claim_kernel(__grid_constant__ InPlace<Pairing> pairing, Word* winners) {
  const Pairing::Pair pair = pairing.mine();
  if (pair.exists) atomicMax(winners + pair.indexed, static_cast<Word>(thread_index()));
}

template <class T>
__global__ void scatter_kernel(__grid_constant__ InPlace<Pairing> claims, const Word* winners,
                               __grid_constant__ InPlace<Pairing> pairing, T* out,
                               const T* source) {
  const Pairing::Pair claim = claims.mine();
  if (!claim.exists || winners[claim.indexed] != static_cast<Word>(thread_index())) return;
  const Pairing::Pair pair = pairing.mine();
  out[pair.indexed] = source[pair.plain];
}

// `sums` is i64 for bool and integers, and else f64 or c128.
__global__ void add_kernel(__grid_constant__ InPlace<Pairing> pairing, void* sums,
                           const void* source, DType dtype, double alpha,
                           std::int64_t whole_alpha) {
  const Pairing::Pair pair = pairing.mine();
  if (!pair.exists) return;
  if (dtype <= DType::i64) {
    const auto term = load_as<std::int64_t>(source, pair.plain, dtype);
    atomicAdd(static_cast<Word*>(sums) + pair.indexed,
              static_cast<Word>(term) * static_cast<Word>(whole_alpha));
    return;
  }
  const auto term = load_as<Complex<double>>(source, pair.plain, dtype);
  const int parts = dtype >= DType::c64 ? 2 : 1;
  double* const sum = static_cast<double*>(sums) + pair.indexed * parts;
  atomicAdd(sum, alpha * term.re);
  if (parts == 2) atomicAdd(sum + 1, alpha * term.im);
}

void check_limit(const View& index, std::int64_t limit) {
  if (limit == 0 && index.numel() > 0) throw Refused("an empty dim has no element to point at");
}

// `bound` must have the index's rank, and its extents in all dims but `except`.
void check_covers(const View& bound, const View& index, int except) {
  bool covers = bound.rank() == index.rank();
  for (int dim = 0; dim < index.rank() && covers; ++dim) {
    covers = dim == except || index.shape[dim] <= bound.shape[dim];
  }
  if (covers) return;
  throw Refused("an index of shape " + shape_text(index.shape) + " does not fit a tensor of " +
                shape_text(bound.shape));
}

void check_apart(const View& out, const View& a, const View& b) {
  if (share_memory(out, a) || share_memory(out, b)) throw Refused("out overlaps an input");
}

// The vector of indices of index_select or index_add, in the shape of the slices that it selects.
View spread_index(const Call& call, const View& x, int axis) {
  const View index = with_a_dim(index_of(call, 1));
  if (index.rank() > 1) throw Refused("the index must be a vector");
  if (call.tensor(0).rank() == 0 && index.numel() != 1) {
    throw Refused("a 0-dim input takes exactly one index");
  }
  check_limit(index, x.shape[axis]);
  View spread{index.data, index.dtype, x.shape, Dims::filled(x.rank(), 0)};
  spread.shape[axis] = index.numel();
  spread.strides[axis] = index.strides[0];
  return spread;
}

void index_select(const Call& call) {
  const View x = with_a_dim(call.tensor(0));
  const int axis = wrap_dim(call.integer("dim", 0), x.rank());
  const View index = spread_index(call, x, axis);
  const View out =
      with_a_dim(call.result(x.dtype, call.tensor(0).rank() > 0 ? index.shape : Dims{}));
  check_apart(out, x, call.tensor(1));
  gather_by(call, Lookup::along(axis, index, out, x));
}

void index_add(const Call& call) {
  Scatter task{.x = with_a_dim(call.tensor(0)), .source = with_a_dim(call.tensor(2))};
  task.axis = wrap_dim(call.integer("dim", 0), task.x.rank());
  task.index = spread_index(call, task.x, task.axis);
  if (task.source.shape != task.index.shape || call.tensor(2).rank() != call.tensor(0).rank()) {
    throw Refused("source must have a slice for each index");
  }
  if (task.source.dtype != task.x.dtype) throw Refused("source must have the dtype of the input");
  task.out = with_a_dim(call.result(task.x.dtype, call.tensor(0).shape));
  check_aliasing(task.out, task.x);
  check_apart(task.out, call.tensor(1), task.source);
  task.add(call, call.attr("alpha"));
}

// The checks that gather and the scatters share. Returns the axis.
int check_index(const Call& call, const View& x, const View& index) {
  const int axis = wrap_dim(call.integer("dim", 0), x.rank());
  check_covers(x, index, axis);
  check_limit(index, x.shape[axis]);
  return axis;
}

void gather(const Call& call) {
  const View x = with_a_dim(call.tensor(0));
  const View index = with_a_dim(index_of(call, 1));
  const int axis = check_index(call, x, index);
  const View out = with_a_dim(call.result(x.dtype, call.tensor(1).shape));
  check_apart(out, x, index);
  gather_by(call, Lookup::along(axis, index, out, x));
}

void embedding(const Call& call) {
  const View index = index_of(call, 0);
  const View weight = call.tensor(1);
  if (weight.rank() != 2) throw Refused("weight must be a matrix");
  const std::int64_t rows = weight.shape[0];
  check_limit(index, rows);
  // Only a gradient treats that row differently.
  const std::int64_t padding = call.integer("padding_idx", 0);
  if (padding != 0 && (padding >= rows || padding < -rows)) {
    throw Refused("padding_idx is no row of weight");
  }
  View spread = index.unsqueezed(index.rank());
  spread.shape.back() = weight.shape[1];
  View first_row{weight.data, weight.dtype, spread.shape, Dims::filled(spread.rank(), 0)};
  first_row.strides.back() = weight.strides[1];
  const View out = call.result(weight.dtype, spread.shape);
  gather_by(call, {out, spread, first_row, weight.strides[0], rows, false});
}

void scatter(const Call& call) { Scatter::of(call).write(call); }

void scatter_add(const Call& call) {
  if (call.input(2).kind != OPCERT_VALUE_TENSOR) throw Refused("src must be a tensor");
  Scatter::of(call).add(call);
}

}  // namespace

View index_of(const Call& call, int input) {
  const View index = call.tensor(input);
  if (index.dtype != i32 && index.dtype != i64) throw Refused("the index must be i32 or i64");
  return index;
}

void gather_by(const Call& call, const Lookup& lookup) {
  if (lookup.index.numel() == 0) return;
  if (is_batchable(lookup)) return gather_batches(call, lookup);
  call.note_path(gather_path);
  const Pairing pairing = Pairing::of(lookup);
  visit_size(lookup.plain.dtype, [&]<class T>(Tag<T>) {
    enqueue(call, gather_kernel<T>, threads_for(pairing.count), pairing,
            reinterpret_cast<T*>(lookup.plain.data),
            reinterpret_cast<const T*>(lookup.indexed.data));
  });
}

Scatter Scatter::of(const Call& call) {
  Scatter task{.x = with_a_dim(call.tensor(0)), .index = with_a_dim(index_of(call, 1))};
  const DType dtype = task.x.dtype;
  task.axis = check_index(call, task.x, task.index);
  if (call.input(2).kind == OPCERT_VALUE_TENSOR) {
    task.source = with_a_dim(call.tensor(2));
    if (task.source.dtype != dtype) throw Refused("src must have the dtype of the input");
    check_covers(task.source, task.index, -1);
  } else {
    check_constant(call.input(2), dtype);
    task.source = constant_tensor(call, call.input(2), dtype).expanded(task.index.shape);
  }
  task.out = with_a_dim(call.result(dtype, call.tensor(0).shape));
  check_aliasing(task.out, task.x);
  check_apart(task.out, task.index, task.source);
  return task;
}

void Scatter::write(const Call& call) const {
  copy_view(call, out, x);
  if (index.numel() == 0) return;
  // CUDA does not promise that a store of 16 bytes stays whole beside another.
  if (size_of(x.dtype) < 16 && is_batchable(into(out))) return scatter_batches(call, into(out));
  call.note_path(scatter_path);
  const View table = scratch_tensor(call, i64, x.shape);
  auto* const winners = reinterpret_cast<Word*>(table.data);
  check(cudaMemsetAsync(winners, 0, table.numel() * sizeof(Word),
                        static_cast<cudaStream_t>(call.stream())));
  const Pairing claims = Pairing::of(into(table));
  enqueue(call, claim_kernel, threads_for(claims.count), claims, winners);
  visit_size(x.dtype, [&](auto tag) {
    using T = typename decltype(tag)::Type;
    enqueue(call, scatter_kernel<T>, threads_for(claims.count), claims, winners,
            Pairing::of(into(out)), reinterpret_cast<T*>(out.data),
            reinterpret_cast<const T*>(source.data));
  });
}

void Scatter::add(const Call& call, const opcert_value& alpha) const {
  if (index.numel() == 0) return copy_view(call, out, x);
  const double factor = alpha.kind == OPCERT_VALUE_NONE ? 1 : alpha.real;
  if (is_fast_float(x.dtype) && is_batchable(into(out))) {
    copy_view(call, out, x);
    return combine_batches(call, into(out), out, Combining::sum, static_cast<float>(factor));
  }
  // Sums in a wide copy, since CUDA has no atomics for most dtypes.
  call.note_path(add_path);
  const View sums =
      scratch_tensor(call, is_inexact(x.dtype) ? promote(x.dtype, f64) : i64, x.shape);
  copy_view(call, sums, x);
  const auto whole = static_cast<std::int64_t>(std::abs(factor) < 0x1p62 ? factor : 0);
  enqueue(call, add_kernel, threads_for(index.numel()), Pairing::of(into(sums)), sums.data,
          source.data, x.dtype, factor, alpha.kind == OPCERT_VALUE_INTEGER ? alpha.integer : whole);
  copy_view(call, out, sums);
}

Family indexing_family() {
  return {
      {{"index_select", index_select},
       {"index_add", index_add},
       {"gather", gather},
       {"scatter", scatter},
       {"scatter_add", scatter_add},
       {"embedding", embedding}},
      {gather_path, scatter_path, add_path, batches_path, vectors_path, slices_path, atomics_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
