#include <opcert/specs/ops/pointwise.h>

#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace opcert::pointwise {
namespace {

// `masks` has a bit for each input that takes no part in promotion.
Inference infer_pointwise(const Case& test, const Typing& typing, unsigned masks) {
  Dims shape;
  std::vector<InputSpec> values;
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    const InputSpec& input = test.inputs[i];
    if ((masks >> i & 1U) == 0) values.push_back(input);
    if (!input.is_tensor()) continue;
    const std::optional<Dims> both = broadcast_shapes(shape, input.shape());
    if (!both) {
      return Inference::invalid(strfmt("shapes [{}] and [{}] do not broadcast", to_string(shape),
                                       to_string(input.shape())));
    }
    shape = *both;
  }
  const DType dtype = result_type(values);
  if (!typing.dtypes.contains(dtype)) {
    // PyTorch defines many of these, so they are neither invalid nor ours to judge.
    if (is_complex(dtype)) throw Error(strfmt("inputs: {} has no reference for complex", test.op));
    return Inference::invalid(strfmt("{} takes no {}", test.op, name(dtype)));
  }
  if (typing.yields == Yields::truth) return Inference::of(boolean, shape);
  const bool widens = typing.yields == Yields::floating && !is_inexact(dtype);
  return Inference::of(widens ? f32 : dtype, shape);
}

}  // namespace

Param values_param(std::string name, double low, double high, std::vector<double> points) {
  return {.name = std::move(name), .low = low, .high = high, .points = std::move(points)};
}

Param or_number(Param param) {
  param.type = ParamType::tensor_or_scalar;
  return param;
}

OpSpec spec(std::string name, std::vector<Param> params, const Typing& typing) {
  unsigned masks = 0;
  int inputs = 0;
  for (const Param& param : params) {
    if (param.role == Role::mask) masks |= 1U << inputs;
    if (param.is_input()) ++inputs;
  }
  OpSpec op;
  op.torch_path = "torch." + name;
  op.name = std::move(name);
  op.family = "pointwise";
  op.elementwise = true;
  op.broadcasts = [](const Case& test) {
    const auto first = std::ranges::find_if(test.inputs, &InputSpec::is_tensor);
    return std::any_of(first, test.inputs.end(), [&](const InputSpec& input) {
      return input.is_tensor() && input.shape() != first->shape();
    });
  };
  op.params = std::move(params);
  op.dtypes = typing.dtypes;
  op.forms = {CallForm::fresh, CallForm::out, CallForm::inplace};
  op.out_dtype = typing.out;
  op.out_aliasing = OutAliasing::valid;
  op.rule = [=](const Case& test, const Attrs&) { return infer_pointwise(test, typing, masks); };
  op.promotes = inputs > 1;
  if (inputs == 1) {
    op.refused_dtypes = real_dtypes - typing.dtypes;
    op.variants = {{"plain", [](Draw& draw) { draw.tensor(draw.shape()); }}};
  }
  return op;
}

OpSpec with_check(OpSpec op, Check check) {
  op.rule = [rule = op.rule, check = std::move(check)](const Case& test, const Attrs& attrs) {
    Inference inference = rule(test, attrs);
    if (inference.validity != Validity::invalid) check(test, attrs, inference);
    if (inference.validity == Validity::invalid) inference.results.clear();
    return inference;
  };
  return op;
}

void lower(Inference& inference, Validity validity, std::string reason) {
  if (inference.validity == Validity::invalid) return;
  if (validity != Validity::invalid && validity <= inference.validity) return;
  inference.validity = validity;
  inference.reason = std::move(reason);
}

OpSpec with_forms(OpSpec op, std::vector<CallForm> forms) {
  op.forms = std::move(forms);
  return op;
}

OpSpec with_variants(OpSpec op, std::vector<Variant> variants, std::vector<Variant> invalid) {
  for (Variant& variant : variants) op.variants.push_back(std::move(variant));
  for (Variant& variant : invalid) op.invalid_variants.push_back(std::move(variant));
  return op;
}

bool overflows(DType dtype, const Scalar& number) {
  if (dtype == boolean || (dtype == i64 && category(number) <= Category::integer)) return false;
  const double value = to_double(number);
  if (!std::isfinite(value)) return !is_inexact(dtype);
  return value < to_double(lowest(part_of(dtype))) || value > to_double(highest(part_of(dtype)));
}

Scalar number_of(const Attrs& attrs, std::string_view name) {
  const Attr* const given = attrs.find(name);
  if (const auto* const flag = std::get_if<bool>(given)) return *flag;
  if (const auto* const whole = std::get_if<std::int64_t>(given)) return *whole;
  return attrs.number(name);
}

Scalar draw_number(Draw& draw) {
  if (draw.random().chance(0.65)) return draw.number(category(draw.dtype()));
  using enum Category;
  return draw.number(draw.random().pick({boolean, integer, integer, floating, floating}));
}

Attr draw_factor(Draw& draw, DType dtype) {
  Random& random = draw.random();
  if (dtype == boolean) return random.chance(0.5);
  if (is_inexact(dtype) && random.chance(0.7)) {
    return random.pick({0.5, -1.5, 0.1, -0.3, 1.7, 1.0001, 1e-3, 1000.5, 0.0});
  }
  const auto factor = random.pick<std::int64_t>({2, 3, -1, -2, 7, 100, 0, 1});
  return dtype == u8 ? std::abs(factor) : factor;
}

std::pair<Dims, Dims> draw_crossed_shapes(Draw& draw) {
  const Dims first = draw.broadcastable();
  Dims second = draw.shape();
  const int missing = draw.rank() - first.size();
  for (int dim = 0; dim < first.size(); ++dim) {
    if (first[dim] != 1 && draw.random().chance(0.5)) second[missing + dim] = 1;
  }
  return {first, second};
}

Dims draw_clashing_shape(Draw& draw) {
  Dims shape = draw.shape();
  const int dim = shape.empty() ? 0 : draw.random().below(shape.size());
  if (shape.empty() || shape[dim] < 2) {
    draw.reject();
  } else {
    // A multiple tempts a kernel that wraps its indices.
    shape[dim] += draw.random().chance(0.5) ? 1 : shape[dim];
  }
  return shape;
}

}  // namespace opcert::pointwise
