// cumsum and cumprod. Where rows are cut into chunks, a first launch finds each chunk's total, the
// totals are scanned as a tensor of their own, and a last launch starts each chunk from its carry.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/rows/rows.h>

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

// Scans the vectors of a warp's lanes, end to end, from `carry`, which it moves past them.
template <int width>
__device__ __forceinline__ void scan_warp(const Scan<float>& scan, int lane,
                                          Run<float, width>& values, float& carry) {
  OPCERT_UNROLL
  for (int c = 1; c < width; ++c) values[c] = scan(values[c - 1], values[c]);
  float through = values[width - 1];
  OPCERT_UNROLL
  for (int distance = 1; distance < warp_lanes; distance *= 2) {
    const float earlier = __shfl_up_sync(whole_warp, through, distance);
    if (lane >= distance) through = scan(earlier, through);
  }
  // Lane 0 has no lane before it, and gets the whole warp's total.
  const float rotated = __shfl_sync(whole_warp, through, (lane + warp_lanes - 1) % warp_lanes);
  const float before = lane == 0 ? carry : scan(carry, rotated);
  OPCERT_UNROLL
  for (int c = 0; c < width; ++c) values[c] = scan(before, values[c]);
  carry = scan(carry, __shfl_sync(whole_warp, rotated, 0));
}

template <class Stored>
__global__ void scan_lanes(__grid_constant__ InPlace<RowArgs> args, Scan<float> scan) {
  constexpr int width = vector_width<Stored>;
  constexpr int step = warp_lanes * width;
  const Share share = args.share(thread_index() / warp_lanes);
  if (share.part == args.split.parts) return;
  const int lane = static_cast<int>(threadIdx.x % warp_lanes);
  const RowOffsets row = args.kept.offsets(share.row);
  const Stored* const source = args.address<Stored>(operand::input, row);
  Stored* const target = args.address<Stored>(operand::out, row);
  const std::int64_t end = args.chunk_end(share.part);
  float carry = scan.carry(args, share.row, share.part);
  OPCERT_NO_UNROLL
  for (std::int64_t begin = share.part * args.split.chunk; begin < end; begin += in_flight * step) {
    const std::int64_t i = begin + lane * width;
    Run<Vector<Stored>, in_flight> vectors{};
    OPCERT_UNROLL
    for (int k = 0; k < in_flight; ++k) {
      if (i + k * step < end) vectors[k] = read_vector(source + i + k * step);
    }
    OPCERT_UNROLL
    for (int k = 0; k < in_flight; ++k) {
      // Only a row's last chunk ends inside a step, and nothing is carried on from that one.
      if (begin + k * step >= end) continue;
      Run<float, width> values = widened(vectors[k]);
      scan_warp(scan, lane, values, carry);
      if (scan.writes && i + k * step < end) write_vector(target + i + k * step, values);
    }
  }
  if (lane == 0) scan.keep(args, share.row, share.part, carry);
}

template <class Stored>
__global__ void scan_columns(__grid_constant__ InPlace<RowArgs> args, Scan<float> scan) {
  constexpr int width = vector_width<Stored>;
  const Share share = args.share(thread_index(), width);
  if (share.part == args.split.parts) return;
  const RowOffsets row = args.kept.offsets(share.row);
  const Stored* const source = args.address<Stored>(operand::input, row);
  Stored* const target = args.address<Stored>(operand::out, row);
  const RowOffsets strides = args.along.strides[0];
  const std::int64_t end = args.chunk_end(share.part);
  Run<float, width> totals;
  OPCERT_UNROLL
  for (int c = 0; c < width; ++c) totals[c] = scan.carry(args, share.row + c, share.part);
  OPCERT_NO_UNROLL
  for (std::int64_t i = share.part * args.split.chunk; i < end; i += in_flight) {
    Run<Vector<Stored>, in_flight> vectors{};
    OPCERT_UNROLL
    for (int k = 0; k < in_flight; ++k) {
      if (i + k < end) vectors[k] = read_vector(source + (i + k) * strides[operand::input]);
    }
    OPCERT_UNROLL
    for (int k = 0; k < in_flight; ++k) {
      if (i + k >= end) continue;
      OPCERT_UNROLL
      for (int c = 0; c < width; ++c) totals[c] = scan(totals[c], convert<float>(vectors[k][c]));
      if (scan.writes) write_vector(target + (i + k) * strides[operand::out], totals);
    }
  }
  OPCERT_UNROLL
  for (int c = 0; c < width; ++c) scan.keep(args, share.row + c, share.part, totals[c]);
}

template <class T>
void launch_scan(const Call& call, const RowArgs& args, RowPath path, const Scan<T>& scan) {
  const std::int64_t shares = args.rows * args.split.parts;
  if (path == RowPath::general) {
    enqueue(call, scan_general<T>, threads_for(shares), args, scan);
  } else if constexpr (std::is_same_v<T, float>) {
    visit_vector_dtype(args.dtypes[operand::input], [&]<class Stored>(Tag<Stored>) {
      if (path == RowPath::lanes) {
        return enqueue(call, scan_lanes<Stored>, warps_for(shares), args, scan);
      }
      enqueue(call, scan_columns<Stored>, threads_for(shares / vector_width<Stored>), args, scan);
    });
  }
}

template <class T>
void scan_rows(const Call& call, const RowPlan& plan, bool multiplies) {
  const RowPath path = plan.path(true);
  call.note_path(scan_paths[static_cast<int>(path)]);
  RowSplit split = plan.split(path, resident_threads());
  // Two parts would read the input twice for little gain.
  if (split.parts <= 2) split = {.chunk = plan.length};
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
