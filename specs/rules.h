// The pieces that ops' signatures and rules are written with.
#pragma once

#include <opcert/specs/op_spec.h>

#include <optional>
#include <span>
#include <string>

namespace opcert {

Param tensor_param(std::string name);
// Without a default the attribute is required; with a default of None it may be None.
Param attr_param(std::string name, ParamType type, std::optional<Attr> fallback = std::nullopt);
Param keyword_param(std::string name, ParamType type, Attr fallback);

inline const Attr none{};

// An axis in [-rank, rank) counted from the front; nothing if it is outside. As in PyTorch, a 0-dim
// tensor has the axes 0 and -1.
std::optional<int> wrap_axis(std::int64_t axis, int rank);
Inference axis_out_of_range(std::int64_t axis, int rank);

// The shape that both broadcast to; nothing if there is none.
std::optional<Dims> broadcast_shapes(const Dims& a, const Dims& b);

// As torch.result_type: tensors outrank 0-dim tensors, which outrank plain numbers, unless the
// lower rank has the higher category. Absent inputs do not count.
DType result_type(std::span<const InputSpec> inputs);

// The dtype of the first result if the call had no `out`, which for a sum also sets the dtype to
// compute in. Nothing if that call is invalid.
std::optional<DType> natural_dtype(const OpSpec& op, const Case& test);

}  // namespace opcert
