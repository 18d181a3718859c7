// round: to the nearest integer, or to a number of decimals.
#include <opcert/specs/draw.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/rules.h>

#include <cstdlib>
#include <utility>

namespace opcert {
namespace {

Inference round_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  Inference inference = Inference::of(input.dtype, input.shape());
  if (is_integer(input.dtype) && attrs.has("decimals")) {
    inference.validity = Validity::unspecified;
    inference.reason = "PyTorch refuses decimals for integers, and other libraries do not";
  }
  return inference;
}

double last_decimal(const Attrs& attrs) {
  const std::int64_t decimals = attrs.has("decimals") ? attrs.integer("decimals") : 0;
  double power = 1;
  for (std::int64_t i = 0; i < std::abs(decimals); ++i) power *= 10;
  return decimals > 0 ? 1 / power : power;
}

Variant with_decimals(std::string name, std::int64_t least, std::int64_t most) {
  return {std::move(name), [=](Draw& draw) {
            draw.tensor(draw.shape());
            draw.attr("decimals", draw.random().between(least, most));
          }};
}

}  // namespace

std::vector<OpSpec> round_specs() {
  return {{
      .name = "round",
      .family = "pointwise",
      .torch_path = "torch.round",
      .params = {tensor_param("input"), keyword_param("decimals", ParamType::integer, none)},
      .dtypes = integer_dtypes | floating_dtypes,
      .refused_dtypes = DTypeSet{boolean} | complex_dtypes,
      .forms = {CallForm::fresh, CallForm::out, CallForm::inplace},
      .out_aliasing = OutAliasing::valid,
      .rule = round_rule,
      .elementwise = true,
      .variants = {{"whole", [](Draw& draw) { draw.tensor(draw.shape()); }},
                   with_decimals("zero decimals", 0, 0),
                   with_decimals("decimals", 1, 3),
                   with_decimals("negative decimals", -2, -1),
                   with_decimals("many decimals", 4, 9),
                   with_decimals("many negative decimals", -6, -3),
                   with_decimals("a power past 32 bits", 10, 21),
                   with_decimals("a negative power past 32 bits", -21, -10)},
      .tie_unit = last_decimal,
  }};
}

}  // namespace opcert
