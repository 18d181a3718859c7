// cumsum and cumprod. Where rows are cut into chunks, a first launch finds each chunk's total, the
// totals are scanned as a tensor of their own, and a last launch starts each chunk from its carry.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/rows/places.h>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr std::array scan_paths{"scan.general", "scan.lanes", "scan.columns"};

template <class T>
struct Scan {
  __device__ T identity() const { return multiplies ? 1 : 0; }
  __device__ T operator()(T a, T b) const { return combined(a, b, multiplies); }
  __device__ T carry(const RowArgs& args, std::int64_t row, std::int64_t part) const {
    return writes && part > 0 ? totals[(part - 1) * args.rows + row] : identity();
  }
  __device__ void keep(const RowArgs& args, std::int64_t row, std::int64_t part, T total) const {
    if (!writes) totals[part * args.rows + row] = total;
  }

  T* totals;  // part by part
  bool multiplies;
  bool writes;  // the results; else the totals
};

template <class T>
__global__ void scan_general(__grid_constant__ InPlace<RowArgs> args, Scan<T> scan) {
  const Share share = args.share(thread_index());
  if (share.part == args.split.parts) return;
  const RowOffsets row = args.kept.offsets(share.row);
  const std::int64_t end = args.chunk_end(share.part);
  T total = scan.carry(args, share.row, share.part);
  OPCERT_NO_UNROLL
  for (std::int64_t i = share.part * args.split.chunk; i < end; ++i) {
    const RowOffsets at = args.offsets(row, i);
    total = scan(total, args.read<T>(at));
    if (scan.writes) args.write(at, total);
  }
  scan.keep(args, share.row, share.part, total);
}

// Scans a row's head or tail from `total`, and returns the total after it.
__device__ __forceinline__ float scan_few(const Team& team, const Scan<float>& scan,
                                          std::int64_t first, int count, float total) {
  Batch<1> few = load_batch<1>(team.few(operand::input, first, count));
  OPCERT_UNROLL
  for (int c = 0; c < run_length - 1; ++c) {
    if (c < count) few[0][c] = total = scan(total, few[0][c]);
  }
  if (scan.writes) store_batch(team.few(operand::out, first, count), few);
  return total;
}

// Scans the first `runs` of each lane's runs, in their order in the row, and returns their total.
__device__ __forceinline__ float scan_warp(const Scan<float>& scan, Batch<>& batch, int runs) {
  Run<float, batch_runs> through;
  OPCERT_UNROLL
  for (int k = 0; k < batch_runs; ++k) {
    OPCERT_UNROLL
    for (int c = 1; c < run_length; ++c) batch[k][c] = scan(batch[k][c - 1], batch[k][c]);
    through[k] = k < runs ? batch[k][run_length - 1] : scan.identity();
  }
  OPCERT_NO_UNROLL
  for (int distance = 1; distance < Team::lanes(); distance *= 2) {
    OPCERT_UNROLL
    for (int k = 0; k < batch_runs; ++k) {
      const float earlier = __shfl_up_sync(whole_warp, through[k], distance);
      if (Team::lane() >= distance) through[k] = scan(earlier, through[k]);
    }
  }
  float total = scan.identity();
  OPCERT_UNROLL
  for (int k = 0; k < batch_runs; ++k) {
    const float earlier = __shfl_up_sync(whole_warp, through[k], 1);
    const float before = Team::lane() == 0 ? total : scan(total, earlier);
    OPCERT_UNROLL
    for (int c = 0; c < run_length; ++c) batch[k][c] = scan(before, batch[k][c]);
    total = scan(total, __shfl_sync(whole_warp, through[k], Team::lanes() - 1, Team::lanes()));
  }
  return total;
}

// It has too many sums for each to ask at run time whether it is a product.
template <bool multiplies>
__global__ void __launch_bounds__(most_team_threads)
    scan_lanes(__grid_constant__ InPlace<RowArgs> args, Scan<float> scan) {
  __shared__ Fixed<Fixed<float, warp_lanes>, 2> of_warps;
  scan.multiplies = multiplies;
  const Team team = Team::of(args, operand::out);
  const std::int64_t end = args.chunk_end(blockIdx.y);
  // The first thread has the total before the span, and puts it into the span's first element.
  float carry = scan.carry(args, team.row, blockIdx.y);
  if (team.leads() && blockIdx.y == 0 && team.head > 0) {
    carry = scan_few(team, scan, 0, team.head, carry);
  }
  int turn = 0;  // with two tables, one barrier for each span is enough
  OPCERT_NO_UNROLL
  for (std::int64_t begin = blockIdx.y * args.split.chunk; begin + run_length <= end;
       begin += Team::span(), turn ^= 1) {
    const Place source = team.body(operand::input, begin);
    Batch<> batch = load_batch(source);
    if (threadIdx.x == 0 && source.runs > 0) batch[0][0] = scan(carry, batch[0][0]);
    float total = scan_warp(scan, batch, source.runs);
    if (Team::warps() > 1) {
      if (Team::lane() == 0) of_warps[turn][Team::warp()] = total;
      __syncthreads();
      float before = total = scan.identity();
      OPCERT_NO_UNROLL
      for (int warp = 0; warp < Team::warps(); ++warp) {
        if (warp == Team::warp()) before = total;
        total = scan(total, of_warps[turn][warp]);
      }
      OPCERT_UNROLL
      for (int k = 0; k < batch_runs; ++k) {
        OPCERT_UNROLL
        for (int c = 0; c < run_length; ++c) batch[k][c] = scan(before, batch[k][c]);
      }
    }
    if (source.runs > 0) carry = total;
    if (scan.writes) store_batch(team.body(operand::out, begin), batch);
  }
  if (!team.leads()) return;
  if (blockIdx.y + 1 == gridDim.y && team.tail() < team.length) {
    carry = scan_few(team, scan, team.tail(), static_cast<int>(team.length - team.tail()), carry);
  }
  scan.keep(args, team.row, blockIdx.y, carry);
}

// Replaces each cell of a column by the total before it, and returns the total after the last.
__device__ __forceinline__ float scan_cells(const Scan<float>& scan, float* column, float total) {
  // The rest of the block waits for this, so several loads are under way at once.
  constexpr int together = 8;
  const int lines = static_cast<int>(blockDim.y);
  OPCERT_NO_UNROLL
  for (int line = 0; line < lines; line += together) {
    Run<float, together> own;
    OPCERT_UNROLL
    for (int k = 0; k < together; ++k) {
      own[k] = line + k < lines ? column[(line + k) * Strip::pitch()] : scan.identity();
    }
    OPCERT_UNROLL
    for (int k = 0; k < together; ++k) {
      if (line + k < lines) column[(line + k) * Strip::pitch()] = total;
      total = scan(total, own[k]);
    }
  }
  return total;
}

// Has shared memory for a total in each cell of the strip, and for a line of carries.
__global__ void __launch_bounds__(most_strip_threads, 2)
    scan_columns(__grid_constant__ InPlace<RowArgs> args, Scan<float> scan) {
  const Strip strip = Strip::of(args);
  float* const cells = dynamic_shared<float>();
  float* const carries = cells + Strip::threads() * run_length;
  const auto each_column = [&](auto visit) {
    OPCERT_NO_UNROLL
    for (int i = Strip::thread(); i < strip.width; i += Strip::threads()) visit(i);
  };
  each_column([&](int i) { carries[i] = scan.carry(args, strip.row + i, blockIdx.y); });
  const std::int64_t end = args.chunk_end(blockIdx.y);
  OPCERT_NO_UNROLL
  for (std::int64_t begin = blockIdx.y * args.split.chunk; begin < end; begin += Strip::span()) {
    // Positions past the end spoil only the last part's total, from which nothing goes on.
    Batch<> batch = load_batch(strip.body(operand::input, begin));
    OPCERT_UNROLL
    for (int c = 0; c < run_length; ++c) {
      OPCERT_UNROLL
      for (int k = 1; k < batch_runs; ++k) batch[k][c] = scan(batch[k - 1][c], batch[k][c]);
      cells[strip.cell(c)] = batch[batch_runs - 1][c];
    }
    __syncthreads();
    each_column([&](int i) { carries[i] = scan_cells(scan, cells + i, carries[i]); });
    __syncthreads();
    OPCERT_UNROLL
    for (int c = 0; c < run_length; ++c) {
      const float before = cells[strip.cell(c)];
      OPCERT_UNROLL
      for (int k = 0; k < batch_runs; ++k) batch[k][c] = scan(before, batch[k][c]);
    }
    if (scan.writes) store_batch(strip.body(operand::out, begin), batch);
  }
  each_column([&](int i) { scan.keep(args, strip.row + i, blockIdx.y, carries[i]); });
}

template <class T>
void launch_scan(const Call& call, const RowArgs& args, RowPath path, const Scan<T>& scan) {
  const RowSplit& split = args.split;
  if (path == RowPath::general) {
    enqueue(call, scan_general<T>, threads_for(args.rows * split.parts), args, scan);
  } else if constexpr (std::is_same_v<T, float>) {
    if (path == RowPath::lanes) {
      const auto kernel = scan.multiplies ? scan_lanes<true> : scan_lanes<false>;
      return enqueue(call, kernel, grid_for(split), args, scan);
    }
    const std::size_t bytes = cell_bytes<float>(split) / split.down * (split.down + 1);
    enqueue(call, scan_columns, grid_for(split, bytes), args, scan);
  }
}

template <class T>
void scan_rows(const Call& call, const RowPlan& plan, bool multiplies) {
  const RowPath path = plan.path(RowWork::scan);
  call.note_path(scan_paths[static_cast<int>(path)]);
  const RowSplit split = plan.split(path, RowWork::scan, multiprocessor_count());
  const RowArgs args = RowArgs::of(plan, split);
  T* totals = nullptr;
  if (split.parts > 1) {
    totals = scratch_for<T>(call, plan.rows * split.parts);
    launch_scan(call, args, path, Scan<T>{totals, multiplies, false});
    const DType dtype = std::is_integral_v<T> ? i64 : sizeof(T) == 4 ? f32 : f64;
    const View view{
        reinterpret_cast<char*>(totals), dtype, {split.parts, plan.rows}, {plan.rows, 1}};
    scan_rows<T>(call, RowPlan::of({view, view}, 1, true), multiplies);
  }
  launch_scan(call, args, path, Scan<T>{totals, multiplies, true});
}

template <bool multiplies>
void scan_op(const Call& call) {
  const View input = call.tensor(0);
  const unsigned axis = one_axis(call);
  const DType dtype = accumulated_dtype(call);
  if (dtype == boolean) throw Refused("there is no scan in bool");
  const View out = call.result(dtype, input.shape);
  if (share_memory(out, input) && !same_elements(out, input)) {
    throw Refused("out shares memory with the input");
  }
  if (input.numel() == 0) return;
  RowPlan plan = RowPlan::of({input, out}, axis, true);
  plan.via = dtype;
  visit_real_type(dtype, [&]<class T>(Tag<T>) { scan_rows<T>(call, plan, multiplies); });
}

}  // namespace

Family scan_family() {
  return {{{"cumsum", scan_op<false>}, {"cumprod", scan_op<true>}},
          {scan_paths.begin(), scan_paths.end()}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
