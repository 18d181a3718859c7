// copy: out.copy_(src), from any layout and dtype to any other.
#include <opcert/specs/draw.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/rules.h>

namespace opcert {
namespace {

Inference copy_rule(const Case& test, const Attrs& /*attrs*/) {
  const InputSpec& source = test.inputs[0];
  const Dims& shape = test.outs.empty() ? source.shape() : test.outs[0].shape();
  if (broadcast_shapes(source.shape(), shape) != shape) {
    return Inference::invalid("src does not broadcast to the shape of out");
  }
  const DType target = test.outs.empty() ? source.dtype : test.outs[0].dtype;
  if (target != source.dtype && (is_packed(target) || is_packed(source.dtype))) {
    return {Validity::unspecified, {{source.dtype, shape}}, "a packed dtype has no casts"};
  }
  return Inference::of(source.dtype, shape);
}

void draw_broadcast(Draw& draw) {
  draw.tensor(draw.broadcastable());
  draw.out_shape(draw.shape());
}

void draw_other_shape(Draw& draw) {
  if (draw.rank() == 0) return draw.reject();
  Dims longer = draw.shape();
  longer[draw.random().below(draw.rank())] += 1;
  draw.tensor(longer);
  draw.out_shape(draw.shape());
}

}  // namespace

std::vector<OpSpec> copy_specs() {
  return {{
      .name = "copy",
      .family = "copy",
      .torch_path = "torch.Tensor.copy_",
      .params = {tensor_param("src")},
      .dtypes = known_dtypes,
      .forms = {CallForm::out},
      .out_dtype = OutDType::any,
      .out_aliasing = OutAliasing::valid,
      .domain = {.dtypes = known_dtypes},
      .rule = copy_rule,
      .variants = {{"same shape", [](Draw& draw) { draw.tensor(draw.shape()); }},
                   {"broadcast", draw_broadcast}},
      .invalid_variants = {{"shapes differ", draw_other_shape}},
      .broadcasts = [](const Case& test) { return test.inputs[0].shape() != test.outs[0].shape(); },
  }};
}

}  // namespace opcert
