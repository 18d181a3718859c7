// cat, stack, hstack and vstack.
#include <opcert/kernels/core/family.h>
#include <opcert/kernels/core/indexer.h>
#include <opcert/kernels/core/run.h>
#include <opcert/kernels/movement/copy.h>
#include <opcert/kernels/movement/plans.h>

#include <algorithm>
#include <string>
#include <vector>

namespace opcert::kernels::inline OPCERT_RUNTIME {
namespace {

constexpr const char* interleave_path = "join.interleave";

// A thread gathers one vector of the result, so that writes stay whole however narrow the parts.
template <class T>
__global__ void interleave(__grid_constant__ InPlace<Interleave> plan) {
  constexpr int width = run_width(sizeof(T));
  const int first = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x) * width;
  const unsigned mask = present<width>(first, plan.count);
  unsigned row = first;
  int column = split(row, plan.width);
  Run<T, width> run{};
  OPCERT_UNROLL
  for (int k = 0; k < width; ++k) {
    const Interleave::Column& source = plan.columns[column];
    if (((mask >> k) & 1U) != 0) {
      run[k] = reinterpret_cast<const T*>(source.data)[std::int64_t{row} * source.stride];
    }
    if (++column == static_cast<int>(plan.width.divisor)) {
      column = 0;
      ++row;
    }
  }
  store_run<T, width>(reinterpret_cast<T*>(plan.out) + first, 1, mask,
                      same_bits<RunBits<T, width>>(run));
}

// PyTorch lets shape (0,) stand beside inputs of any rank.
bool is_skipped(const View& view) { return view.rank() == 1 && view.shape[0] == 0; }

std::vector<View> inputs_of(const Call& call) {
  if (call.input_count() == 0) throw Refused("the list of tensors is empty");
  return call.tensors();
}

[[noreturn]] void refuse_shapes(const View& a, const View& b) {
  throw Refused("shapes " + shape_text(a.shape) + " and " + shape_text(b.shape) + " do not match");
}

Dims joined_shape(const std::vector<View>& parts, int axis) {
  Dims shape = parts.front().shape;
  shape[axis] = 0;
  for (const View& part : parts) {
    if (part.rank() != shape.size()) refuse_shapes(parts.front(), part);
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (dim != axis && part.shape[dim] != shape[dim]) refuse_shapes(parts.front(), part);
    }
    shape[axis] += part.shape[axis];
  }
  return shape;
}

void write_parts(const Call& call, const View& out, const std::vector<View>& parts, int axis) {
  if (out.numel() == 0) return;
  if (const auto plan = Interleave::of(out, parts, axis)) {
    call.note_path(interleave_path);
    visit_size(out.dtype, [&](auto tag) {
      using T = typename decltype(tag)::Type;
      enqueue(call, interleave<T>, threads_for(ceil_div(plan->count, run_width(sizeof(T)))), *plan);
    });
    return;
  }
  std::vector<Transfer> transfers;
  transfers.reserve(parts.size());
  std::int64_t begin = 0;
  for (const View& part : parts) {
    transfers.push_back({out.sliced(axis, begin, part.shape[axis]), part});
    begin += part.shape[axis];
  }
  copy_views(call, transfers);
}

void join(const Call& call, std::vector<View> parts, std::int64_t dim) {
  DType dtype = parts.front().dtype;
  for (const View& part : parts) {
    if (part.rank() == 0) throw Refused("a tensor without dims cannot be concatenated");
    dtype = promote(dtype, part.dtype);
  }
  std::erase_if(parts, is_skipped);
  if (parts.empty()) {
    call.result(dtype, {0}, OutDType::castable);
    return;
  }
  const int axis = wrap_dim(dim, parts.front().rank());
  const View out = call.result(dtype, joined_shape(parts, axis), OutDType::castable);
  for (const View& part : parts) {
    if (share_memory(out, part)) throw Refused("out overlaps an input");
  }
  write_parts(call, out, parts, axis);
}

void cat(const Call& call) { join(call, inputs_of(call), call.integer("dim", 0)); }

void stack(const Call& call) {
  std::vector<View> parts = inputs_of(call);
  const View first = parts.front();
  const int axis = wrap_dim(call.integer("dim", 0), first.rank() + 1);
  for (const View& part : parts) {
    if (part.shape != first.shape) refuse_shapes(first, part);
  }
  for (View& part : parts) part = part.unsqueezed(axis);
  join(call, std::move(parts), axis);
}

void hstack(const Call& call) {
  std::vector<View> parts = inputs_of(call);
  for (View& part : parts) {
    if (part.rank() == 0) part = part.unsqueezed(0);
  }
  const int axis = parts.front().rank() == 1 ? 0 : 1;
  join(call, std::move(parts), axis);
}

void vstack(const Call& call) {
  std::vector<View> parts = inputs_of(call);
  for (View& part : parts) {
    while (part.rank() < 2) part = part.unsqueezed(0);
  }
  join(call, std::move(parts), 0);
}

}  // namespace

Family join_family() {
  return {{{"cat", cat}, {"stack", stack}, {"hstack", hstack}, {"vstack", vstack}},
          {interleave_path}};
}

}  // namespace opcert::kernels::inline OPCERT_RUNTIME
