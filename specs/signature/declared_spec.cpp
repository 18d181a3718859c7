// The parameters, rule and variants of an op that is declared by a signature alone.
#include <opcert/specs/rules.h>
#include <opcert/specs/signature/contents.h>
#include <opcert/specs/signature/drawing.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cmath>

namespace opcert {
namespace {

using SharedSignature = std::shared_ptr<const Signature>;

Inference declared_rule(const Signature& signature, DTypeSet dtypes, const Case& test,
                        const Attrs& attrs) {
  std::optional<DType> own;
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const Operand& operand = signature.inputs[i];
    const InputSpec& input = test.inputs[i];
    if (!input.is_tensor()) continue;
    if (!operand.dtype && !own) own = input.dtype;
    const DType wanted = operand.dtype ? *operand.dtype : own.value_or(f32);
    if (input.dtype != wanted) {
      return Inference::invalid(
          strfmt("{} is {}, not {}", operand.name, name(input.dtype), name(wanted)));
    }
  }
  if (own && !dtypes.contains(*own))
    return Inference::invalid(strfmt("it takes no {}", name(*own)));
  for (const Attribute& one : signature.attrs) {
    if (one.range && !(attrs.number(one.name) >= one.range->first &&
                       attrs.number(one.name) <= one.range->second)) {
      return Inference::invalid(strfmt("{} is outside its range", one.name));
    }
  }
  std::string why;
  const std::optional<Binding> binding = binding_of(signature, test.inputs, attrs, &why);
  if (!binding) return Inference::invalid(std::move(why));
  Inference inference;
  for (const Operand& result : signature.results) {
    inference.results.push_back({result.dtype.value_or(own.value_or(test.inputs[0].dtype)),
                                 shape_at(result.shape, *binding).value_or(Dims{}),
                                 result.updates});
  }
  return inference;
}

// A range over several orders of magnitude gets each of them as often.
double draw_number(std::pair<double, double> range, Random& random) {
  const auto [low, high] = range;
  if (low <= 0 || high < 16 * low) return std::clamp(random.uniform(low, high), low, high);
  const auto exponent = static_cast<int>(random.between(std::ilogb(low), std::ilogb(high)));
  return std::clamp(std::ldexp(random.uniform(1, 2), exponent), low, high);
}

// What sets a variant apart. The inputs and attributes that it does not name are left to chance.
struct Trait {
  int attr = -1;
  Attr value;
  int left_out = -1;
  int broadcast = -1;
  int misshapen = -1;  // an input whose shape is not to fit
};

void draw_declared(const Signature& signature, const Trait& trait, Draw& draw) {
  Random& random = draw.random();
  for (int i = 0; i < std::ssize(signature.inputs); ++i) {
    const Operand& input = signature.inputs[i];
    if (i == trait.misshapen) {
      Dims shape = drawn_shape(signature, i, draw);
      if (shape.empty()) return draw.reject();
      shape[random.below(shape.size())] += 1;
      draw.tensor(shape, input.dtype.value_or(draw.dtype()), DataSpec::of(DataKind::zeros));
    } else if (i == trait.left_out ||
               (input.optional && i != trait.broadcast && random.chance(0.2))) {
      draw.absent();
    } else {
      draw_input(signature, draw,
                 i == trait.broadcast || (input.shape.may_broadcast() && random.chance(0.2)));
    }
  }
  for (int i = 0; i < std::ssize(signature.attrs); ++i) {
    const auto& [name, choices, range, follows] = signature.attrs[i];
    if (!follows.extents.empty()) continue;
    draw.attr(name, i == trait.attr ? trait.value
                    : range         ? Attr(draw_number(*range, random))
                                    : random.pick(choices));
  }
  draw_following(signature, draw);
}

Param input_param(const SharedSignature& signature, const Operand& input) {
  Param param = tensor_param(input.name);
  param.optional = input.optional;
  // The everyday range of an integer type is twelve times as wide.
  const double scale = input.bounded && is_integer(input.dtype.value_or(f32)) ? 12 : 1;
  param.low = input.low / scale;
  param.high = input.high / scale;
  for (int dim = 0; dim < input.shape.named_rank(); ++dim) {
    for (const std::string& name : input.shape.extents[dim].size.names()) {
      if (signature->dim(name).role == DimRole::summed) {
        param.row_axis = dim - input.shape.named_rank();
      }
    }
  }
  if (input.contents.kind == Contents::Kind::values) return param;
  param.role = input.contents.kind == Contents::Kind::mask ? Role::mask : Role::index;
  if (param.role == Role::mask || has_structure(input.contents)) return param;
  param.index_limit = [signature, limit = input.contents.limit](const Case& test) {
    const auto binding = binding_of(*signature, test.inputs, test.attrs);
    return binding ? limit.value(binding->extents).value_or(1) : 1;
  };
  return param;
}

Param attribute_param(const Attribute& attribute) {
  const auto& [name, choices, range, follows] = attribute;
  if (range) return attr_param(name, ParamType::number, range->first);
  if (!follows.extents.empty()) {
    return attr_param(name, follows.named_rank() > 1 ? ParamType::integers : ParamType::integer,
                      choices.empty() ? std::nullopt : std::optional(choices[0]));
  }
  // In the order of Attr's alternatives, after None.
  constexpr std::array types{ParamType::flag, ParamType::integer, ParamType::number,
                             ParamType::text, ParamType::integers};
  Param param = attr_param(name, types[choices[0].index() - 1], choices[0]);
  for (const Attr& value : choices) {
    if (param.type == ParamType::text) param.choices.push_back(std::get<std::string>(value));
  }
  return param;
}

void add_declared_variants(OpSpec& spec, bool validated) {
  const SharedSignature signature = spec.signature;
  const auto variant = [&](std::string name, const Trait& trait) {
    return Variant{std::move(name),
                   [signature, trait](Draw& draw) { draw_declared(*signature, trait, draw); }};
  };
  for (int i = 0; i < std::ssize(signature->attrs); ++i) {
    const auto& [name, choices, range, follows] = signature->attrs[i];
    if (!follows.extents.empty() || range) continue;
    for (const Attr& value : choices) {
      spec.variants.push_back(variant(name + "=" + to_string(value), {i, value}));
    }
  }
  if (spec.variants.empty()) spec.variants.push_back(variant("plain", {}));
  for (int i = 0; i < std::ssize(signature->attrs); ++i) {
    const auto& [name, choices, range, follows] = signature->attrs[i];
    if (!range) continue;
    spec.variants.push_back(variant("the least " + name, {i, range->first}));
    spec.variants.push_back(variant("the largest " + name, {i, range->second}));
  }
  for (int i = 0; i < std::ssize(signature->inputs); ++i) {
    const Operand& input = signature->inputs[i];
    if (input.optional) spec.variants.push_back(variant("no " + input.name, {.left_out = i}));
    if (input.shape.may_broadcast()) {
      spec.variants.push_back(variant("a broadcast " + input.name, {.broadcast = i}));
    }
    if (validated) {
      spec.invalid_variants.push_back(variant("misshapen " + input.name, {.misshapen = i}));
    }
  }
}

}  // namespace

OpSpec spec_of(std::string name, DTypeSet dtypes, Signature signature, bool validated) {
  OpSpec spec{.name = std::move(name), .family = "custom", .dtypes = dtypes};
  attach(spec, std::move(signature));
  const SharedSignature own = spec.signature;
  for (const Operand& input : own->inputs) spec.params.push_back(input_param(own, input));
  for (const Attribute& attribute : own->attrs) spec.params.push_back(attribute_param(attribute));
  add_declared_variants(spec, validated);
  spec.rule = [own, dtypes](const Case& test, const Attrs& attrs) {
    return declared_rule(*own, dtypes, test, attrs);
  };
  spec.domain.invalid_calls = validated;
  // Whether a formula sums along a dim cannot be seen, so any that has a dim is taken to.
  spec.has_axis = spec.accumulates = !own->dims.empty();
  return spec;
}

}  // namespace opcert
