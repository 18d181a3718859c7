// mm, bmm and addmm: through tiles in shared memory, or, for a thin result, as one reduction each.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/rows/reduce.h>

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

// The extents and every operand's strides, for the dims batch, row, column and depth.
struct Matrices {
  __device__ RowOffsets at(std::int64_t batch, std::int64_t row, std::int64_t column,
                           std::int64_t depth) const {
    RowOffsets result;
    for (int i = 0; i < max_operands; ++i) {
      result[i] = batch * strides[0][i] + row * strides[1][i] + column * strides[2][i] +
                  depth * strides[3][i];
    }
    return result;
  }

  std::int64_t m;
  std::int64_t n;
  Fixed<RowOffsets, 4> strides;
};

template <class T>
__global__ void __launch_bounds__(tile_threads)
    multiply_tiles(__grid_constant__ InPlace<RowArgs> args,
                   __grid_constant__ InPlace<Matrices> matrices, Dot<T> dot) {
  __shared__ Fixed<Fixed<T, tile + 1>, tile_depth> left;
  __shared__ Fixed<Fixed<T, tile + 1>, tile_depth> right;
  const std::int64_t across = (matrices.n + tile - 1) / tile;
  const std::int64_t down = (matrices.m + tile - 1) / tile;
  const std::int64_t batch = blockIdx.x / across / down;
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

// Every operand as a view of shape (batch, M, N, K).
std::array<View, max_operands> operands(const Call& call, int rank, bool has_addend) {
  const View a = call.tensor(has_addend ? 1 : 0);
  const View b = call.tensor(has_addend ? 2 : 1);
  if (a.rank() != rank || b.rank() != rank || a.shape.back() != b.shape[rank - 2] ||
      (rank == 3 && a.shape[0] != b.shape[0])) {
    throw Refused("shapes " + shape_text(a.shape) + " and " + shape_text(b.shape) +
                  " cannot be multiplied");
  }
  for (const View& input : call.tensors()) {
    if (input.dtype != a.dtype) throw Refused("the inputs differ in dtype");
  }
  if (a.dtype == boolean) throw Refused("the inputs cannot be bool");
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  const View addend = has_addend ? call.tensor(0).expanded(shape) : View{};
  const View out = call.result(a.dtype, shape);
  if (share_memory(out, a) || share_memory(out, b) ||
      (has_addend && share_memory(out, addend) && !same_elements(out, addend))) {
    throw Refused("out shares memory with an input");
  }

  const Dims whole{rank == 3 ? shape[0] : 1, shape[rank - 2], shape.back(), a.shape.back()};
  View columns = b;
  std::swap(columns.shape[rank - 2], columns.shape.back());
  std::swap(columns.strides[rank - 2], columns.strides.back());
  return {a.unsqueezed(rank - 1).expanded(whole), out.unsqueezed(rank).expanded(whole),
          columns.unsqueezed(rank - 2).expanded(whole),
          has_addend ? addend.unsqueezed(rank).expanded(whole) : View{}};
}

template <int rank, bool has_addend>
void product_op(const Call& call) {
  const std::array<View, max_operands> views = operands(call, rank, has_addend);
  const Dims& shape = views[operand::input].shape;
  const RowPlan plan = RowPlan::of(views, 1U << 3, false);
  visit_real_type(plan.via, [&]<class T>(Tag<T>) {
    const Dot<T> dot{scale<T>(call, "alpha"), has_addend ? scale<T>(call, "beta") : 0};
    if (plan.rows == 0 || std::min(shape[1], shape[2]) < tile / 2) {
      reduce_rows(call, plan, dot);
      return;
    }
    call.note_path(tiled_path);
    Matrices matrices{shape[1], shape[2], {}};
    for (int i = 0; i < max_operands; ++i) {
      for (int dim = 0; dim < views[i].rank(); ++dim) {
        matrices.strides[dim][i] = views[i].strides[dim];
      }
    }
    const std::int64_t tiles = shape[0] * ceil_div(shape[1], tile) * ceil_div(shape[2], tile);
    enqueue(call, multiply_tiles<T>, grid_of(tiles, tile_threads), RowArgs::of(plan, {}), matrices,
            dot);
  });
}

}  // namespace

Family product_family() {
  return {
      {{"mm", product_op<2, false>}, {"bmm", product_op<3, false>}, {"addmm", product_op<2, true>}},
      {reduce_paths[0], tiled_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
