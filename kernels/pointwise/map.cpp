// Promotes and broadcasts the inputs of a pointwise call.
#include <opcert/kernels/pointwise/map.h>

#include <array>
#include <optional>
#include <string>

namespace opcert::kernels {
namespace {

bool is_mask(const Signature& signature, int input) {
  return ((signature.bool_inputs >> input) & 1U) != 0;
}

bool is_absent(const Call& call, const Signature& signature, int input) {
  return signature.optional_inputs && call.input(input).kind == OPCERT_VALUE_NONE;
}

// The dtype that a plain number counts as.
DType number_dtype(const opcert_value& value) {
  switch (value.kind) {
    case OPCERT_VALUE_BOOL: return boolean;
    case OPCERT_VALUE_INTEGER: return i64;
    case OPCERT_VALUE_REAL: return f32;
    case OPCERT_VALUE_COMPLEX: return c64;
    default: throw Refused("an argument is neither a tensor nor a number");
  }
}

std::optional<DType> outrank(std::optional<DType> high, std::optional<DType> low) {
  if (!high || !low) return high ? high : low;
  if (category(*high) >= category(*low)) return high;
  return is_floating(*high) ? promote(*high, c64) : *low;
}

DType compute_dtype(DType common) {
  if (!is_inexact(common)) return i64;
  return size_of(common) == 2 ? f32 : common;
}

// A value that passes through the compute type has been rounded to it already.
Access access(DType stored, DType via, DType common) {
  return {stored, via == compute_dtype(common) ? stored : via};
}

}  // namespace

Number Number::of(const opcert_value& value) {
  if (!is_inexact(number_dtype(value))) return {value.integer, {}, i64};
  return {0, {value.real, value.kind == OPCERT_VALUE_COMPLEX ? value.imaginary : 0}, c128};
}

DType promoted_dtype(const Call& call, const Signature& signature) {
  std::array<std::optional<DType>, 3> ranks;  // tensors, 0-dim tensors, numbers
  for (int i = 0; i < signature.arity; ++i) {
    if (is_mask(signature, i) || is_absent(call, signature, i)) continue;
    const bool is_tensor = call.input(i).kind == OPCERT_VALUE_TENSOR;
    const View view = is_tensor ? call.tensor(i) : View{.dtype = number_dtype(call.input(i))};
    std::optional<DType>& rank = is_tensor ? ranks[view.rank() > 0 ? 0 : 1] : ranks[2];
    rank = promote(rank.value_or(view.dtype), view.dtype);
  }
  const DType dtype = outrank(ranks[0], outrank(ranks[1], ranks[2])).value_or(boolean);
  return signature.integers_to_float && !is_inexact(dtype) ? f32 : dtype;
}

void check_aliasing(const View& out, const View& input) {
  if (!same_elements(out, input) && share_memory(out, input)) {
    throw Refused("out overlaps an input without being the same view");
  }
}

Map plan_map(const Call& call, const Signature& signature) {
  return plan_map(call, signature, promoted_dtype(call, signature));
}

Map plan_map(const Call& call, const Signature& signature, DType common) {
  Map map{.common = common};
  if (!signature.dtypes.contains(common)) {
    throw Refused("not defined for dtype " + std::string(name(common)));
  }

  std::array<View, max_operands> views;
  Dims shape;
  bool needs_cast = !DTypeSet{f16, bf16, f32}.contains(common);
  for (int i = 1; i <= signature.arity; ++i) {
    const bool mask = is_mask(signature, i - 1);
    if (signature.arity > 1 && !mask && call.input(i - 1).kind != OPCERT_VALUE_TENSOR) {
      map.numbers[i] =
          is_absent(call, signature, i - 1) ? Number{0, {}, i64} : Number::of(call.input(i - 1));
      const bool rounds = signature.predicate || !is_inexact(common);
      map.accesses[i] =
          access(map.numbers[i].dtype, rounds ? common : compute_dtype(common), common);
      views[i].dtype = common;
      continue;
    }
    views[i] = call.tensor(i - 1);
    if (mask && views[i].dtype != boolean) throw Refused("the mask must have dtype bool");
    map.accesses[i] = access(views[i].dtype, mask ? boolean : common, common);
    needs_cast = needs_cast || (!mask && views[i].dtype != common);
    shape = broadcast_shapes(shape, views[i].shape);
  }

  const DType result = signature.predicate ? boolean : common;
  views[0] = call.result(result, shape, signature.out);
  map.accesses[0] = access(views[0].dtype, result, common);
  if (shape.product() == 0) return map;
  for (int i = 1; i <= signature.arity; ++i) {
    views[i] = views[i].expanded(shape);
    if (views[i].data != nullptr) check_aliasing(views[0], views[i]);
  }
  map.loop = Loop::over(std::span(views).first(signature.arity + 1));
  map.path = needs_cast || views[0].dtype != result ? Path::general : choose_path(map.loop);
  call.note_path(pointwise_paths[static_cast<int>(map.path)]);
  return map;
}

}  // namespace opcert::kernels
