// Ops that rescale each row by its own statistics: softmax, log_softmax, layer_norm and rms_norm.
#include <opcert/specs/ops/along.h>
#include <opcert/specs/ops/families.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

Inference softmax_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const std::int64_t dim = attrs.integer("dim");
  if (!wrap_axis(dim, input.layout.rank())) return axis_out_of_range(dim, input.layout.rank());
  const DType dtype = asked_dtype(attrs).value_or(input.dtype);
  if (is_floating(dtype)) {
    require_real(test, dtype);
    return Inference::of(dtype, input.shape());
  }
  if (input.layout.numel() > 0) return Inference::invalid("it needs a floating dtype");
  return {Validity::optional, {{dtype, input.shape()}}, "PyTorch does not check an empty tensor"};
}

void draw_softmax(Draw& draw, DType dtype) {
  limit_rows(draw, draw.axis());
  draw.tensor(draw.shape(), dtype);
  draw.attr("dim", draw.spell(draw.axis(), draw.rank()));
}

OpSpec softmax_spec(const std::string& name) {
  const auto with_dtype = [](Draw& draw) {
    const bool integers = draw.random().chance(0.15);
    draw_softmax(draw, integers ? draw.random().pick({boolean, u8, i32, i64}) : draw.dtype());
    draw_dtype(draw, floating_dtypes);
  };
  const auto bad_dim = [](Draw& draw) {
    draw.tensor(draw.shape());
    draw.attr("dim", draw.bad_axis(draw.rank()));
  };
  const auto integers = [](Draw& draw) {
    draw_softmax(draw, draw.random().pick({boolean, u8, i8, i16, i32, i64}));
  };
  // Where exp overflows and underflows, in f16, f32 and f64.
  Param input{
      .name = "input", .points = {12, 89, -104, 710, -746}, .revealing = RevealingData::peaks};
  return {.name = name,
          .family = "row",
          .torch_path = "torch." + name,
          .params = {std::move(input), attr_param("dim", ParamType::dim),
                     attr_param("dtype", ParamType::dtype, none)},
          .dtypes = floating_dtypes,
          .forms = {CallForm::fresh, CallForm::out},
          .rule = softmax_rule,
          .has_axis = true,
          .accumulates = true,
          .variants = {{"plain", [](Draw& draw) { draw_softmax(draw, draw.dtype()); }},
                       {"dtype", with_dtype}},
          .invalid_variants = {{"dim out of range", bad_dim}, {"integers", integers}}};
}

Inference norm_rule(const Case& test, const Attrs& attrs) {
  const InputSpec& input = test.inputs[0];
  const Integers row = attrs.integers("normalized_shape");
  const Dims& shape = input.shape();
  if (row.empty() || std::ssize(row) > shape.size() ||
      !std::equal(row.begin(), row.end(), shape.end() - row.size())) {
    return Inference::invalid("normalized_shape must be one or more of the input's last extents");
  }
  require_real(test, input.dtype);
  const bool has_bias = test.inputs.size() > 2;
  Inference inference = Inference::of(input.dtype, shape);
  for (const InputSpec& affine : std::span(test.inputs).subspan(1)) {
    if (!affine.is_tensor()) continue;
    if (!std::ranges::equal(affine.shape(), row)) {
      return Inference::invalid(strfmt("a weight or bias has shape [{}], not normalized_shape",
                                       to_string(affine.shape())));
    }
    require_real(test, affine.dtype);
    if (affine.dtype == input.dtype) continue;
    if (has_bias && (size_of(input.dtype) > 2 || affine.dtype != f32)) {
      return Inference::invalid(strfmt("the input is {}, but a weight or bias is {}",
                                       name(input.dtype), name(affine.dtype)));
    }
    inference.validity = Validity::optional;
    inference.reason = "PyTorch takes parameters of another dtype only on some devices";
  }
  if (std::holds_alternative<std::int64_t>(*attrs.find("normalized_shape"))) {
    inference.validity = Validity::optional;
    inference.reason = "PyTorch's functions take normalized_shape only as a list";
  }
  return inference;
}

// What a variant of a norm gives, and what it gets wrong.
struct Norm {
  bool weight = true;
  bool bias = true;
  bool several_dims = false;
  bool eps = false;
  bool wide_parameters = false;
  int longer_row = 0;
  int longer_weight = 0;
};

void draw_norm(Draw& draw, const Norm& norm, bool takes_bias) {
  const int first =
      norm.several_dims ? draw.random().below(std::max(draw.rank() - 1, 1)) : draw.rank() - 1;
  limit_rows(draw, first);
  if (norm.wide_parameters && size_of(draw.dtype()) > 2) draw.reject();
  Dims row(std::span(draw.shape().begin() + first, draw.shape().end()));
  row.back() += norm.longer_row;
  draw.tensor(draw.shape());
  draw.attr("normalized_shape", Integers(row.begin(), row.end()));
  row.back() += norm.longer_weight;
  const auto parameter = [&](bool given) {
    given ? draw.tensor(row, norm.wide_parameters ? f32 : draw.dtype()) : draw.absent();
  };
  parameter(norm.weight);
  if (takes_bias) parameter(norm.bias);
  if (norm.eps) draw.attr("eps", draw.random().pick({1e-6, 1e-12, 1e-3, 0.1, 0.5, 2.0, 0.0}));
}

OpSpec norm_spec(const std::string& name, bool takes_bias, Attr eps) {
  const auto variant = [=](std::string title, Norm norm) -> Variant {
    return {std::move(title), [=](Draw& draw) { draw_norm(draw, norm, takes_bias); }};
  };
  const auto affine = [](std::string title) -> Param {
    return {.name = std::move(title), .optional = true, .low = -2, .high = 2, .row_axis = -1};
  };
  OpSpec spec{
      .name = name,
      .family = "row",
      .torch_path = "torch.nn.functional." + name,
      .params = {{.name = "input", .revealing = RevealingData::peaks, .row_axis = -1},
                 attr_param("normalized_shape", ParamType::shape),
                 affine("weight"),
                 attr_param("eps", ParamType::number, std::move(eps))},
      .dtypes = floating_dtypes,
      .refused_dtypes = real_dtypes - floating_dtypes,
      .rule = norm_rule,
      .least_rank = 1,
      .accumulates = true,
      .variants = {variant("with parameters", {}),
                   variant("without parameters", {.weight = false, .bias = false}),
                   variant("several dims", {.several_dims = true}), variant("eps", {.eps = true}),
                   variant("f32 parameters", {.wide_parameters = true})},
      .invalid_variants = {
          variant("another normalized_shape", {.weight = false, .bias = false, .longer_row = 1}),
          variant("a weight of another shape", {.bias = false, .longer_weight = 1})}};
  if (!takes_bias) return spec;
  spec.params.insert(spec.params.end() - 1, affine("bias"));
  spec.variants.push_back(variant("weight alone", {.bias = false}));
  spec.variants.push_back(variant("bias alone", {.weight = false}));
  spec.invalid_variants.push_back(
      variant("a bias of another shape", {.weight = false, .longer_weight = 1}));
  return spec;
}

}  // namespace

std::vector<OpSpec> row_specs() {
  return {softmax_spec("softmax"), softmax_spec("log_softmax"), norm_spec("layer_norm", true, 1e-5),
          norm_spec("rms_norm", false, none)};
}

}  // namespace opcert
