// Pointwise ops of two operands, which broadcast and promote; often one may be a plain number.
#include <opcert/specs/ops/families.h>
#include <opcert/specs/ops/pointwise.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <array>
#include <utility>

namespace opcert {
namespace {

using namespace pointwise;

enum class Pairing : std::uint8_t {
  same_shape,
  other_broadcast,
  both_broadcast,
  other_0_dim,
  input_0_dim,
  other_number,
  input_number,
};
using enum Pairing;
constexpr std::array pairing_names{"same shape",  "other broadcast", "both broadcast",
                                   "0-dim other", "0-dim input",     "number",
                                   "number first"};

using Operands = std::array<InputSpec, 2>;
// Fits drawn operands to an op, and adds its attributes.
using Finish = std::function<void(Draw&, Operands&)>;

// Data that a Finish has not set is left to the plan.
constexpr DataKind open_data = DataKind::distinct;

// PyTorch's result is then complex at 16 bits, a dtype that opcert does not have.
bool is_half_complex(std::span<const InputSpec> inputs) {
  const auto ranks_above = [](const InputSpec& a, const InputSpec& b) {
    return a.is_tensor() && (f16 == a.dtype || bf16 == a.dtype) && is_complex(b.dtype) &&
           (!b.is_tensor() || (b.shape().empty() && !a.shape().empty()));
  };
  return ranks_above(inputs[0], inputs[1]) || ranks_above(inputs[1], inputs[0]);
}

void draw_pair(Draw& draw, Pairing pairing, const Finish& finish) {
  std::pair shapes{draw.shape(), draw.shape()};
  if (pairing == other_broadcast) shapes.second = draw.broadcastable();
  if (pairing == both_broadcast) shapes = draw_crossed_shapes(draw);
  if (pairing == other_0_dim) shapes.second = {};
  if (pairing == input_0_dim) shapes.first = {};
  Operands operands{InputSpec::tensor(draw.dtype(), Layout::row_major(shapes.first)),
                    InputSpec::tensor(draw.other_dtype(), Layout::row_major(shapes.second))};
  if (pairing >= other_number) operands[1] = InputSpec::number(draw_number(draw));
  if (pairing == input_number) std::swap(operands[0], operands[1]);
  if (pairing == input_number && draw.call() == CallForm::inplace) return draw.reject();
  if (is_half_complex(operands)) return draw.reject();
  if (finish) finish(draw, operands);
  for (const InputSpec& operand : operands) {
    if (!operand.is_tensor()) {
      draw.scalar(operand.scalar);
    } else if (operand.data.kind == open_data && operand.data.patches.empty()) {
      draw.tensor(operand.shape(), operand.dtype);
    } else {
      draw.tensor(operand.shape(), operand.dtype, operand.data);
    }
  }
}

// Each call takes one of the pairings.
Variant variant(std::string name, std::vector<Pairing> pairings, Finish finish) {
  return {std::move(name),
          [pairings = std::move(pairings), finish = std::move(finish)](Draw& draw) {
            draw_pair(draw, draw.random().pick(pairings), finish);
          }};
}

// The same attributes with a tensor, with a smaller one, and with a number.
std::vector<Variant> variants_with(const std::string& name, const Finish& finish) {
  return {variant(name, {same_shape}, finish),
          variant(name + ", broadcast", {other_broadcast, both_broadcast, other_0_dim}, finish),
          variant(name + ", number", {other_number}, finish)};
}

void draw_clash(Draw& draw) {
  draw.tensor(draw.shape());
  draw.tensor(draw_clashing_shape(draw));
}

void draw_growing_target(Draw& draw) {
  if (draw.call() != CallForm::inplace) return draw.reject();
  draw.tensor(draw.broadcastable());
  draw.tensor(draw.shape());
}

// The result has as many elements as the target, but more dims.
void draw_deeper_other(Draw& draw) {
  if (draw.call() != CallForm::inplace || draw.rank() == max_rank) return draw.reject();
  Dims deeper = draw.shape();
  deeper.insert(0, 1);
  draw.tensor(draw.shape());
  draw.tensor(deeper);
}

// `last` is the last pairing that PyTorch has for the op.
OpSpec binary(const char* name, const Typing& typing, Pairing last, const Finish& finish = {}) {
  OpSpec op = spec(name, {tensor_param("input"), tensor_param("other")}, typing);
  if (last >= other_number) op.params[1].type = ParamType::tensor_or_scalar;
  if (last == input_number) op.params[0].type = ParamType::tensor_or_scalar;
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    op.variants.push_back(variant(pairing_names[i], {static_cast<Pairing>(i)}, finish));
  }
  op.invalid_variants = {{"shapes do not broadcast", draw_clash},
                         {"target smaller than result", draw_growing_target},
                         {"target of lower rank", draw_deeper_other}};
  return with_check(std::move(op), [](const Case& test, const Attrs&, Inference& inference) {
    if (is_half_complex(test.inputs)) {
      lower(inference, Validity::unspecified, "the result is complex at 16 bits");
    }
    if (!test.inputs[0].is_tensor() && !test.inputs[1].is_tensor()) {
      lower(inference, Validity::unspecified, "neither operand is a tensor");
    }
  });
}

void check_alpha(const Case& test, const Attrs& attrs, Inference& inference) {
  const DType dtype = inference.results[0].dtype;
  const Scalar alpha = number_of(attrs, "alpha");
  if (category(alpha) == Category::floating && !is_inexact(dtype)) {
    lower(inference, Validity::invalid, strfmt("alpha is a float, and {} is not", name(dtype)));
  } else if (category(alpha) == Category::boolean && dtype != boolean) {
    lower(inference, Validity::invalid, strfmt("alpha is a bool, and {} is not", name(dtype)));
  } else if (category(alpha) == Category::boolean && !test.outs.empty() &&
             test.outs[0].dtype != boolean) {
    lower(inference, Validity::optional, "on CUDA, PyTorch takes a bool alpha for a bool out only");
  } else if (overflows(dtype, alpha) || (test.op == "sub" && dtype != u8 && dtype != i64 &&
                                         overflows(dtype, -to_double(alpha)))) {
    lower(inference, Validity::optional, "PyTorch refuses some alpha that overflow the dtype");
  }
}

OpSpec addition_spec(const char* name, DTypeSet dtypes) {
  OpSpec op = with_check(binary(name, {dtypes}, other_number), check_alpha);
  op.params.push_back(keyword_param("alpha", ParamType::number, std::int64_t{1}));
  const auto draw_alpha = [](Draw& draw, Operands& operands) {
    draw.attr("alpha", draw_factor(draw, result_type(operands)));
  };
  const auto wrong_alpha = [](Draw& draw, Operands& operands) {
    draw.attr("alpha", is_inexact(result_type(operands)) ? Attr(true) : Attr(2.5));
  };
  return with_variants(std::move(op), variants_with("alpha", draw_alpha),
                       {variant("alpha of another category", {same_shape}, wrong_alpha)});
}

OpSpec sub_spec() {
  OpSpec op = addition_spec("sub", all_dtypes - DTypeSet{boolean});
  op.refused_dtypes = {boolean};
  return with_check(std::move(op), [](const Case& test, const Attrs&, Inference& inference) {
    if (test.inputs[1].dtype == boolean) lower(inference, Validity::invalid, "sub takes no bool");
  });
}

// The divisors that have no magnitude in their type, or no magic reciprocal, in turn.
void add_edge_divisors(Operands& operands, Random& random) {
  InputSpec& divisor = operands[1];
  std::vector<Scalar> edges{highest(divisor.dtype), std::int64_t{1}, std::int64_t{64}};
  if (divisor.dtype != u8) edges.push_back(lowest(divisor.dtype));
  if (divisor.dtype != u8 && operands[0].is_tensor() && random.chance(0.3)) {
    operands[0].data = DataSpec::of(DataKind::integers, -100, 100, random.bits() >> 40U);
    edges.emplace_back(std::int64_t{-1});
  }
  random.shuffle(edges);
  const std::int64_t size = divisor.layout.numel();
  for (std::int64_t i = 0; i < std::min(size, std::ssize(edges)); ++i) {
    divisor.data.patches.push_back({i, (size - i + 10) / 11, 11, edges[i]});
  }
}

// Integer division by zero is unspecified, and so is INT_MIN / -1; either can end a process. So a
// divisor is drawn without 0, also once it is cast to the promoted dtype, and with -1 only beside a
// small dividend.
void draw_divisor(Draw& draw, Operands& operands) {
  const DType dtype = result_type(operands);
  InputSpec& divisor = operands[1];
  if (!is_integer(dtype)) return;
  if (!divisor.is_tensor()) {
    const auto cast = std::get<std::int64_t>(Array::of(dtype, {&divisor.scalar, 1}).get(0));
    if (cast == 0 || cast == -1) divisor.scalar = std::int64_t{-7};
    return;
  }
  Random& random = draw.random();
  const std::uint64_t seed = random.bits() >> 40U;
  const int bits = std::min(random.pick({2, 4, 6, 30, 62}), info(dtype).digits - 1);
  if (divisor.dtype == boolean) {
    divisor.data = DataSpec::constant(true);
  } else if (random.chance(0.2)) {
    divisor.data = DataSpec::of(DataKind::integers, 1, 9, seed);
  } else {
    divisor.data = DataSpec::of(DataKind::wide, random.chance(0.3) ? bits : 1, bits, seed);
  }
  if (divisor.dtype == dtype && operands[0].dtype == dtype && random.chance(0.3)) {
    add_edge_divisors(operands, random);
  }
}

bool may_hold_zero(const InputSpec& divisor, DType dtype) {
  const DataSpec& data = divisor.data;
  Array values;
  if (divisor.is_tensor()) {
    if (divisor.storage != InputSpec::own_storage) return true;
    const auto is_safe = [&](const Patch& patch) {
      return divisor.dtype == dtype && std::abs(to_double(patch.value)) >= 1 &&
             holds(dtype, patch.value);
    };
    const bool plain = std::ranges::all_of(data.patches, is_safe) && divisor.dtype != boolean;
    if (plain && data.kind == DataKind::wide && data.b < info(dtype).digits) return false;
    if (plain && data.kind == DataKind::integers && data.a >= 1 && data.b < 128) return false;
    constexpr std::int64_t most_looked_at = 4096;
    const std::int64_t size = divisor.layout.numel();
    const bool constant = data.kind == DataKind::constant && data.patches.empty();
    if (size > most_looked_at && !constant) return true;
    values = generate(data, divisor.dtype, divisor.shape(), 0, std::min(size, most_looked_at));
  } else {
    values = Array::of(dtype, {&divisor.scalar, 1});
  }
  values = values.converted(dtype);
  for (std::int64_t i = 0; i < values.size(); ++i) {
    if (to_double(values.get(i)) == 0) return true;
  }
  return false;
}

void check_divisor(const Case& test, const Attrs& /*attrs*/, Inference& inference) {
  const DType dtype = inference.results[0].dtype;
  if (is_integer(dtype) && may_hold_zero(test.inputs[1], dtype)) {
    lower(inference, Validity::optional, "an integer divisor may be zero");
  }
}

Variant both_bool(const Finish& finish = {}) {
  return variant("both bool", {same_shape}, [finish](Draw& draw, Operands& operands) {
    operands[0].dtype = operands[1].dtype = boolean;
    if (finish) finish(draw, operands);
  });
}

OpSpec modulo_spec(const char* name, Pairing last) {
  OpSpec op = with_check(binary(name, {numeric_dtypes}, last, draw_divisor), check_divisor);
  op.invalid_variants.push_back(both_bool());
  return with_check(std::move(op), [](const Case& test, const Attrs&, Inference& inference) {
    if (test.inputs[0].is_tensor() || test.call != CallForm::out) return;
    lower(inference, Validity::optional, "PyTorch has no `out` with a number first");
  });
}

OpSpec div_spec() {
  OpSpec op = binary("div", {}, other_number);
  op.params.push_back(keyword_param("rounding_mode", ParamType::text, none));
  op.params.back().choices = {"trunc", "floor"};
  const auto in_mode = [](const char* mode) -> Finish {
    return [mode](Draw& draw, Operands& operands) {
      draw.attr("rounding_mode", std::string(mode));
      draw_divisor(draw, operands);
    };
  };
  op = with_variants(std::move(op), variants_with("trunc", in_mode("trunc")),
                     {variant("unknown mode", {same_shape}, in_mode("ceil"))});
  op = with_variants(std::move(op), variants_with("floor", in_mode("floor")),
                     {both_bool(in_mode("floor"))});
  op = with_check(std::move(op), [](const Case&, const Attrs& attrs, Inference& inference) {
    DType& dtype = inference.results[0].dtype;
    if (!attrs.has("rounding_mode") && !is_inexact(dtype)) dtype = f32;
    if (dtype == boolean) lower(inference, Validity::invalid, "a rounding div takes no bool");
  });
  return with_check(std::move(op), check_divisor);
}

void check_exponent(const Case& test, const Attrs& /*attrs*/, Inference& inference) {
  const DType dtype = inference.results[0].dtype;
  const InputSpec& exponent = test.inputs[1];
  if (dtype == boolean) lower(inference, Validity::optional, "PyTorch has few powers of bool");
  if (!test.inputs[0].is_tensor() && overflows(dtype, test.inputs[0].scalar)) {
    lower(inference, Validity::optional, "the base overflows the dtype");
  }
  if (exponent.is_tensor()) return;
  if (is_integer(dtype) && to_double(exponent.scalar) < 0) {
    lower(inference, Validity::invalid, "an integer to a negative plain power");
  } else if (overflows(dtype, exponent.scalar)) {
    lower(inference, Validity::optional, "the exponent overflows the dtype");
  }
}

OpSpec pow_spec() {
  OpSpec op = with_check(binary("pow", {}, input_number), check_exponent);
  op.params = {or_number(values_param("input", -1, 8, {-1, 0, 1, 2})),
               or_number(values_param("exponent", -4, 4, {-2, -1, -0.5, 0, 0.5, 1, 2, 3}))};
  // Kernels have a path of their own for each of these.
  const auto usual = [](Draw& draw, Operands& operands) {
    const double exponent =
        draw.random().pick({-3.0, -2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0});
    const auto whole = static_cast<std::int64_t>(exponent);
    const bool as_integer = static_cast<double>(whole) == exponent && draw.random().chance(0.6);
    operands[1] = InputSpec::number(as_integer ? Scalar(whole) : Scalar(exponent));
  };
  const auto whole = [](Draw& draw, Operands& operands) {
    operands[1].data = DataSpec::of(DataKind::integers, -5, 9, draw.random().bits() >> 40U);
  };
  const auto negative = [](Draw& draw, Operands& operands) {
    operands[0].dtype = draw.random().pick({i32, i64});
    operands[1] = InputSpec::number(std::int64_t{-2});
  };
  return with_variants(std::move(op),
                       {variant("usual exponent", {other_number}, usual),
                        variant("whole exponents", {same_shape, other_broadcast}, whole)},
                       {variant("integer to a negative power", {other_number}, negative)});
}

// The number is rounded to the tensor's dtype first, which shows only where the two are then equal.
void plant_number(Draw& draw, Operands& operands) {
  const std::int64_t size = operands[0].layout.numel();
  if (size == 0) return;
  const Scalar value = Array::of(draw.dtype(), {&operands[1].scalar, 1}).get(0);
  operands[0].data.patches.push_back({0, (size + 2) / 3, 3, value});
  // And a comparison in a narrower type shows only where they are next to each other.
  const auto* whole = std::get_if<std::int64_t>(&value);
  if (whole == nullptr || size < 2 || draw.dtype() == boolean) return;
  operands[0].data.patches.push_back({1, (size + 4) / 6, 6, *whole ^ 1});
}

OpSpec bitwise_spec(const char* name) {
  OpSpec op = binary(name, {bit_dtypes}, other_number);
  op.refused_dtypes = floating_dtypes;
  return op;
}

}  // namespace

std::vector<OpSpec> binary_specs() {
  std::vector<OpSpec> ops;
  const auto add = [&](OpSpec op) { ops.push_back(std::move(op)); };
  add(addition_spec("add", all_dtypes));
  add(sub_spec());
  add(binary("mul", {all_dtypes}, other_number));
  add(div_spec());
  add(modulo_spec("remainder", input_number));
  add(modulo_spec("fmod", other_number));
  add(pow_spec());
  add(binary("atan2", to_floating, input_0_dim));
  for (const char* name : {"maximum", "minimum"}) {
    OpSpec op = with_forms(binary(name, {}, input_0_dim), {CallForm::fresh, CallForm::out});
    op.invalid_variants.resize(1);  // only a call in place has a target that can be too small
    add(std::move(op));
  }
  add(binary("copysign", to_floating, other_number));
  for (const char* name : {"eq", "ne", "lt", "le", "gt", "ge"}) {
    add(with_variants(binary(name, to_truth, other_number),
                      {variant("number among the values", {other_number}, plant_number)}));
  }
  for (const char* name : {"logical_and", "logical_or", "logical_xor"}) {
    add(binary(name, to_truth, input_0_dim));
  }
  for (const char* name : {"bitwise_and", "bitwise_or", "bitwise_xor"}) add(bitwise_spec(name));
  return ops;
}

}  // namespace opcert
