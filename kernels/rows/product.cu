// The matrix products. What cuBLASLt does not take goes through tiles in shared memory, or, for a
// thin result, as one reduction each.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/layers/arguments.h>
#include <opcert/kernels/rows/reduce.h>
#include <opcert/kernels/tensor_cores/paths.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* tiled_path = "product.tiled";

constexpr int tile = 64;
constexpr int tile_depth = 16;
constexpr int per_thread = 4;  // rows, and columns
constexpr int tile_lanes = tile / per_thread;
constexpr int tile_threads = tile_lanes * tile_lanes;

template <class T>
struct Dot {
  using Value = T;
  using State = T;

  __device__ T read(const RowArgs& args, const RowOffsets& at) const {
    return combined(args.load<T>(operand::input, at), args.load<T>(operand::factor, at), true);
  }
  __device__ T identity() const { return 0; }
  __device__ T merge(T a, T b) const { return combined(a, b, false); }
  __device__ T fold(const Terms<T, 1, 1>& term) const { return term.runs[0][0]; }
  __device__ void finish(const RowArgs& args, const RowOffsets& at, T dot) const {
    T result = combined(alpha, dot, true);
    if (beta != 0) result = merge(result, combined(beta, args.load<T>(operand::addend, at), true));
    args.write(at, result);
  }

  T alpha;
  T beta;
};

// The extents and every operand's strides, for the dims row, column and depth.
struct Matrices {
  __device__ RowOffsets at(RowOffsets batch, std::int64_t row, std::int64_t column,
                           std::int64_t depth) const {
    for (int i = 0; i < max_operands; ++i) {
      batch[i] += row * strides[0][i] + column * strides[1][i] + depth * strides[2][i];
    }
    return batch;
  }

  WideIndexer<max_operands> batches;
  std::int64_t m;
  std::int64_t n;
  Fixed<RowOffsets, 3> strides;
};

template <class T>
__global__ void __launch_bounds__(tile_threads)
    multiply_tiles(__grid_constant__ InPlace<RowArgs> args,
                   __grid_constant__ InPlace<Matrices> matrices, Dot<T> dot) {
  __shared__ Fixed<Fixed<T, tile + 1>, tile_depth> left;
  __shared__ Fixed<Fixed<T, tile + 1>, tile_depth> right;
  const std::int64_t across = (matrices.n + tile - 1) / tile;
  const std::int64_t down = (matrices.m + tile - 1) / tile;
  const RowOffsets batch = matrices.batches.offsets(blockIdx.x / across / down);
  const std::int64_t top = blockIdx.x / across % down * tile;
  const std::int64_t start = blockIdx.x % across * tile;
  const int thread = static_cast<int>(threadIdx.x);
  const int x = thread % tile_lanes;
  const int y = thread / tile_lanes;

  Fixed<Fixed<T, per_thread>, per_thread> sums{};
  for (std::int64_t depth = 0; depth < args.length; depth += tile_depth) {
    OPCERT_NO_UNROLL
    for (int i = thread; i < tile * tile_depth; i += tile_threads) {
      // Neighbouring threads read neighbouring elements of row-major factors.
      const std::int64_t row = top + i / tile_depth;
      const std::int64_t left_depth = depth + i % tile_depth;
      left[i % tile_depth][i / tile_depth] =
          row < matrices.m && left_depth < args.length
              ? args.load<T>(operand::input, matrices.at(batch, row, 0, left_depth))
              : 0;
      const std::int64_t column = start + i % tile;
      const std::int64_t right_depth = depth + i / tile;
      right[i / tile][i % tile] =
          column < matrices.n && right_depth < args.length
              ? args.load<T>(operand::factor, matrices.at(batch, 0, column, right_depth))
              : 0;
    }
    __syncthreads();
    for (int k = 0; k < tile_depth; ++k) {
      OPCERT_UNROLL
      for (int i = 0; i < per_thread * per_thread; ++i) {
        const T term = combined(left[k][y + i / per_thread * tile_lanes],
                                right[k][x + i % per_thread * tile_lanes], true);
        T& sum = sums[i / per_thread][i % per_thread];
        sum = dot.merge(sum, term);
      }
    }
    __syncthreads();
  }
  OPCERT_UNROLL
  for (int i = 0; i < per_thread * per_thread; ++i) {
    const std::int64_t row = top + y + i / per_thread * tile_lanes;
    const std::int64_t column = start + x + i % per_thread * tile_lanes;
    if (row >= matrices.m || column >= matrices.n) continue;
    dot.finish(args, matrices.at(batch, row, column, 0), sums[i / per_thread][i % per_thread]);
  }
}

template <class T>
T scale(const Call& call, const char* name) {
  const opcert_value& value = call.attr(name);
  if (value.kind == OPCERT_VALUE_NONE) return 1;
  if (value.kind != OPCERT_VALUE_REAL) return static_cast<T>(value.integer);
  if (std::is_integral_v<T>) throw Refused(std::string(name) + " must be an integer");
  return static_cast<T>(value.real);
}

using Operands = std::array<View, max_operands>;

// The operands have the shape (..., M, N, K). Without an addend, that one has no dims.
void launch_product(const Call& call, const Operands& views) {
  const Dims& shape = views[operand::input].shape;
  const int rows = shape.size() - 3;
  const RowPlan plan = RowPlan::of(views, 4U << rows, false);
  visit_real_type(plan.via, [&]<class T>(Tag<T>) {
    const Dot<T> dot{scale<T>(call, "alpha"),
                     views[operand::addend].rank() > 0 ? scale<T>(call, "beta") : 0};
    if (plan.rows == 0 || std::min(shape[rows], shape[rows + 1]) < tile / 2) {
      reduce_rows(call, plan, dot);
      return;
    }
    call.note_path(tiled_path);
    const RowPlan batches = RowPlan::of(views, 7U << rows, false);
    Matrices matrices{
        WideIndexer<max_operands>::of(batches.kept), shape[rows], shape[rows + 1], {}};
    for (int i = 0; i < max_operands; ++i) {
      for (int dim = rows; dim < views[i].rank(); ++dim) {
        matrices.strides[dim - rows][i] = views[i].strides[dim];
      }
    }
    const std::int64_t tiles =
        batches.rows * ceil_div(matrices.m, tile) * ceil_div(matrices.n, tile);
    enqueue(call, multiply_tiles<T>, grid_of(tiles, tile_threads), RowArgs::of(plan, {}), matrices,
            dot);
  });
}

// `a` is (..., M, K), `columns` is (..., N, K), and `out` and an addend are (..., M, N).
void multiply(const Call& call, const View& a, const View& columns,
              const std::optional<View>& addend, const View& out) {
  const int rank = out.rank();
  const auto spread = [&](const View& factor, int kept) {
    Dims shape = out.shape;
    shape[rank - 2] = shape[kept];
    shape.back() = a.shape.back();
    return factor.expanded(shape);
  };
  const View left = spread(a, rank - 2);
  const View right = spread(columns, rank - 1);
  if constexpr (on_gpu) {
    if (is_floating(out.dtype) &&
        multiply_with_cublas(call, {left, right, out, addend, scale<double>(call, "alpha"),
                                    scale<double>(call, "beta")})) {
      return;
    }
  }
  if (rank < max_rank) {
    Dims whole = out.shape;
    whole.push_back(a.shape.back());
    const auto widened = [&](const View& view, int dim) {
      return view.unsqueezed(dim).expanded(whole);
    };
    return launch_product(call,
                          {widened(left, rank - 1), widened(out, rank), widened(right, rank - 2),
                           addend ? widened(*addend, rank) : View{}});
  }
  // No view has room for a further dim, so the shortest of the batch is taken apart.
  const auto dim = static_cast<int>(std::min_element(out.shape.begin(), out.shape.end() - 2) -
                                    out.shape.begin());
  for (std::int64_t i = 0; i < out.shape[dim]; ++i) {
    const auto part = [&](const View& view) {
      View slice = view.sliced(dim, i, 1);
      slice.shape.erase(dim);
      slice.strides.erase(dim);
      return slice;
    };
    multiply(call, part(left), part(right), addend ? std::optional(part(*addend)) : addend,
             part(out));
  }
}

// A factor may be a vector, whose dim the result lacks. `columns` is (..., N, K) or (K).
void product_of(const Call& call, const View& a, const View& columns, std::optional<View> addend) {
  require(a.rank() > 0 && columns.rank() > 0, "a factor cannot be 0-dim");
  require(a.shape.back() == columns.shape.back(), "the factors' inner extents differ");
  require(columns.dtype == a.dtype && (!addend || addend->dtype == a.dtype),
          "the inputs differ in dtype");
  require(a.dtype != boolean, "the inputs cannot be bool");
  const auto batch_of = [](const View& factor) {
    return Dims(std::span(factor.shape.data(), std::max(factor.rank() - 2, 0)));
  };
  Dims shape = broadcast_shapes(batch_of(a), batch_of(columns));
  const int rows = shape.size();
  for (const View* factor : {&a, &columns}) {
    if (factor->rank() > 1) shape.push_back(factor->shape[factor->rank() - 2]);
  }
  if (addend) addend = addend->expanded(shape);
  const View out = call.result(a.dtype, shape);
  require(!share_memory(out, a) && !share_memory(out, columns) &&
              !(addend && share_memory(out, *addend) && !same_elements(out, *addend)),
          "out shares memory with an input");
  const auto as_matrices = [&](View view) {
    if (a.rank() == 1) view = view.unsqueezed(rows);
    return columns.rank() == 1 ? view.unsqueezed(rows + 1) : view;
  };
  multiply(call, a, columns, addend ? std::optional(as_matrices(*addend)) : addend,
           as_matrices(out));
}

template <int rank, bool has_addend>
void product_op(const Call& call) {
  const View a = call.tensor(has_addend ? 1 : 0);
  const View b = call.tensor(has_addend ? 2 : 1);
  require(a.rank() == rank && b.rank() == rank, "a factor has another rank");
  require(rank == 2 || a.shape[0] == b.shape[0], "the factors' batches differ");
  product_of(call, a, b.transposed(), has_addend ? std::optional(call.tensor(0)) : std::nullopt);
}

void matmul(const Call& call) {
  const View b = call.tensor(1);
  product_of(call, call.tensor(0), b.rank() > 1 ? b.transposed() : b, std::nullopt);
}

void linear(const Call& call) {
  require(call.tensor(1).rank() <= 2, "the weight must be a matrix or a vector");
  product_of(call, call.tensor(0), call.tensor(1), optional_tensor(call, 2));
}

}  // namespace

Family product_family() {
  return {{{"mm", product_op<2, false>},
           {"bmm", product_op<3, false>},
           {"addmm", product_op<2, true>},
           {"baddbmm", product_op<3, true>},
           {"matmul", matmul},
           {"linear", linear}},
          {reduce_paths[0], tiled_path},
          {cublas_path, staged_cublas_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
