#include <opcert/specs/rules.h>

#include <opcert/specs/strfmt.h>

#include <array>
#include <utility>

namespace opcert {

Param tensor_param(std::string name) { return {.name = std::move(name)}; }

Param attr_param(std::string name, ParamType type, std::optional<Attr> fallback) {
  const bool optional = fallback && std::holds_alternative<std::monostate>(*fallback);
  return {
      .name = std::move(name), .type = type, .fallback = std::move(fallback), .optional = optional};
}

Param keyword_param(std::string name, ParamType type, Attr fallback) {
  Param param = attr_param(std::move(name), type, std::move(fallback));
  param.keyword_only = true;
  return param;
}

std::optional<int> wrap_axis(std::int64_t axis, int rank) {
  rank = std::max(rank, 1);
  if (axis < -rank || axis >= rank) return std::nullopt;
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Inference axis_out_of_range(std::int64_t axis, int rank) {
  return Inference::invalid(strfmt("dim {} is out of range for rank {}", axis, rank));
}

std::optional<Dims> broadcast_shapes(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Dims shape = a;
  for (int dim = 0; dim < b.size(); ++dim) {
    std::int64_t& extent = shape[a.size() - b.size() + dim];
    if (extent == 1) extent = b[dim];
    if (b[dim] != 1 && b[dim] != extent) return std::nullopt;
  }
  return shape;
}

DType result_type(std::span<const InputSpec> inputs) {
  constexpr std::array<DType, 4> of_number{boolean, i64, f32, c64};
  std::array<std::optional<DType>, 3> by_rank;  // plain numbers, 0-dim tensors, tensors
  for (const InputSpec& input : inputs) {
    if (input.kind == InputSpec::Kind::absent) continue;
    const int rank = input.is_tensor() ? 1 + static_cast<int>(!input.shape().empty()) : 0;
    const DType dtype = input.is_tensor() ? input.dtype : of_number[input.scalar.index()];
    by_rank[rank] = promote(by_rank[rank].value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType>& higher : by_rank) {
    if (!higher) continue;
    if (!result || category(*higher) >= category(*result)) {
      result = higher;
    } else if (is_floating(*higher)) {
      result = *higher == f64 ? c128 : c64;  // complex, at the higher rank's precision
    }
  }
  return result.value_or(f32);
}

std::optional<DType> natural_dtype(const OpSpec& op, const Case& test) {
  const Case bare{.op = test.op, .call = test.call, .attrs = test.attrs, .inputs = test.inputs};
  const Inference inference = op.rule(bare, resolve_attrs(op, bare));
  if (inference.results.empty()) return std::nullopt;
  return inference.results[0].dtype;
}

}  // namespace opcert
