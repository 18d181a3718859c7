// Reads the dims of a call, merges them into rows, and asks for results.
#include <opcert/kernels/rows/plan.h>

#include <algorithm>
#include <cstdlib>
#include <string>

namespace opcert::kernels {
namespace {

using Views = std::array<View, max_operands>;

// From the innermost.
Dims order_of(const View& input, unsigned axes, bool ordered) {
  Dims order;
  for (int dim = input.rank() - 1; dim >= 0; --dim) {
    if ((axes >> dim & 1U) == 0 || input.shape[dim] == 1) continue;
    int place = order.size();
    while (!ordered && place > 0 &&
           std::abs(input.strides[order[place - 1]]) > std::abs(input.strides[dim])) {
      --place;
    }
    order.insert(place, dim);
  }
  return order;
}

Loop loop_over(const Views& views, unsigned axes, bool ordered) {
  const View& input = views[operand::input];
  const Dims order = order_of(input, axes, ordered);
  Loop loop{.operands = max_operands};
  for (const std::int64_t dim : order) {
    const auto stride = [&](int i) { return views[i].data != nullptr ? views[i].strides[dim] : 0; };
    bool merges = loop.rank() > 0;
    for (int i = 0; merges && i < max_operands; ++i) {
      merges = stride(i) == loop.strides[i].back() * loop.shape.back();
    }
    if (merges) {
      loop.shape.back() *= input.shape[dim];
      continue;
    }
    loop.shape.push_back(input.shape[dim]);
    for (int i = 0; i < max_operands; ++i) loop.strides[i].push_back(stride(i));
  }
  for (int i = 0; i < max_operands; ++i) {
    loop.data[i] = views[i].data;
    if (order.empty()) loop.strides[i].push_back(0);
  }
  if (order.empty()) loop.shape.push_back(1);
  return loop;
}

unsigned axis_bit(std::int64_t dim, int rank) { return 1U << wrap_dim(dim, std::max(rank, 1)); }

}  // namespace

RowPlan RowPlan::of(const Views& views, unsigned axes, bool ordered) {
  RowPlan plan{.kept = loop_over(views, ~axes, false),
               .along = loop_over(views, axes, ordered),
               .via = views[operand::input].dtype};
  for (int i = 0; i < max_operands; ++i) plan.dtypes[i] = views[i].dtype;
  plan.rows = plan.kept.numel();
  plan.length = plan.along.numel();
  return plan;
}

Dims row_numbering(const View& input, unsigned axes) {
  Dims strides = Dims::filled(input.rank(), 0);
  std::int64_t stride = 1;
  for (const std::int64_t dim : order_of(input, ~axes, false)) {
    strides[dim] = stride;
    stride *= input.shape[dim];
  }
  return strides;
}

std::optional<DType> asked_dtype(const Call& call) {
  const opcert_value& value = call.attr("dtype");
  if (value.kind == OPCERT_VALUE_NONE) return std::nullopt;
  for (const DType dtype : all_dtypes.list()) {
    if (value.kind == OPCERT_VALUE_TEXT && name(dtype) == value.text) return dtype;
  }
  throw Refused("dtype must be the short name of a dtype");
}

DType accumulated_dtype(const Call& call) {
  if (const std::optional<DType> asked = asked_dtype(call)) return *asked;
  if (call.has_out()) return call.out().dtype;
  const DType input = call.tensor(0).dtype;
  return is_inexact(input) ? input : i64;
}

unsigned one_axis(const Call& call) {
  if (call.attr("dim").kind == OPCERT_VALUE_NONE) throw Refused("dim is missing");
  return axis_bit(call.integer("dim", 0), call.tensor(0).rank());
}

unsigned reduced_axes(const Call& call, bool empty_is_all) {
  const auto dims = call.integers("dim");
  if (!dims || (dims->empty() && empty_is_all)) return ~0U;
  unsigned axes = 0;
  for (const std::int64_t dim : *dims) {
    const unsigned bit = axis_bit(dim, call.tensor(0).rank());
    if ((axes & bit) != 0) throw Refused("dim " + std::to_string(dim) + " is repeated");
    axes |= bit;
  }
  return axes;
}

RowPlan plan_reduction(const Call& call, unsigned axes, DType dtype, OutDType rule, bool ordered,
                       int result) {
  const View input = call.tensor(0);
  const bool keepdim = call.integer("keepdim", 0) != 0;
  const auto reduced = [&](int dim) { return (axes >> dim & 1U) != 0; };
  Dims shape;
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (!reduced(dim) || keepdim) shape.push_back(reduced(dim) ? 1 : input.shape[dim]);
  }
  View out = call.result(dtype, shape, rule, result);
  if (share_memory(out, input)) throw Refused("out shares memory with the input");
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (!reduced(dim)) continue;
    if (!keepdim) out = out.unsqueezed(dim);
    out.strides[dim] = 0;
  }
  return RowPlan::of({input, out}, axes, ordered);
}

void require_floating(DType dtype) {
  if (is_complex(dtype)) throw Unsupported("there is no kernel for complex numbers");
  if (!is_floating(dtype)) {
    throw Refused("the dtype must be floating, not " + std::string(name(dtype)));
  }
}

}  // namespace opcert::kernels
