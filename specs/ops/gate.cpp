// glu: one half of a dim times the sigmoid of the other.
#include <opcert/specs/ops/along.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/layer.h>

namespace opcert {
namespace {

Inference glu_rule(const Case& test, const Attrs& attrs) {
  Dims shape = test.inputs[0].shape();
  if (shape.empty()) return Inference::invalid("a 0-dim tensor has no halves");
  const std::optional<int> axis = wrap_axis(attrs.integer("dim"), shape.size());
  if (!axis) return axis_out_of_range(attrs.integer("dim"), shape.size());
  if (shape[*axis] % 2 != 0) return Inference::invalid("the dim's extent is odd");
  require_floating(test);
  shape[*axis] /= 2;
  return Inference::of(test.inputs[0].dtype, shape);
}

// The drawn shape is the result's.
Variant glu_variant(std::string name, int extra, bool bad_dim) {
  return {std::move(name), [=](Draw& draw) {
            limit_rows(draw, draw.axis());
            Dims shape = draw.shape();
            shape[draw.axis()] = 2 * shape[draw.axis()] + extra;
            draw.tensor(shape);
            const std::int64_t dim =
                bad_dim ? draw.bad_axis(draw.rank()) : draw.spell(draw.axis(), draw.rank());
            if (dim != -1 || draw.random().chance(0.5)) draw.attr("dim", dim);
          }};
}

}  // namespace

std::vector<OpSpec> gate_specs() {
  OpSpec op = layer_spec("glu", "gate");
  // Where exp overflows, in f16, f32 and f64.
  op.params = {{.name = "input", .points = {-12, -89, 89, -710}},
               attr_param("dim", ParamType::dim, std::int64_t{-1})};
  op.refused_dtypes = DTypeSet{boolean} | integer_dtypes;
  op.rule = glu_rule;
  op.least_rank = 1;
  op.has_axis = true;
  op.variants = {glu_variant("plain", 0, false)};
  op.invalid_variants = {glu_variant("an odd extent", 1, false),
                         glu_variant("dim out of range", 0, true)};
  return {op};
}

}  // namespace opcert
