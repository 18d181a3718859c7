#include <opcert/specs/ops/layer.h>

#include <opcert/specs/strfmt.h>

#include <utility>

namespace opcert {

OpSpec layer_spec(const std::string& name, std::string family) {
  return {.name = name,
          .family = std::move(family),
          .torch_path = "torch.nn.functional." + name,
          .dtypes = floating_dtypes};
}

void require_floating(const Case& test) {
  const DType dtype = test.inputs[0].dtype;
  if (floating_dtypes.contains(dtype)) return;
  throw Error(strfmt("opcert has no reference for {} of {}", test.op, name(dtype)));
}

Inference optional_if(bool condition, Inference inference, const char* reason) {
  if (!condition || inference.validity != Validity::valid) return inference;
  return {Validity::optional, std::move(inference.results), reason};
}

Inference unspecified_if(bool condition, Inference inference, const char* reason) {
  if (!condition || inference.validity == Validity::invalid) return inference;
  return {Validity::unspecified, std::move(inference.results), reason};
}

DType mismatched_dtype(const Draw& draw) { return draw.dtype() == f64 ? f16 : f64; }

std::uint64_t data_seed(Draw& draw) { return draw.random().bits() >> 40U; }

}  // namespace opcert
