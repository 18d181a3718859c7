#include <opcert/specs/signature/drawing.h>

#include <opcert/specs/signature/contents.h>

namespace opcert {

Binding binding_of(const Draw& draw) { return {draw.shape(), draw.extents()}; }

Dims drawn_shape(const Signature& signature, int input, Draw& draw, bool broadcast) {
  const Shape& declared = signature.inputs[input].shape;
  Dims shape = shape_at(declared, binding_of(draw)).value_or(Dims{});
  if (!broadcast) return shape;
  const auto may_be_one = [&](int dim) {
    const int named = dim - (shape.size() - declared.named_rank());
    return named < 0 ? declared.batch_broadcasts : declared.extents[named].broadcasts;
  };
  Dims open;
  for (int dim = 0; dim < shape.size(); ++dim) {
    if (may_be_one(dim)) open.push_back(dim);
  }
  if (open.empty()) return shape;
  Random& random = draw.random();
  const std::int64_t certain = random.pick(open);
  for (const std::int64_t dim : open) {
    if (dim == certain || random.chance(0.35)) shape[dim] = 1;
  }
  while (!shape.empty() && shape[0] == 1 && may_be_one(0) && random.chance(0.6)) shape.erase(0);
  return shape;
}

void draw_input(const Signature& signature, Draw& draw, bool broadcast) {
  const auto input = static_cast<int>(draw.inputs().size());
  const Operand& operand = signature.inputs[input];
  const Dims shape = drawn_shape(signature, input, draw, broadcast);
  const DType dtype = operand.dtype.value_or(draw.dtype());
  Random& random = draw.random();
  if (operand.contents.kind == Contents::Kind::mask) {
    const double share = random.pick({0.1, 0.5, 0.5, 0.9});
    return draw.tensor(shape, dtype,
                       DataSpec::of(DataKind::bernoulli, share, 0, random.bits() >> 40U));
  }
  if (operand.contents.kind >= Contents::Kind::indices) {
    const std::int64_t limit = operand.contents.limit.value(draw.extents()).value_or(0);
    if (!holds(dtype,
               limit - (operand.contents.kind == Contents::Kind::indices && limit > 0 ? 1 : 0))) {
      draw.reject();
    }
  }
  if (!has_structure(operand.contents)) return draw.tensor(shape, dtype);
  const auto integers = draw_integers(signature, draw.extents(), draw.inputs(), shape, random);
  if (!integers) draw.reject();
  draw.tensor(shape, dtype, integers ? DataSpec::custom(integers->converted(dtype)) : DataSpec{});
}

void set_following(const Signature& signature, const Binding& binding, Attrs& attrs) {
  for (const Attribute& attribute : signature.attrs) {
    Integers values;
    for (const Shape::Extent& extent : attribute.follows.extents) {
      values.push_back(extent.size.value(binding.extents).value_or(0));
    }
    if (!values.empty()) attrs.set(attribute.name, values.size() > 1 ? Attr(values) : values[0]);
  }
}

void draw_following(const Signature& signature, Draw& draw) {
  Attrs attrs;
  set_following(signature, binding_of(draw), attrs);
  for (const auto& [name, value] : attrs) draw.attr(name, value);
}

}  // namespace opcert
