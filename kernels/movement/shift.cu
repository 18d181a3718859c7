// roll, fft_fftshift and fft_ifftshift: any number of dims in one launch.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/transfer.h>
#include <opcert/kernels/core/walk.h>
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/movement/plans.h>

#include <string>
#include <vector>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* general_path = "shift.general";
constexpr const char* rows_path = "shift.rows";
constexpr const char* boxes_path = "shift.boxes";

// The position that a shift by `amount` moves to `position`.
template <class Index>
__device__ __forceinline__ Index origin(Index position, Index amount, Index extent) {
  return position - amount + (position < amount ? extent : 0);
}

struct GeneralShift {
  WideIndexer<2> loop;
  Fixed<std::int64_t, max_rank> amounts;
  std::int64_t flat;
  std::int64_t count;
  void* out;
  const void* x;
  DType dtype;
};

__global__ void shift_general(__grid_constant__ InPlace<GeneralShift> shift) {
  if (thread_index() >= shift.count) return;
  std::int64_t index = origin(thread_index(), shift.flat, shift.count);
  std::int64_t from = 0;
  for (int dim = 0; dim < shift.loop.rank; ++dim) {
    const std::int64_t extent = shift.loop.shape[dim];
    from += origin(index % extent, shift.amounts[dim], extent) * shift.loop.strides[dim][1];
    index /= extent;
  }
  const std::int64_t to = shift.loop.offsets(thread_index())[0];
  copy_elements(shift.out, to, 0, shift.dtype, shift.x, from, 0, shift.dtype, 1);
}

template <class T>
__global__ void shift_rows(__grid_constant__ InPlace<Tiling> tiling,
                           __grid_constant__ InPlace<Fixed<int, max_rank>> amounts) {
  constexpr int width = run_width(sizeof(T));
  unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= tiling.total) return;
  const int slot = split(index, tiling.counts[0]);
  int to = 0;
  int from = 0;
  OPCERT_NO_UNROLL
  for (int dim = 0; dim < tiling.outer.rank; ++dim) {
    const Nest::Dim& outer = tiling.outer.dims[dim];
    const int position = split(index, outer.extent);
    const int extent = static_cast<int>(outer.extent.divisor);
    to += position * outer.strides[0];
    from += origin(position, amounts[dim + 1], extent) * outer.strides[1];
  }

  T* const out = element<T>(tiling, 0, to);
  const int extent = tiling.extents[0];
  const int column = first_column<T, width>(tiling, out, slot);
  const unsigned mask = present<width>(column, extent);
  const int step = tiling.strides[1][0];
  // The run's first `wrapped` elements come from the end of the row, and the rest from its start.
  const int wrapped = amounts[0] - column;
  const T* const rest = element<T>(tiling, 1, from - std::int64_t{wrapped} * step);
  const T* const start = wrapped > 0 ? rest + std::int64_t{extent} * step : rest;
  RunBits<T, width> bits;
  // NOLINTNEXTLINE(misc-redundant-expression): only a run of one element can never be cut
  if ((wrapped <= 0 || wrapped >= width) && is_vector<T, width>(start, step, mask)) {
    bits = load_vector<T, width>(start);
  } else {
    Run<T, width> run{};
    OPCERT_UNROLL
    for (int k = 0; k < width; ++k) {
      if (((mask >> k) & 1U) != 0) run[k] = (k < wrapped ? start : rest)[std::int64_t{k} * step];
    }
    bits = same_bits<RunBits<T, width>>(run);
  }
  const int out_step = tiling.strides[0][0];
  store_run<T, width>(out + std::int64_t{column} * out_step, out_step, mask, bits);
}

void enqueue_general(const Call& call, const ShiftPlan& plan, DType dtype) {
  const Loop& loop = plan.loop;
  GeneralShift shift{WideIndexer<2>::of(loop),
                     {},
                     plan.shifts.flat,
                     loop.numel(),
                     loop.data[0],
                     loop.data[1],
                     dtype};
  for (int dim = 0; dim < loop.rank(); ++dim) shift.amounts[dim] = plan.shifts.dims[dim];
  call.note_path(general_path);
  enqueue(call, shift_general, threads_for(shift.count), shift);
}

void enqueue_rows(const Call& call, const ShiftPlan& plan, DType dtype) {
  const Tiling tiling = Tiling::rows_of(plan.loop);
  Fixed<int, max_rank> amounts{};
  for (int dim = 0; dim < plan.loop.rank(); ++dim) {
    amounts[dim] = static_cast<int>(plan.shifts.dims[dim]);
  }
  call.note_path(rows_path);
  visit_size(dtype, [&](auto tag) {
    enqueue(call, shift_rows<typename decltype(tag)::Type>, threads_for(tiling.total), tiling,
            amounts);
  });
}

// Each shifted dim cuts the tensor in two, and the boxes that result are plain copies.
void enqueue_boxes(const Call& call, const View& out, const View& x, const Dims& amounts) {
  std::vector<Transfer> boxes{{out, x}};
  for (int dim = 0; dim < x.rank(); ++dim) {
    const std::int64_t amount = amounts[dim];
    const std::int64_t rest = x.shape[dim] - amount;
    if (amount == 0) continue;
    std::vector<Transfer> halves;
    for (const auto& [target, source] : boxes) {
      halves.push_back({target.sliced(dim, 0, amount), source.sliced(dim, rest, amount)});
      halves.push_back({target.sliced(dim, amount, rest), source.sliced(dim, 0, rest)});
    }
    boxes = std::move(halves);
  }
  call.note_path(boxes_path);
  copy_views(call, boxes);
}

void shift(const Call& call, const View& x, const Shifts& shifts) {
  const View out = call.result(x.dtype, x.shape);
  if (share_memory(out, x)) throw Refused("out overlaps the input");
  if (x.numel() == 0) return;
  const ShiftPlan plan = ShiftPlan::of(out, x, shifts);
  switch (plan.path) {
    case Path::general: return enqueue_general(call, plan, x.dtype);
    case Path::rows: return enqueue_rows(call, plan, x.dtype);
    case Path::tiled: return enqueue_boxes(call, out, x, shifts.dims);
  }
}

// The sum of two shifts, in [0, extent). `total` is in that range already.
std::int64_t add_shift(std::int64_t total, std::int64_t amount, std::int64_t extent) {
  return extent == 0 ? 0 : (total + amount % extent + extent) % extent;
}

void roll(const Call& call) {
  const View x = call.tensor(0);
  const auto amounts = call.integers("shifts").value_or(std::span<const std::int64_t>{});
  const auto dims = call.integers("dims").value_or(std::span<const std::int64_t>{});
  if (amounts.empty()) throw Refused("shifts is empty");
  Dims shifts = Dims::filled(x.rank(), 0);
  if (dims.empty() && amounts.size() == 1) {
    shift(call, x, {shifts, add_shift(0, amounts[0], x.numel())});
    return;
  }
  if (amounts.size() != dims.size()) {
    throw Refused("there are " + std::to_string(amounts.size()) + " shifts for " +
                  std::to_string(dims.size()) + " dims");
  }
  // PyTorch does not look at the dims of an empty tensor.
  for (std::size_t i = 0; i < dims.size() && x.numel() > 0; ++i) {
    const int dim = wrap_dim(dims[i], x.rank());
    shifts[dim] = add_shift(shifts[dim], amounts[i], x.shape[dim]);
  }
  shift(call, x, {shifts});
}

// Moves each chosen dim by half its extent, forward (1) or back (-1).
template <int direction>
void shift_by_half(const Call& call) {
  const View x = call.tensor(0);
  Dims shifts = Dims::filled(x.rank(), 0);
  const auto add = [&](int dim) {
    shifts[dim] = add_shift(shifts[dim], direction * (x.shape[dim] / 2), x.shape[dim]);
  };
  if (const auto dims = call.integers("dim")) {
    if (dims->empty()) throw Refused("dim is an empty list");
    for (const std::int64_t dim : *dims) add(wrap_dim(dim, x.rank()));
  } else {
    for (int dim = 0; dim < x.rank(); ++dim) add(dim);
  }
  shift(call, x, {shifts});
}

}  // namespace

Family shift_family() {
  return {
      {{"roll", roll}, {"fft_fftshift", shift_by_half<1>}, {"fft_ifftshift", shift_by_half<-1>}},
      {general_path, rows_path, boxes_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
