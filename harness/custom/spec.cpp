// The rule of a declared op, and how its calls are drawn.
#include <opcert/harness/custom/signature.h>

#include <opcert/specs/draw.h>
#include <opcert/specs/rules.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <memory>

namespace opcert::custom {
namespace {

// Says what is wrong with the inputs, if anything is.
std::optional<std::string> bind(const Signature& op, const Case& test, Binding& binding) {
  const DType dtype = test.inputs[0].dtype;
  if (!op.dtypes.contains(dtype)) return strfmt("{} takes no {}", op.name, name(dtype));
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const Operand& operand = op.inputs[i];
    const InputSpec& input = test.inputs[i];
    if (!input.is_tensor()) continue;
    if (const DType wanted = operand.options.dtype.value_or(dtype); input.dtype != wanted) {
      return strfmt("{} is {}, not {}", operand.name, name(input.dtype), name(wanted));
    }
    if (!operand.pattern.match(input.shape(), binding)) {
      return strfmt("the shape [{}] of {} does not fit", to_string(input.shape()), operand.name);
    }
  }
  for (const auto& [dim, range] : op.bounds) {
    const std::int64_t extent = binding.extents.at(dim);
    if (extent < range.first || extent > range.second) {
      return strfmt("{} is {}, not from {} to {}", dim, extent, range.first, range.second);
    }
  }
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const std::string& limit = op.inputs[i].index_limit;
    if (!limit.empty() && binding.extents.at(limit) == 0 && test.inputs[i].layout.numel() > 0) {
      return strfmt("{} points into {}, which is 0", op.inputs[i].name, limit);
    }
  }
  return std::nullopt;
}

Inference rule(const Signature& op, const Case& test) {
  Binding binding;
  if (auto fault = bind(op, test, binding)) return Inference::invalid(std::move(*fault));
  Inference inference;
  for (const Operand& result : op.results) {
    inference.results.push_back({result.options.dtype.value_or(test.inputs[0].dtype),
                                 result.pattern.shape(binding), result.updates});
  }
  return inference;
}

// The plan's extents are the telling ones, such as one past a block. With "2*n" it is mostly n that
// gets them, since that is what a kernel loops over.
void bind_first(const Signature& op, Draw& draw, Binding& binding) {
  const Pattern& pattern = op.inputs[0].pattern;
  const int leading = draw.rank() - static_cast<int>(pattern.terms.size());
  if (pattern.batched) binding.batch = Dims(std::span(draw.shape().data(), leading));
  for (int i = 0; i < std::ssize(pattern.terms); ++i) {
    const auto& [factor, dim] = pattern.terms[i];
    if (dim.empty()) continue;
    std::int64_t extent = draw.shape()[leading + i];
    if (extent % factor == 0 && draw.random().chance(0.25)) extent /= factor;
    if (const auto bound = op.bounds.find(dim); bound != op.bounds.end()) {
      extent = std::clamp(extent, bound->second.first, bound->second.second);
    }
    binding.extents.emplace(dim, extent);
  }
}

std::int64_t draw_extent(const Signature& op, const std::string& dim, bool is_last, Draw& draw) {
  Random& random = draw.random();
  if (const auto bound = op.bounds.find(dim); bound != op.bounds.end()) {
    const auto [least, most] = bound->second;
    const std::int64_t span = random.pick({std::int64_t{0}, std::int64_t{8}, most - least});
    const std::int64_t offset = random.between(0, std::min(span, most - least));
    return random.chance(0.8) ? least + offset : most - offset;
  }
  // The domain may restrict last extents; of the others, one like its neighbour's is a likely use.
  if (draw.rank() > 0 && is_last) return draw.extent_like(draw.rank() - 1);
  if (draw.rank() > 1 && random.chance(0.3)) return draw.shape()[draw.rank() - 2];
  return random.between(1, random.chance(0.8) ? 8 : 70);
}

// Nothing if an operand would dwarf the shape that the plan has paid for.
std::optional<Binding> draw_binding(const Signature& op, Draw& draw) {
  Binding binding;
  bind_first(op, draw, binding);
  for (const Operand& input : op.inputs) {
    for (const Pattern::Term& term : input.pattern.terms) {
      if (term.dim.empty() || binding.extents.contains(term.dim)) continue;
      const bool is_last = &term == &input.pattern.terms.back();
      binding.extents.emplace(term.dim, draw_extent(op, term.dim, is_last, draw));
    }
  }
  const auto elements = [&](const Operand& operand) {
    double count = operand.pattern.batched ? static_cast<double>(binding.batch->product()) : 1;
    for (const std::int64_t extent : operand.pattern.item_shape(binding)) count *= extent;
    return count;
  };
  const double most = std::max(8 * elements(op.inputs[0]), 0x1p18);
  const auto fits = [&](const Operand& operand) { return elements(operand) <= most; };
  if (std::ranges::all_of(op.inputs, fits) && std::ranges::all_of(op.results, fits)) return binding;
  return std::nullopt;
}

struct Pin {
  int attr = -1;
  int value = 0;
  int left_out = -1;   // an input
  int misshapen = -1;  // an input whose shape is not to fit
};

void draw_call(const Signature& op, const Pin& pin, Draw& draw) {
  const std::optional<Binding> binding = draw_binding(op, draw);
  if (!binding) return draw.reject();
  Random& random = draw.random();
  for (int i = 0; i < std::ssize(op.inputs); ++i) {
    const Operand& input = op.inputs[i];
    Dims shape = input.pattern.shape(*binding);
    if (i == pin.misshapen) {
      if (shape.empty()) return draw.reject();
      shape[random.below(shape.size())] += 1;
    } else if (i == pin.left_out || (input.options.optional && random.chance(0.2))) {
      draw.absent();
      continue;
    }
    draw.tensor(shape, input.options.dtype.value_or(draw.dtype()));
  }
  for (int i = 0; i < std::ssize(op.attrs); ++i) {
    const auto& [name, values] = op.attrs[i];
    draw.attr(name, i == pin.attr ? values[pin.value] : random.pick(values));
  }
}

void add_params(const std::shared_ptr<const Signature>& op, OpSpec& spec) {
  for (const Operand& input : op->inputs) {
    Param& param = spec.params.emplace_back(tensor_param(input.name));
    param.optional = input.options.optional;
    if (input.pattern.batched && !input.pattern.terms.empty()) param.row_axis = -1;
    param.low = input.options.low;
    param.high = input.options.high;
    if (input.index_limit.empty()) continue;
    param.role = Role::index;
    param.index_limit = [op, dim = input.index_limit](const Case& test) {
      Binding binding;
      return bind(*op, test, binding) ? 1 : binding.extents.at(dim);
    };
  }
  // In the order of Attr's alternatives, after None.
  constexpr std::array types{ParamType::flag, ParamType::integer, ParamType::number,
                             ParamType::text, ParamType::integers};
  for (const auto& [name, values] : op->attrs) {
    Param& param =
        spec.params.emplace_back(attr_param(name, types[values[0].index() - 1], values[0]));
    if (param.type != ParamType::text) continue;
    for (const Attr& value : values) param.choices.push_back(std::get<std::string>(value));
  }
}

void add_variants(const std::shared_ptr<const Signature>& op, OpSpec& spec) {
  const auto variant = [&](std::string name, Pin pin) {
    return Variant{std::move(name), [op, pin](Draw& draw) { draw_call(*op, pin, draw); }};
  };
  for (int attr = 0; attr < std::ssize(op->attrs); ++attr) {
    const auto& [name, values] = op->attrs[attr];
    for (int value = 0; value < std::ssize(values); ++value) {
      spec.variants.push_back(variant(name + "=" + to_string(values[value]), {attr, value}));
    }
  }
  if (spec.variants.empty()) spec.variants.push_back(variant("plain", {}));
  for (int i = 0; i < std::ssize(op->inputs); ++i) {
    const Operand& input = op->inputs[i];
    if (input.options.optional) {
      spec.variants.push_back(variant("no " + input.name, {.left_out = i}));
    }
    if (op->validated) {
      spec.invalid_variants.push_back(variant("misshapen " + input.name, {.misshapen = i}));
    }
  }
}

}  // namespace

OpSpec spec_of(const Signature& signature) {
  const auto op = std::make_shared<const Signature>(signature);
  OpSpec spec{.name = op->name, .family = "custom", .dtypes = op->dtypes};
  add_params(op, spec);
  add_variants(op, spec);
  spec.rule = [op](const Case& test, const Attrs& /*attrs*/) { return rule(*op, test); };
  spec.domain.invalid_calls = op->validated;

  int outputs = 0;
  for (const Operand& result : op->results) {
    if (result.updates < 0 && outputs++ > 0) {
      spec.further_results.push_back(result.options.dtype.value_or(op->dtypes.list().front()));
    }
  }
  if (outputs > 0) spec.forms.push_back(CallForm::out);
  if (op->in_place) {
    spec.forms.push_back(CallForm::inplace);
    spec.out_aliasing = OutAliasing::valid;
  }

  const Pattern& first = op->inputs[0].pattern;
  int most_terms = 0;
  for (const auto* operands : {&op->inputs, &op->results}) {
    for (const Operand& operand : *operands) {
      const auto terms = static_cast<int>(operand.pattern.terms.size());
      if (operand.pattern.batched) most_terms = std::max(most_terms, terms);
    }
  }
  spec.least_rank = static_cast<int>(first.terms.size());
  spec.most_rank = spec.least_rank + (first.batched ? max_rank - most_terms : 0);
  // Whether a formula sums along a dim cannot be seen, so any that has a dim is taken to.
  spec.has_axis = spec.accumulates = !first.terms.empty();
  return spec;
}

}  // namespace opcert::custom
