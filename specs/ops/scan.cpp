// Scans along one dim: cumsum and cumprod.
#include <opcert/specs/ops/along.h>
#include <opcert/specs/ops/families.h>

#include <utility>

namespace opcert {
namespace {

Inference scan_rule(const Case& test, const Attrs& attrs) {
  const Dims& shape = test.inputs[0].shape();
  const std::int64_t dim = attrs.integer("dim");
  if (!wrap_axis(dim, shape.size())) return axis_out_of_range(dim, shape.size());
  const DType dtype = accumulated_dtype(test, attrs);
  require_real(test, dtype);
  if (dtype == boolean) return Inference::invalid("there is no scan in bool");
  return checked_against_asked(test, attrs, Inference::of(dtype, shape));
}

void draw_plain(Draw& draw) {
  limit_rows(draw, draw.axis());
  draw.tensor(draw.shape());
  draw.attr("dim", draw.spell(draw.axis(), draw.rank()));
}

void draw_with_dtype(Draw& draw) {
  draw_plain(draw);
  draw_dtype(draw, integer_dtypes | floating_dtypes);
}

void draw_bad_scan_dim(Draw& draw) {
  draw.tensor(draw.shape());
  draw.attr("dim", draw.bad_axis(draw.rank()));
}

void draw_other_dtype_in_place(Draw& draw) {
  if (draw.call() != CallForm::inplace) return draw.reject();
  draw_plain(draw);
  draw.attr("dtype", std::string(draw.dtype() == f64 ? "f32" : "f64"));
}

OpSpec scan_spec(const std::string& name, Param input) {
  return {.name = name,
          .family = "scan",
          .torch_path = "torch." + name,
          .params = {std::move(input), attr_param("dim", ParamType::dim),
                     keyword_param("dtype", ParamType::dtype, none)},
          .dtypes = real_dtypes,
          .forms = {CallForm::fresh, CallForm::out, CallForm::inplace},
          .out_dtype = OutDType::any,
          .out_aliasing = OutAliasing::valid,
          .rule = scan_rule,
          .has_axis = true,
          .accumulates = true,
          .variants = {{"plain", draw_plain}, {"dtype", draw_with_dtype}},
          .invalid_variants = {{"dim out of range", draw_bad_scan_dim},
                               {"another dtype in place", draw_other_dtype_in_place}}};
}

}  // namespace

std::vector<OpSpec> scan_specs() {
  return {scan_spec("cumsum", input_param(RevealingData::exact)),
          scan_spec("cumprod",
                    {.name = "input", .low = -2, .high = 2, .revealing = RevealingData::factors})};
}

}  // namespace opcert
