#include <opcert/specs/simplify/rebind.h>

#include <opcert/specs/signature/contents.h>
#include <opcert/specs/signature/drawing.h>

#include <cmath>

namespace opcert {
namespace {

// `whole`, with the dims that `given` broadcasts over as it has them. `was` is what `whole` was.
Dims broadcast_alike(Dims whole, const Dims& was, const Dims& given) {
  for (int back = 1; back <= std::min(given.size(), whole.size()); ++back) {
    if (given[given.size() - back] != was[was.size() - back]) whole[whole.size() - back] = 1;
  }
  while (given.size() < was.size() && whole.size() > given.size()) whole.erase(0);
  return whole;
}

void reshape_input(Case& test, int input, const Dims& shape, double from_end) {
  InputSpec& spec = test.inputs[input];
  const auto set_extent = [&](int dim, std::int64_t extent) {
    const auto at_end = static_cast<std::int64_t>(from_end * static_cast<double>(extent));
    resize({input, dim, DimChoice::Match::alone}, extent, at_end)(test);
  };
  while (spec.layout.rank() > shape.size()) {
    set_extent(0, 1);
    spec.layout.shape.erase(0);
    spec.layout.strides.erase(0);
    spec.data.axis = std::max(spec.data.axis - 1, 0);
  }
  while (spec.layout.rank() < shape.size()) {
    if (info(spec.data.kind).has_axis && spec.layout.rank() > 0) ++spec.data.axis;
    spec.layout.strides.insert(
        0, std::max<std::int64_t>(spec.layout.span_end() - spec.layout.span_begin(), 1));
    spec.layout.shape.insert(0, 1);
  }
  // What shrinks goes first, so that no step is larger than both ends.
  for (const bool grows : {false, true}) {
    for (int dim = 0; dim < shape.size(); ++dim) {
      if ((shape[dim] > spec.shape()[dim]) == grows) set_extent(dim, shape[dim]);
    }
  }
}

// Takes NaN out of an input, and says whether it had any.
bool remove_poison(InputSpec& input) {
  const auto is_nan = [](const Scalar& value) { return std::isnan(to_double(value)); };
  bool any =
      std::erase_if(input.data.patches, [&](const Patch& one) { return is_nan(one.value); }) > 0;
  if (input.data.kind != DataKind::custom) return any;
  input.data.values = input.data.values.clone();
  for (std::int64_t i = 0; i < input.data.values.size(); ++i) {
    if (!is_nan(input.data.values.get(i))) continue;
    input.data.values.set(i, 1.0);
    any = true;
  }
  return any;
}

// Through its longest dim. False if the others do not divide the count.
bool resize_batch(Dims& batch, std::int64_t count) {
  if (count == batch.product()) return true;
  if (batch.empty()) batch.push_back(1);
  std::int64_t& longest = *std::ranges::max_element(batch);
  longest = 1;
  const std::int64_t others = batch.product();
  if (others == 0 || count % others != 0) return false;
  longest = count / others;
  return true;
}

}  // namespace

Edit rebind(const OpSpec& op, Binding binding, double from_end) {
  return [&op, binding = std::move(binding), from_end](Case& test) {
    const std::optional<Binding> old = binding_of(op, test);
    if (!old || objection(*op.signature, binding)) return false;
    const Signature& signature = *op.signature;
    bool poisoned = false;
    for (int i = 0; i < std::ssize(test.inputs); ++i) {
      if (!test.inputs[i].is_tensor()) continue;
      const Operand& operand = signature.inputs[i];
      if (operand.unused && remove_poison(test.inputs[i])) poisoned = true;
      reshape_input(
          test, i,
          broadcast_alike(shape_at(operand.shape, binding).value_or(Dims{}),
                          shape_at(operand.shape, *old).value_or(Dims{}), test.inputs[i].shape()),
          from_end);
      if (!mend_integers(signature, binding.extents, test, i)) return false;
    }
    if (poisoned) poison_unused(signature, test, false);
    // An attribute that stays keeps its spelling, or stays left out.
    Attrs before;
    Attrs after;
    set_following(signature, *old, before);
    set_following(signature, binding, after);
    for (const auto& [name, value] : after) {
      if (*before.find(name) != value) test.attrs.set(name, value);
    }
    return true;
  };
}

Edit resize(const OpSpec& op, std::vector<NamedDim> dims, double from_end) {
  return [&op, dims = std::move(dims), from_end](Case& test) {
    std::optional<Binding> binding = binding_of(op, test);
    if (!binding) return false;
    for (const auto& [name, extent] : dims) {
      if (name != whole_batch) {
        binding->extents[name] = extent;
      } else if (!resize_batch(binding->batch, extent)) {
        return false;
      }
    }
    return rebind(op, std::move(*binding), from_end)(test);
  };
}

}  // namespace opcert
