// index, index_put and masked_scatter, as gathers and scatters of dense copies; scatter_reduce and
// embedding_bag, which reduce where indices say; and nonzero.
#include <opcert/kernels/indexing/scatter.h>
#include <opcert/kernels/layers/plain.h>
#include <opcert/specs/layout.h>

#include <numeric>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

View dense_copy(const Call& call, const View& source) {
  const View copy = scratch_tensor(call, source.dtype, source.shape);
  copy_view(call, copy, source);
  return copy;
}

// Of a dense tensor.
View as_rows(const View& dense, std::int64_t rows, std::int64_t width) {
  return {dense.data, dense.dtype, {rows, width}, {width, 1}};
}

// Adds one index to the numbers of the rows that the earlier ones point at.
struct AddSubscript {
  __device__ void operator()(std::int64_t i) const {
    const auto given = index.read<std::int64_t>(index.offset(i));
    const std::int64_t place = given < 0 ? given + extent : given;
    rows[i] = rows[i] < 0 || place < 0 || place >= extent ? -1 : rows[i] * extent + place;
  }

  Strided index;
  std::int64_t extent;
  std::int64_t* rows;
};

// The input as a matrix, with a row for each place in the indexed dims.
struct Subscripts {
  Subscripts(const Call& call, int count) : x(call.tensor(0)) {
    require(count > 0 && count <= x.rank(), "there must be from one index to one for each dim");
    for (int i = 1; i <= count; ++i) part = broadcast_shapes(part, index_of(call, i).shape);
    rows = x.shape.product(0, count);
    width = x.shape.product(count, x.rank());
    require(rows > 0 || part.product() == 0, "an empty dim has no element to point at");
    auto* const numbers = zeroed_scratch<std::int64_t>(call, part.product());
    for (int i = 1; i <= count; ++i) {
      for_each_index(
          call, part.product(),
          AddSubscript{Strided::of(call.tensor(i).expanded(part)), x.shape[i - 1], numbers});
    }
    index = {reinterpret_cast<char*>(numbers), i64, {part.product(), width}, {1, 0}};
    for (int dim = count; dim < x.rank(); ++dim) part.push_back(x.shape[dim]);
  }

  View x;
  Dims part;  // the shape of what the indices select
  std::int64_t rows;
  std::int64_t width;
  View index;
};

void index_op(const Call& call) {
  const Subscripts task(call, call.input_count() - 1);
  const View out = call.result(task.x.dtype, task.part);
  const View taken = scratch_tensor(call, out.dtype, out.shape);
  gather_along(call, 0, task.index, as_rows(taken, task.index.shape[0], task.width),
               as_rows(dense_copy(call, task.x), task.rows, task.width));
  copy_view(call, out, taken);
}

void index_put(const Call& call) {
  const Subscripts task(call, call.input_count() - 2);
  const View values = call.tensor(call.input_count() - 1).expanded(task.part);
  require(values.dtype == task.x.dtype, "the values must have the dtype of the input");
  const View out = call.result(task.x.dtype, task.x.shape);
  const View copy = dense_copy(call, task.x);
  const View rows = as_rows(copy, task.rows, task.width);
  const Scatter scatter{rows, task.index, 0,
                        as_rows(dense_copy(call, values), task.index.shape[0], task.width), rows};
  call.integer("accumulate", 0) != 0 ? scatter.add(call) : scatter.write(call);
  copy_view(call, out, copy);
}

constexpr std::int64_t mask_piece = 1024;

// Numbers the true elements of a piece of the mask, from the count of those before it.
struct NumberTrues {
  __device__ void operator()(std::int64_t piece) const {
    std::int64_t next = 0;
    for (std::int64_t before = 0; before < piece; ++before) {
      next += static_cast<std::int64_t>(counts[before]);
    }
    for (std::int64_t i = piece * mask_piece; i < (piece + 1) * mask_piece && i < size; ++i) {
      numbers[i] = mask[i] != 0 ? next++ : -1;
    }
  }

  const char* mask;
  std::int64_t size;
  const double* counts;
  std::int64_t* numbers;
};

struct IsTrue {
  __device__ double operator()(std::int64_t piece, std::int64_t at) const {
    return piece * mask_piece + at < size && mask[piece * mask_piece + at] != 0 ? 1 : 0;
  }

  const char* mask;
  std::int64_t size;
};

void masked_scatter(const Call& call) {
  const View source = call.tensor(2);
  const Dims shape = broadcast_shapes(call.tensor(0).shape, call.tensor(1).shape);
  require(call.tensor(1).dtype == boolean, "the mask must be bool");
  require(source.dtype == call.tensor(0).dtype, "source must have the dtype of the input");
  const View out = call.result(source.dtype, shape);
  const std::int64_t size = out.numel();
  const std::int64_t pieces = ceil_div(size, mask_piece);
  const View mask = dense_copy(call, call.tensor(1).expanded(shape));
  const View numbers = scratch_tensor(call, i64, {size, 1});
  for_each_index(
      call, pieces,
      NumberTrues{mask.data, size, add_up(call, pieces, mask_piece, IsTrue{mask.data, size}),
                  reinterpret_cast<std::int64_t*>(numbers.data)});
  const View copy = dense_copy(call, call.tensor(0).expanded(shape));
  gather_along(call, 0, numbers, as_rows(copy, size, 1),
               as_rows(dense_copy(call, source), source.numel(), 1));
  copy_view(call, out, copy);
}

enum class Combining : std::uint8_t { sum, mean, prod, amax, amin };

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
  const View totals = scratch_tensor(call, whole ? i64 : f64, task.x.shape);
  copy_view(call, totals, task.x);
  auto* const counts = zeroed_scratch<std::int64_t>(call, totals.numel());
  const bool includes_self = call.integer("include_self", 1) != 0;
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

// A thread takes one column of one bag. An index outside the table counts as padding.
struct ReduceBag {
  __device__ std::int64_t start_of(std::int64_t bag) const {
    if (!offsets.present) return bag * index.shape[1];
    if (bag == offsets.shape[0]) return count;
    const auto start = offsets.read<std::int64_t>(bag * offsets.strides[0]);
    return start < 0 ? 0 : start > count ? count : start;
  }

  __device__ void operator()(std::int64_t element) const {
    const std::int64_t bag = element / out.shape[1];
    const std::int64_t column = element % out.shape[1] * weight.strides[1];
    const std::int64_t end = start_of(bag + 1);
    double total = 0;
    std::int64_t members = 0;
    for (std::int64_t i = start_of(bag); i < end; ++i) {
      const auto row = index.read<std::int64_t>(index.offset(i));
      if (row == padding || row < 0 || row >= weight.shape[0]) continue;
      const double term = weight.read(row * weight.strides[0] + column);
      if (how != Combining::amax) {
        total += term * factors.at_or(i, 1);
      } else if (members == 0 || is_nan(term) || term > total) {
        total = term;
      }
      ++members;
    }
    if (how == Combining::mean && members > 0) total /= static_cast<double>(members);
    out.write(out.offset(element), total);
  }

  Strided index;
  Strided weight;
  Strided offsets;
  Strided factors;
  Strided out;
  std::int64_t count;  // of the indices
  std::int64_t padding;
  Combining how;
};

void embedding_bag(const Call& call) {
  const View index = index_of(call, 0);
  const View weight = floating_tensor(call, 1);
  const std::optional<View> offsets = optional_tensor(call, 2);
  const std::optional<View> factors = optional_tensor(call, 3);
  const std::string_view mode = text_attr(call, "mode", "mean");
  require(mode == "sum" || mode == "mean" || mode == "max", "mode must be sum, mean or max");
  require(weight.rank() == 2, "weight must be a matrix");
  require(index.rank() == (offsets ? 1 : 2),
          "the input must be a vector with offsets, or a matrix without");
  require(!offsets || index_of(call, 2).rank() == 1, "the offsets must be a vector");
  require(!factors || mode == "sum", "only a sum takes per_sample_weights");
  require(!factors || (factors->shape == index.shape && factors->dtype == weight.dtype),
          "per_sample_weights must have the shape of the input and the dtype of weight");
  const std::int64_t rows = weight.shape[0];
  std::int64_t padding = -1;
  if (call.given("padding_idx")) {
    padding = call.integer("padding_idx", 0);
    require(padding >= -rows && padding < rows, "padding_idx must be a row of weight");
    if (padding < 0) padding += rows;
  }
  const bool closed = call.integer("include_last_offset", 0) != 0;
  const std::int64_t bags = offsets ? offsets->shape[0] - (closed ? 1 : 0) : index.shape[0];
  require(bags >= 0, "there must be a last offset");
  const View out = call.result(weight.dtype, {bags, weight.shape[1]});
  const Combining how = mode == "sum"    ? Combining::sum
                        : mode == "mean" ? Combining::mean
                                         : Combining::amax;
  for_each_index(call, out.numel(),
                 ReduceBag{Strided::of(index), Strided::of(weight), Strided::of(offsets),
                           Strided::of(factors), Strided::of(out), index.numel(), padding, how});
}

// A thread goes through one piece of the input twice: to count what is not zero, and then to write
// where that is.
struct FindNonzero {
  __device__ void operator()(std::int64_t piece) const {
    std::int64_t row = out.present ? rows[piece] : 0;
    const std::int64_t end = out.present ? rows[piece + 1] : length;
    for (std::int64_t i = piece * length; i < (piece + 1) * length && i < size && row < end; ++i) {
      if (!x.read<bool>(x.offset(i))) continue;
      if (out.present) write_position(row, i);
      ++row;
    }
    if (!out.present) rows[piece] = row;
  }

  __device__ void write_position(std::int64_t row, std::int64_t index) const {
    for (int dim = x.rank - 1; dim >= 0; --dim) {
      out.write(row * out.strides[0] + dim * out.strides[1], index % x.shape[dim]);
      index /= x.shape[dim];
    }
  }

  Strided x;
  std::int64_t size;
  std::int64_t length;  // of a piece
  std::int64_t* rows;   // for each piece: how many it has, and then the first of them
  Strided out;          // absent while it counts
};

// The result's shape has to be known on the host, so this waits for the stream.
void nonzero(const Call& call) {
  constexpr std::int64_t most_pieces = 1 << 16;
  if (call.integer("as_tuple", 0) != 0) throw Unsupported("there is no kernel for as_tuple");
  const View x = call.tensor(0);
  const std::int64_t length = std::max<std::int64_t>(ceil_div(x.numel(), most_pieces), 64);
  const std::int64_t pieces = ceil_div(x.numel(), length);
  FindNonzero find{
      Strided::of(x), x.numel(), length, zeroed_scratch<std::int64_t>(call, pieces + 1), {}};
  for_each_index(call, pieces, find);

  auto* const stream = static_cast<cudaStream_t>(call.stream());
  std::vector<std::int64_t> rows(pieces + 1);
  const std::size_t bytes = rows.size() * sizeof(std::int64_t);
  check(cudaMemcpyAsync(rows.data(), find.rows, bytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  std::exclusive_scan(rows.begin(), rows.end(), rows.begin(), std::int64_t{0});
  const View out = call.result(i64, {rows.back(), x.rank()});
  if (out.numel() == 0) return;
  check(cudaMemcpyAsync(find.rows, rows.data(), bytes, cudaMemcpyHostToDevice, stream));
  find.out = Strided::of(out);
  for_each_index(call, pieces, find);
}

}  // namespace

Family subscript_family() {
  return {{{"index", index_op},
           {"index_put", index_put},
           {"masked_scatter", masked_scatter},
           {"scatter_reduce", scatter_reduce},
           {"embedding_bag", embedding_bag},
           {"nonzero", nonzero}},
          {}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
