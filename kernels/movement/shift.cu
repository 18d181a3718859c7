// roll, fft_fftshift and fft_ifftshift: any number of dims in one launch.
#include <opcert/kernels/core/element.h>
#include <opcert/kernels/core/family.h>

#include <string>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

struct GeneralShift {
  void* out;
  const void* x;
  DType dtype;
  int rank;
  std::int64_t count;
  std::int64_t flat;
  Fixed<std::int64_t, max_rank> shape, shifts, out_strides, strides;
};

__global__ void shift_general(__grid_constant__ InPlace<GeneralShift> args) {
  std::int64_t to_index = thread_index();
  if (to_index >= args.count) return;
  std::int64_t from_index = to_index - args.flat + (to_index < args.flat ? args.count : 0);
  std::int64_t to = 0;
  std::int64_t from = 0;
  for (int dim = args.rank - 1; dim >= 0; --dim) {
    const std::int64_t extent = args.shape[dim];
    const std::int64_t position = from_index % extent - args.shifts[dim];
    to += to_index % extent * args.out_strides[dim];
    from += (position < 0 ? position + extent : position) * args.strides[dim];
    to_index /= extent;
    from_index /= extent;
  }
  copy_elements(args.out, to, 0, args.dtype, args.x, from, 0, args.dtype, 1);
}

// Element i of a dim moves to i + shifts[dim]; then that of the flattened tensor to i + flat.
void shift(const Call& call, const View& x, const Dims& shifts, std::int64_t flat) {
  const View out = call.result(x.dtype, x.shape);
  if (share_memory(out, x)) throw Refused("out overlaps the input");
  if (x.numel() == 0) return;
  GeneralShift args{out.data, x.data, x.dtype, x.rank(), x.numel(), flat};
  for (int dim = 0; dim < x.rank(); ++dim) {
    args.shape[dim] = x.shape[dim];
    args.shifts[dim] = shifts[dim];
    args.out_strides[dim] = out.strides[dim];
    args.strides[dim] = x.strides[dim];
  }
  call.note_path("shift.general");
  enqueue(call, shift_general, threads_for(args.count), args);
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
    shift(call, x, shifts, add_shift(0, amounts[0], x.numel()));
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
  shift(call, x, shifts, 0);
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
  shift(call, x, shifts, 0);
}

}  // namespace

Family shift_family() {
  return {
      {{"roll", roll}, {"fft_fftshift", shift_by_half<1>}, {"fft_ifftshift", shift_by_half<-1>}},
      {"shift.general"}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
