// The steps that simplify shapes and layouts.
#include <opcert/specs/simplify/simplify.h>

#include <opcert/specs/simplify/rebind.h>

#include <algorithm>
#include <cstdlib>
#include <set>

namespace opcert {
namespace {

// Of a long list only the ends and the largest are edited one by one; the rest follow by their
// shapes.
std::vector<int> sampled_operands(const Case& test) {
  const auto size = [](const InputSpec& input) { return input.layout.numel(); };
  const auto largest = std::ranges::max_element(test.inputs, {}, size) - test.inputs.begin();
  std::vector<int> operands;
  for (int i = 0; i < test.operand_count(); ++i) {
    const bool sampled = i < 6 || i >= test.operand_count() - 3 || i == largest;
    if (sampled && test.operand(i).is_tensor()) operands.push_back(i);
  }
  return operands;
}

// An operand changes shape by itself only in a list, or where shapes differ already: to start
// broadcasting would make the call smaller, but not simpler.
bool may_change_alone(const OpSpec& op, const Case& test, int operand) {
  if (operand >= std::ssize(test.inputs)) return false;
  if (param_of(op, test, operand).type == ParamType::tensor_list) return true;
  for (int i = 0; i < test.operand_count(); ++i) {
    const InputSpec& other = test.operand(i);
    if (other.is_tensor() && other.shape() != test.operand(operand).shape()) return true;
  }
  return false;
}

// Sizes at which kernels change paths, smallest first; then ever smaller steps down, which find any
// other threshold. Steps of a power of two keep a remainder that the fault may depend on.
Integers shorter_extents(std::int64_t extent) {
  Integers shorter;
  const auto add = [&](std::int64_t one) {
    if (one >= 1 && one < extent && std::ranges::count(shorter, one) == 0) shorter.push_back(one);
  };
  for (const std::int64_t one : {1, 2, 3, 4, 5}) add(one);
  std::int64_t power = 8;
  for (; power <= extent; power *= 2) {
    add(power);
    add(power + 1);
  }
  add((extent + 1) / 2);
  for (; power >= 1; power /= 2) add(extent - power);
  return shorter;
}

// The plainest layouts of a shape, the plainest first.
std::vector<Layout> plain_layouts(const Dims& shape) {
  const Layout dense = Layout::row_major(shape);
  std::vector<Layout> layouts{dense};
  if (shape.empty()) return layouts;
  for (const Layout& layout : {Layout::column_major(shape), dense.stepped(shape.size() - 1, 2),
                               dense.padded(shape.size() - 1, 1)}) {
    if (!layout.is_contiguous()) layouts.push_back(layout);
  }
  return layouts;
}

void add_stride_steps(int operand, const Layout& layout, std::vector<Edit>& edits) {
  const auto restride = [&](int dim, std::int64_t stride) {
    edits.push_back(relayout(operand, [=](const InputSpec& spec) -> std::optional<Layout> {
      if (dim >= spec.layout.rank()) return std::nullopt;
      Dims strides = spec.layout.strides;
      strides[dim] = stride;
      const Layout changed =
          Layout::strided(spec.shape(), strides).shifted(spec.layout.span_begin());
      if (changed.overlaps_itself() && !spec.layout.overlaps_itself()) return std::nullopt;
      return changed;
    }));
  };
  const std::vector<Layout> plain = plain_layouts(layout.shape);
  if (std::ranges::count(plain, layout.strides, &Layout::strides) > 0) return;
  for (int dim = 0; dim < layout.rank(); ++dim) {
    const std::int64_t stride = layout.strides[dim];
    if (stride < 0) restride(dim, -stride);
    if (layout.shape[dim] == 1 && stride == plain[0].strides[dim]) continue;
    for (const std::int64_t shorter : shorter_extents(std::abs(stride))) {
      restride(dim, stride < 0 ? -shorter : shorter);
    }
  }
}

void add_offset_steps(int operand, const Layout& layout, std::vector<Edit>& edits) {
  if (layout.span_begin() == 0) return;
  Integers offsets = shorter_extents(layout.span_begin());
  offsets.insert(offsets.begin(), 0);
  for (const std::int64_t offset : offsets) {
    edits.push_back(relayout(operand, [=](const InputSpec& spec) {
      return spec.layout.shifted(std::min<std::int64_t>(offset - spec.layout.span_begin(), 0));
    }));
  }
}

// The shares of a shortened dim that keep the values at its end.
std::vector<double> shares_from_end(bool has_values, std::int64_t extent) {
  if (!has_values) return {0};
  // A fault may need two values that lie far apart, and nothing between them.
  return extent >= 2 && extent <= 9 ? std::vector{0.0, 1.0, 0.5} : std::vector{0.0, 1.0};
}

// Each dim alone; then two by the same amount or to the same part, which keeps how they relate.
std::vector<Edit> smaller_named_extents(const OpSpec& op, const Binding& binding, bool has_values) {
  std::vector<Edit> edits;
  for (int dim = 0; dim < binding.batch.size(); ++dim) {
    for (const std::int64_t extent : shorter_extents(binding.batch[dim])) {
      Binding shorter = binding;
      shorter.batch[dim] = extent;
      for (const double share : shares_from_end(has_values, extent)) {
        edits.push_back(rebind(op, shorter, share));
      }
    }
  }
  std::vector<NamedDim> dims;
  for (const auto& [name, extent] : binding.extents) dims.push_back({name, extent});
  std::ranges::stable_sort(dims, std::greater{}, &NamedDim::extent);
  for (const auto& [name, was] : dims) {
    const Dim& dim = op.signature->dim(name);
    Integers extents = shorter_extents(was);
    // Such as a padding, of which none is the plainest.
    if (dim.role == DimRole::small && was > 0) extents.insert(extents.begin(), 0);
    for (const std::int64_t wanted : extents) {
      const std::int64_t extent = dim.nearest(wanted);
      if (extent >= was) continue;
      for (const double share : shares_from_end(has_values, extent)) {
        edits.push_back(resize(op, {{name, extent}}, share));
      }
    }
  }
  for (auto longer = dims.begin(); longer != dims.end(); ++longer) {
    for (auto other = longer + 1; other != dims.end(); ++other) {
      for (const std::int64_t extent : shorter_extents(other->extent)) {
        for (const std::int64_t along :
             {longer->extent - other->extent + extent, longer->extent / other->extent * extent}) {
          edits.push_back(resize(op, {{longer->name, along}, {other->name, extent}}));
        }
      }
    }
  }
  return edits;
}

}  // namespace

std::vector<Edit> smaller_extents(const OpSpec& op, const Case& test) {
  const bool has_values = std::ranges::any_of(test.inputs, [](const InputSpec& input) {
    return input.data.kind == DataKind::custom || !input.data.patches.empty();
  });
  if (const std::optional<Binding> binding = binding_of(op, test)) {
    return smaller_named_extents(op, *binding, has_values);
  }
  std::vector<DimChoice> choices;
  std::set<std::pair<int, std::int64_t>> seen;
  for (const int operand : sampled_operands(test)) {
    const InputSpec& spec = test.operand(operand);
    for (int dim = 0; dim < spec.layout.rank(); ++dim) {
      const bool is_new = seen.emplace(spec.layout.rank() - dim, spec.shape()[dim]).second;
      for (const DimChoice::Match match : all_matches) {
        if (match == DimChoice::Match::alone && !may_change_alone(op, test, operand)) continue;
        // Outs follow the inputs, except where an op takes its shape from them.
        const bool is_out = operand >= std::ssize(test.inputs);
        if (is_out ? is_new && match == DimChoice::Match::aligned
                   : is_new || match == DimChoice::Match::alone) {
          choices.push_back({operand, dim, match});
        }
      }
    }
  }
  const auto extent_of = [&](const DimChoice& one) {
    return test.operand(one.operand).shape()[one.dim];
  };
  std::ranges::stable_sort(choices, std::greater{}, extent_of);
  std::vector<Edit> edits;
  for (const DimChoice& choice : choices) {
    for (const std::int64_t extent : shorter_extents(extent_of(choice))) {
      for (const double share : shares_from_end(has_values, extent)) {
        const auto from_end = static_cast<std::int64_t>(share * static_cast<double>(extent));
        edits.push_back(resize(choice, extent, from_end));
      }
    }
  }
  return edits;
}

std::vector<Edit> lower_rank(const OpSpec& op, const Case& test) {
  std::vector<Edit> edits;
  const std::optional<Binding> binding = binding_of(op, test);
  for (int dim = 0; binding && dim < binding->batch.size(); ++dim) {
    Binding lower = *binding;
    if (dim > 0) lower.batch[dim - 1] *= lower.batch[dim];
    if (dim == 0 && lower.batch[0] != 1) continue;
    lower.batch.erase(dim);
    edits.push_back(rebind(op, lower));
  }
  if (binding) return edits;
  for (const int operand : sampled_operands(test)) {
    const Dims& shape = test.operand(operand).shape();
    for (int dim = 0; dim < shape.size(); ++dim) {
      for (const auto match :
           {DimChoice::Match::aligned, DimChoice::Match::leading, DimChoice::Match::alone}) {
        if (match == DimChoice::Match::alone && !may_change_alone(op, test, operand)) continue;
        if (shape[dim] == 1) edits.push_back(drop_dim(op, {operand, dim, match}));
      }
      if (operand > 0 || dim == 0) continue;
      edits.push_back(merge_dims(operand, dim - 1, dim));
      edits.push_back(merge_dims(operand, dim, dim - 1));
    }
  }
  return edits;
}

std::vector<Edit> simpler_layouts(const OpSpec& /*op*/, const Case& test) {
  std::vector<Edit> edits{unshare(), [](Case& one) {
                            bool changed = false;
                            for (int i = 0; i < one.operand_count(); ++i) {
                              const auto plain = [](const InputSpec& spec) {
                                return Layout::row_major(spec.shape());
                              };
                              changed = relayout(i, plain)(one) || changed;
                            }
                            return changed;
                          }};
  for (const int operand : sampled_operands(test)) {
    const Layout& layout = test.operand(operand).layout;
    const std::vector<Layout> plain = plain_layouts(layout.shape);
    for (std::size_t i = 0; i < plain.size() && plain[i].strides != layout.strides; ++i) {
      edits.push_back(relayout(operand, [i](const InputSpec& spec) -> std::optional<Layout> {
        const std::vector<Layout> layouts = plain_layouts(spec.shape());
        if (i >= layouts.size()) return std::nullopt;
        return layouts[i].shifted(spec.layout.span_begin());
      }));
    }
    add_offset_steps(operand, layout, edits);
    add_stride_steps(operand, layout, edits);
  }
  return edits;
}

}  // namespace opcert
