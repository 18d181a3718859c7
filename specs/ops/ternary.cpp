// Pointwise ops of three operands.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/pointwise.h>
#include <opcert/specs/strfmt.h>

#include <array>
#include <utility>

namespace opcert {
namespace {

using namespace pointwise;

// How one operand is drawn.
enum class As : std::uint8_t {
  whole,    // the drawn shape
  smaller,  // one that broadcasts to it
  zero_dim,
  clashing,  // one that does not
  number,
  too_large,  // a number that overflows the dtype
  absent,
};
using enum As;

// Where an operand's dtype comes from.
enum class Of : std::uint8_t { first, other, mask, wrong_mask };
using DTypes = std::array<Of, 3>;

void draw_operand(Draw& draw, As as, Of of) {
  DType dtype = of == Of::first ? draw.dtype() : draw.other_dtype();
  if (of == Of::mask) dtype = boolean;
  if (of == Of::wrong_mask) dtype = draw.random().pick({i32, i64, f32});
  switch (as) {
    case whole: return draw.tensor(draw.shape(), dtype);
    case smaller: return draw.tensor(draw.broadcastable(), dtype);
    case zero_dim: return draw.tensor({}, dtype);
    case clashing: return draw.tensor(draw_clashing_shape(draw), dtype);
    case number: return draw.scalar(draw_number(draw));
    case too_large:
      return draw.scalar(is_inexact(draw.dtype()) ? Scalar(1e39) : Scalar(std::int64_t{1} << 40));
    case absent: return draw.absent();
  }
}

Variant ternary_variant(const char* name, const std::array<As, 3>& operands, const DTypes& dtypes) {
  return {name, [=](Draw& draw) {
            for (int i = 0; i < 3; ++i) draw_operand(draw, operands[i], dtypes[i]);
          }};
}

// The calls on tensors that all these ops have.
OpSpec ternary(const char* name, std::vector<Param> params, const Typing& typing,
               const DTypes& of) {
  return with_variants(
      spec(name, std::move(params), typing),
      {ternary_variant("same shape", {whole, whole, whole}, of),
       ternary_variant("broadcast", {whole, smaller, smaller}, of),
       ternary_variant("third broadcast", {whole, whole, smaller}, of),
       ternary_variant("first broadcast", {smaller, smaller, whole}, of),
       ternary_variant("0-dim third", {whole, whole, zero_dim}, of)},
      {ternary_variant("second does not broadcast", {whole, clashing, smaller}, of),
       ternary_variant("third does not broadcast", {whole, whole, clashing}, of)});
}

Param mask_param(const char* name) { return {.name = name, .role = Role::mask}; }

bool is_number(const InputSpec& input) { return input.kind == InputSpec::Kind::scalar; }

void check_mask(const InputSpec& mask, Inference& inference) {
  if (mask.dtype == boolean) return;
  // PyTorch is dropping u8 masks one op at a time.
  lower(inference, mask.dtype == u8 ? Validity::optional : Validity::invalid,
        strfmt("the mask is {}, not bool", name(mask.dtype)));
}

// PyTorch casts to `out` in some overloads of clamp and lerp, and refuses in others.
void excuse_other_out(const Case& test, Inference& inference) {
  if (test.outs.empty() || test.outs[0].dtype == inference.results[0].dtype) return;
  lower(inference, Validity::optional, "out has another dtype than the result");
}

void check_where(const Case& test, const Attrs& /*attrs*/, Inference& inference) {
  check_mask(test.inputs[0], inference);
  for (const InputSpec& input : test.inputs) {
    if (!is_number(input)) continue;
    if (test.call == CallForm::out || overflows(inference.results[0].dtype, input.scalar)) {
      lower(inference, Validity::optional, "PyTorch takes no such number here");
    }
  }
}

OpSpec where_spec() {
  constexpr DTypes of{Of::mask, Of::first, Of::other};
  OpSpec op = ternary(
      "where",
      {mask_param("condition"), or_number(tensor_param("input")), or_number(tensor_param("other"))},
      {.out = OutDType::same}, of);
  op.forms = {CallForm::fresh, CallForm::out};
  return with_variants(
      with_check(std::move(op), check_where),
      {ternary_variant("number last", {whole, whole, number}, of),
       ternary_variant("number first", {smaller, number, whole}, {Of::mask, Of::first, Of::first}),
       ternary_variant("two numbers", {whole, number, number}, of)},
      {ternary_variant("condition is not bool", {whole, whole, whole}, {Of::wrong_mask})});
}

void check_clamp(const Case& test, const Attrs& /*attrs*/, Inference& inference) {
  const DType dtype = inference.results[0].dtype;
  const InputSpec& low = test.inputs[1];
  const InputSpec& high = test.inputs[2];
  if (low.kind == InputSpec::Kind::absent && high.kind == InputSpec::Kind::absent) {
    return lower(inference, Validity::invalid, "neither min nor max is given");
  }
  if (dtype == boolean) lower(inference, Validity::optional, "PyTorch clamps bool in few calls");
  for (const InputSpec* bound : {&low, &high}) {
    if (!is_number(*bound)) continue;
    excuse_other_out(test, inference);
    if (low.is_tensor() || high.is_tensor()) {
      lower(inference, Validity::unspecified, "PyTorch does not mix a tensor and a number");
    }
    if (!overflows(dtype, bound->scalar)) continue;
    const bool negative = to_double(bound->scalar) < 0;
    if (is_integer(dtype) && (negative == (bound == &low) || (negative && dtype == u8))) {
      lower(inference, Validity::unspecified, "PyTorch's versions refuse, wrap or drop this bound");
    } else {
      // On CUDA, PyTorch holds the bounds of a 16-bit float in f32.
      const bool in_f32 = is_floating(dtype) && !overflows(f32, bound->scalar);
      lower(inference, in_f32 ? Validity::optional : Validity::invalid, "a bound overflows");
    }
  }
}

OpSpec clamp_spec() {
  constexpr DTypes of{Of::first, Of::other, Of::other};
  std::vector<Param> params{tensor_param("input"), or_number(values_param("min", -8, 2)),
                            or_number(values_param("max", -2, 8))};
  params[1].optional = params[2].optional = true;
  return with_variants(with_check(ternary("clamp", std::move(params), {}, of), check_clamp),
                       {ternary_variant("numbers", {whole, number, number}, of),
                        ternary_variant("min number", {whole, number, absent}, of),
                        ternary_variant("max number", {whole, absent, number}, of),
                        ternary_variant("0-dim bounds", {whole, zero_dim, zero_dim}, of),
                        ternary_variant("min tensor", {whole, whole, absent}, of),
                        ternary_variant("max tensor", {whole, absent, smaller}, of)},
                       {ternary_variant("no bound", {whole, absent, absent}, of),
                        ternary_variant("bound overflows", {whole, too_large, absent}, of)});
}

void check_lerp(const Case& test, const Attrs& /*attrs*/, Inference& inference) {
  const DType dtype = test.inputs[0].dtype;
  const InputSpec& weight = test.inputs[2];
  const bool weight_differs = weight.is_tensor() && weight.dtype != dtype;
  if (test.inputs[1].dtype != dtype || (weight_differs && !weight.shape().empty())) {
    lower(inference, Validity::invalid, "lerp does not promote");
  } else if (weight_differs) {
    lower(inference, Validity::optional, "only later versions of PyTorch promote a 0-dim weight");
  }
  excuse_other_out(test, inference);
}

OpSpec lerp_spec() {
  constexpr DTypes of{Of::first, Of::first, Of::first};
  OpSpec op = ternary("lerp",
                      {tensor_param("input"), tensor_param("end"),
                       or_number(values_param("weight", -0.25, 1.25, {0, 0.5, -0.5, 1}))},
                      {floating_dtypes}, of);
  op.promotes = false;
  op.refused_dtypes = bit_dtypes;
  const auto draw_mixed = [](Draw& draw) {
    draw.tensor(draw.shape());
    draw.tensor(draw.shape(), draw.dtype() == f32 ? f64 : f32);
    draw.tensor(draw.shape());
  };
  return with_variants(with_check(std::move(op), check_lerp),
                       {ternary_variant("number", {whole, whole, number}, of)},
                       {{"end of another dtype", draw_mixed}});
}

OpSpec addcmul_spec() {
  constexpr DTypes of{Of::first, Of::other, Of::first};
  OpSpec op = ternary("addcmul",
                      {tensor_param("input"), tensor_param("tensor1"), tensor_param("tensor2"),
                       keyword_param("value", ParamType::number, std::int64_t{1})},
                      {numeric_dtypes}, of);
  const auto with_value = [](const Variant& plain) -> Variant {
    return {plain.name + ", value", [operands = plain.draw](Draw& draw) {
              operands(draw);
              draw.attr("value", draw_factor(draw, draw.dtype()));
            }};
  };
  op.variants.push_back(with_value(op.variants[0]));
  op.variants.push_back(with_value(op.variants[1]));
  op.invalid_variants.push_back(
      ternary_variant("all bool", {whole, whole, whole}, {Of::mask, Of::mask, Of::mask}));
  return with_check(std::move(op), [](const Case&, const Attrs& attrs, Inference& inference) {
    if (!overflows(inference.results[0].dtype, number_of(attrs, "value"))) return;
    lower(inference, Validity::unspecified, "value overflows the dtype");
  });
}

void check_masked_fill(const Case& test, const Attrs& /*attrs*/, Inference& inference) {
  const DType dtype = inference.results[0].dtype = test.inputs[0].dtype;
  const InputSpec& value = test.inputs[2];
  check_mask(test.inputs[1], inference);
  if (value.is_tensor()) {
    if (!value.shape().empty()) lower(inference, Validity::invalid, "value is not 0-dim");
    if (value.dtype != dtype) lower(inference, Validity::optional, "value may overflow the dtype");
  } else if (overflows(dtype, value.scalar)) {
    // PyTorch lets a negative number wrap into u8 if its magnitude fits.
    const bool wraps = dtype == u8 && !overflows(dtype, -to_double(value.scalar));
    lower(inference, wraps ? Validity::optional : Validity::invalid, "value overflows the dtype");
  }
}

OpSpec masked_fill_spec() {
  constexpr DTypes of{Of::first, Of::mask, Of::first};
  OpSpec op = spec("masked_fill",
                   {tensor_param("input"), mask_param("mask"), or_number(tensor_param("value"))},
                   {.out = OutDType::same});
  op.forms = {CallForm::fresh, CallForm::inplace};
  op.promotes = false;
  return with_variants(
      with_check(std::move(op), check_masked_fill),
      {ternary_variant("number", {whole, whole, number}, of),
       ternary_variant("mask broadcast", {whole, smaller, number}, of),
       ternary_variant("input broadcast", {smaller, whole, number}, of),
       ternary_variant("0-dim value", {whole, whole, zero_dim}, of)},
      {ternary_variant("mask does not broadcast", {whole, clashing, zero_dim}, of),
       ternary_variant("mask is not bool", {whole, whole, zero_dim}, {Of::first, Of::wrong_mask}),
       ternary_variant("value is not 0-dim", {whole, whole, whole}, of),
       ternary_variant("value overflows", {whole, whole, too_large}, of)});
}

}  // namespace

std::vector<OpSpec> ternary_specs() {
  return {where_spec(), clamp_spec(), lerp_spec(), addcmul_spec(), masked_fill_spec()};
}

}  // namespace opcert
