// index and index_put, as gathers and scatters of a matrix's rows; and scatter_reduce.
#include <opcert/kernels/indexing/scatter.h>
#include <opcert/kernels/layers/plain.h>
#include <opcert/kernels/movement/constant.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* elements_path = "subscript.elements";

// Of a dense tensor.
View as_rows(const View& dense, std::int64_t rows, std::int64_t width) {
  return {dense.data, dense.dtype, {rows, width}, {width, 1}};
}

// Several indices, which together point at one row.
struct RowFinder {
  // Negative if one of them lies outside its dim.
  __device__ std::int64_t row(std::int64_t i) const {
    std::int64_t found = 0;
    OPCERT_NO_UNROLL
    for (int dim = 0; dim < count; ++dim) {
      const Strided& index = indices[dim];
      const std::int64_t given = index.read_index(index.offset(i));
      const std::int64_t place = given < 0 ? given + extents[dim] : given;
      found = found < 0 || place < 0 || place >= extents[dim] ? -1 : found * extents[dim] + place;
    }
    return found;
  }

  Fixed<Strided, max_rank> indices;
  Fixed<std::int64_t, max_rank> extents;
  int count;
};

struct NumberRow {
  __device__ void operator()(std::int64_t i) const { rows[i] = finder.row(i); }

  RowFinder finder;
  std::int64_t* rows;
};

// For rows of one element, whose numbers would take more memory than they do.
template <class T>
struct PickElement {
  __device__ void operator()(std::int64_t i) const {
    if (const std::int64_t row = finder.row(i); row >= 0) out[i] = x[row];
  }

  RowFinder finder;
  T* out;
  const T* x;
};

// The input as a matrix, with a row for each place in the indexed dims.
struct Subscripts {
  Subscripts(const Call& call, int count) : x(call.tensor(0)), finder{.count = count} {
    require(count > 0 && count <= x.rank(), "there must be from one index to one for each dim");
    for (int i = 1; i <= count; ++i) part = broadcast_shapes(part, index_of(call, i).shape);
    rows = x.shape.product(0, count);
    width = x.shape.product(count, x.rank());
    chosen = part.product();
    require(rows > 0 || chosen == 0, "an empty dim has no element to point at");
    for (int dim = 0; dim < count; ++dim) {
      finder.indices[dim] = Strided::flat(call.tensor(1 + dim).expanded(part));
      finder.extents[dim] = x.shape[dim];
    }
    for (int dim = count; dim < x.rank(); ++dim) part.push_back(x.shape[dim]);
  }

  // A single index is used as it is, and so may be negative.
  bool wraps() const { return finder.count == 1; }

  // For each element of the chosen rows, the number of its row.
  View index(const Call& call, const View& out) const {
    View numbers = call.tensor(1);
    if (!wraps()) {
      numbers = scratch_tensor(call, i64, {chosen});
      for_each_index(call, chosen,
                     NumberRow{finder, reinterpret_cast<std::int64_t*>(numbers.data)});
    } else if (!is_dense(numbers) || share_memory(out, numbers)) {
      numbers = dense_copy(call, numbers);
    }
    return {numbers.data, numbers.dtype, {chosen, width}, {1, 0}};
  }

  View x;
  RowFinder finder;
  Dims part;  // the shape of what the indices select
  std::int64_t rows;
  std::int64_t width;
  std::int64_t chosen;  // rows
};

void index_op(const Call& call) {
  const Subscripts task(call, call.input_count() - 1);
  const View out = call.result(task.x.dtype, task.part);
  const View taken = is_dense(out) ? out : scratch_tensor(call, out.dtype, out.shape);
  const View x = as_rows(as_dense(call, task.x), task.rows, task.width);
  if (task.width == 1 && !task.wraps()) {
    call.note_path(elements_path);
    visit_size(x.dtype, [&]<class T>(Tag<T>) {
      for_each_index(call, task.chosen,
                     PickElement<T>{task.finder, reinterpret_cast<T*>(taken.data),
                                    reinterpret_cast<const T*>(x.data)});
    });
  } else {
    gather_by(call, Lookup::along(0, task.index(call, out), as_rows(taken, task.chosen, task.width),
                                  x, task.wraps()));
  }
  copy_view(call, out, taken);
}

void index_put(const Call& call) {
  const Subscripts task(call, call.input_count() - 2);
  const View values = call.tensor(call.input_count() - 1).expanded(task.part);
  require(values.dtype == task.x.dtype, "the values must have the dtype of the input");
  const View out = call.result(task.x.dtype, task.x.shape);
  const View source = share_memory(out, values) ? dense_copy(call, values) : as_dense(call, values);
  const View target = is_dense(out) ? out : scratch_tensor(call, out.dtype, out.shape);
  copy_view(call, target, task.x);
  const View rows = as_rows(target, task.rows, task.width);
  const Scatter scatter{rows, task.index(call, out), 0, as_rows(source, task.chosen, task.width),
                        rows, task.wraps()};
  call.integer("accumulate", 0) != 0 ? scatter.add(call) : scatter.write(call);
  copy_view(call, out, target);
}

// A thread takes one line of the index along the axis, so no two meet. T is i64 or f64.
template <class T>
struct ReduceLine {
  __device__ T combined(T a, T b) const {
    using Ring = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
    if (how == Combining::prod) return static_cast<T>(static_cast<Ring>(a) * static_cast<Ring>(b));
    if (how <= Combining::mean) return static_cast<T>(static_cast<Ring>(a) + static_cast<Ring>(b));
    return is_nan(b) || (how == Combining::amax ? b > a : b < a) ? b : a;
  }

  __device__ void operator()(std::int64_t line) const {
    std::int64_t index_at = 0;
    std::int64_t source_at = 0;
    std::int64_t first = 0;
    for (int dim = index.rank - 1; dim >= 0; --dim) {
      if (dim == axis) continue;
      const std::int64_t at = line % index.shape[dim];
      line /= index.shape[dim];
      index_at += at * index.strides[dim];
      source_at += at * source.strides[dim];
      first += at * totals.strides[dim];
    }
    for (std::int64_t i = 0; i < index.shape[axis]; ++i) {
      const auto place = index.read<std::int64_t>(index_at + i * index.strides[axis]);
      if (place < 0 || place >= totals.shape[axis]) continue;
      const std::int64_t at = first + place * totals.strides[axis];
      const T term = source.read<T>(source_at + i * source.strides[axis]);
      totals.write(at,
                   counts[at]++ > 0 || includes_self ? combined(totals.read<T>(at), term) : term);
    }
  }

  Strided index;
  Strided source;
  Strided totals;  // dense, and of type T
  std::int64_t* counts;
  int axis;
  Combining how;
  bool includes_self;
};

struct DivideByCount {
  __device__ void operator()(std::int64_t i) const {
    if (counts[i] > 0) totals[i] /= static_cast<double>(counts[i] + self);
  }

  double* totals;
  const std::int64_t* counts;
  int self;
};

// Of a dense `out`. Where no term arrived, the count is 0.
template <class T>
struct DivideByFloatCount {
  __device__ void operator()(std::int64_t i) const {
    if (counts[i] > 0) out[i] = convert<T>(convert<float>(out[i]) / (counts[i] + self));
  }

  T* out;
  const float* counts;
  float self;
};

// The same scatter, with one number for each element of the source.
Scatter with_constant(const Call& call, Scatter task, double number, DType dtype) {
  task.source = constant_tensor(call, {.kind = OPCERT_VALUE_REAL, .real = number}, dtype)
                    .expanded(task.index.shape);
  return task;
}

void reduce_atomically(const Call& call, const Scatter& task, Combining how, bool includes_self) {
  const View& out = task.out;
  copy_view(call, out, task.x);
  if (!includes_self) {
    constexpr std::array<double, 5> identities{-0.0, -0.0, 1, -HUGE_VAL, HUGE_VAL};
    const double identity = identities[static_cast<int>(how)];
    scatter_batches(call, with_constant(call, task, identity, out.dtype).into(out));
  }
  combine_batches(call, task.into(out), out, how);
  if (how != Combining::mean) return;
  auto* const counts = zeroed_scratch<float>(call, out.numel());
  const View table{reinterpret_cast<char*>(counts), f32, out.shape, out.strides};
  combine_batches(call, with_constant(call, task, 1, f32).into(table), table, Combining::sum);
  visit_fast_float(out.dtype, [&]<class T>(Tag<T>) {
    for_each_index(
        call, out.numel(),
        DivideByFloatCount<T>{reinterpret_cast<T*>(out.data), counts, includes_self ? 1.0F : 0.0F});
  });
}

void scatter_reduce(const Call& call) {
  constexpr auto words = std::to_array<std::string_view>({"sum", "mean", "prod", "amax", "amin"});
  const auto found = std::ranges::find(words, text_attr(call, "reduce", "")) - words.begin();
  require(found < std::ssize(words), "reduce must be sum, mean, prod, amax or amin");
  const auto how = static_cast<Combining>(found);
  require(call.input(2).kind == OPCERT_VALUE_TENSOR, "src must be a tensor");
  const Scatter task = Scatter::of(call);
  const bool whole = !is_inexact(task.x.dtype);
  if (is_complex(task.x.dtype) || task.x.dtype == boolean || (whole && how == Combining::mean)) {
    throw Unsupported("there is no kernel for this reduction of that dtype");
  }
  if (task.index.numel() == 0) return copy_view(call, task.out, task.x);
  const bool includes_self = call.integer("include_self", 1) != 0;
  if (is_fast_float(task.x.dtype) && is_batchable(task.into(task.out)) &&
      (how != Combining::mean || is_dense(task.out))) {
    return reduce_atomically(call, task, how, includes_self);
  }
  const View totals = scratch_tensor(call, whole ? i64 : f64, task.x.shape);
  copy_view(call, totals, task.x);
  auto* const counts = zeroed_scratch<std::int64_t>(call, totals.numel());
  const auto reduce = [&]<class T>(Tag<T>) {
    for_each_index(call, task.index.numel() / task.index.shape[task.axis],
                   ReduceLine<T>{Strided::of(task.index), Strided::of(task.source),
                                 Strided::of(totals), counts, task.axis, how, includes_self});
  };
  whole ? reduce(Tag<std::int64_t>{}) : reduce(Tag<double>{});
  if (how == Combining::mean) {
    for_each_index(
        call, totals.numel(),
        DivideByCount{reinterpret_cast<double*>(totals.data), counts, includes_self ? 1 : 0});
  }
  copy_view(call, task.out, totals);
}

}  // namespace

Family subscript_family() {
  return {{{"index", index_op}, {"index_put", index_put}, {"scatter_reduce", scatter_reduce}},
          {elements_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
