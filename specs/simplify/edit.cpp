#include <opcert/specs/simplify/edit.h>

#include <opcert/specs/simplify/rebind.h>
#include <opcert/specs/traits/operand_traits.h>
#include <opcert/specs/values.h>

#include <cstdlib>
#include <cstring>
#include <numeric>
#include <utility>

namespace opcert {
namespace {

bool has_dim(const Case& test, int operand, int dim) {
  return operand < test.operand_count() && dim >= 0 && dim < test.operand(operand).layout.rank();
}

// The dims of one operand that a choice means, given the operand that it was made on.
bool is_meant(const DimChoice& choice, const Dims& model, int operand, const Dims& shape, int dim) {
  const bool aligned = shape.size() - dim == model.size() - choice.dim;
  const bool equal = shape[dim] == model[choice.dim];
  switch (choice.match) {
    case DimChoice::Match::aligned: return aligned && equal;
    case DimChoice::Match::same_extent: return equal;
    case DimChoice::Match::alone: return aligned && operand == choice.operand;
    case DimChoice::Match::any_extent: return aligned;
    case DimChoice::Match::leading: break;
  }
  return dim == choice.dim && equal;
}

Array resized_values(const Array& values, const Dims& shape, int dim, std::int64_t extent,
                     std::int64_t from_end) {
  const std::int64_t inner = shape.product(dim + 1, shape.size());
  const std::int64_t outer = shape.product(0, dim);
  if (values.empty()) return plain_values(values.dtype(), outer * extent * inner);
  Array result(values.dtype(), outer * extent * inner);
  for (std::int64_t row = 0; row < outer; ++row) {
    const auto copy = [&](std::int64_t to, std::int64_t from, std::int64_t count) {
      std::memcpy(result.at((row * extent + to) * inner),
                  values.at((row * shape[dim] + from) * inner),
                  count * inner * size_of(values.dtype()));
    };
    for (std::int64_t done = 0; done < extent; done += shape[dim]) {
      copy(done, 0, std::min(shape[dim], extent - done));
    }
    const std::int64_t kept = std::min({from_end, extent, shape[dim]});
    if (kept > 0) copy(extent - kept, shape[dim] - kept, kept);
  }
  return result;
}

// Generated data that is placed by position cannot follow a change of shape; its values can.
bool pin_data(InputSpec& spec, bool is_input) {
  if (!is_input || (spec.data.patches.empty() && spec.data.kind != DataKind::custom)) return false;
  if (spec.layout.numel() > most_frozen && spec.data.kind != DataKind::custom) {
    spec.data.patches.clear();
    return false;
  }
  spec.data = DataSpec::custom(frozen(spec));
  return true;
}

void resize_dim(InputSpec& spec, bool is_input, int dim, std::int64_t extent,
                std::int64_t from_end) {
  if (pin_data(spec, is_input)) {
    spec.data.values = resized_values(spec.data.values, spec.shape(), dim, extent, from_end);
  }
  Dims shape = spec.shape();
  shape[dim] = extent;
  const std::int64_t old_block = std::abs(spec.layout.strides[dim]) * spec.shape()[dim];
  spec.layout = refit(spec.layout, shape);
  if (spec.storage == InputSpec::own_storage || old_block == 0) return;
  // Slices of one buffer stay side by side only if their offsets change with their width.
  const std::int64_t new_block = std::abs(spec.layout.strides[dim]) * extent;
  spec.layout = spec.layout.shifted(spec.layout.span_begin() / old_block * (new_block - old_block));
}

// Several dims of one operand may grow at once, and so multiply its size.
bool grows_too_fast(const Case& test, DimChoice choice, std::int64_t extent) {
  const Dims model = test.operand(choice.operand).shape();
  for (int i = 0; i < test.operand_count(); ++i) {
    const Dims shape = test.operand(i).shape();
    double growth = 1;
    int grown = 0;
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (!is_meant(choice, model, i, shape, dim) || shape[dim] >= extent) continue;
      growth *=
          static_cast<double>(extent) / static_cast<double>(std::max<std::int64_t>(shape[dim], 1));
      ++grown;
    }
    if (grown > 1 && growth > 8 && growth * static_cast<double>(shape.product()) > 0x1p22)
      return true;
  }
  return false;
}

void erase_dim(InputSpec& spec, int dim) {
  spec.layout.shape.erase(dim);
  spec.layout.strides.erase(dim);
  if (spec.data.axis >= dim && spec.data.axis > 0) --spec.data.axis;
}

// Passes each axis in the attributes through `change`, which gives nothing for one that is gone.
// A list that runs beside the axes, as roll's shifts do, loses the same entries.
template <class Change>
void renumber_axes(const OpSpec& op, Case& test, Change change) {
  for (const Param& param : op.params) {
    if ((param.type != ParamType::dim && param.type != ParamType::dims) ||
        !test.attrs.has(param.name)) {
      continue;
    }
    const Integers axes = test.attrs.integers(param.name);
    Integers kept;
    std::vector<std::size_t> kept_places;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::optional<std::int64_t> axis = change(axes[i]);
      if (!axis && (!kept.empty() || i + 1 < axes.size())) continue;
      kept.push_back(axis.value_or(axes[i] < 0 ? -1 : 0));
      kept_places.push_back(i);
    }
    const bool is_list = std::holds_alternative<Integers>(*test.attrs.find(param.name));
    test.attrs.set(param.name, is_list ? Attr(kept) : Attr(kept[0]));
    for (const Param& beside : op.params) {
      if (beside.type != ParamType::integers || !test.attrs.has(beside.name)) continue;
      const Integers items = test.attrs.integers(beside.name);
      if (items.size() != axes.size() || kept.size() == axes.size()) continue;
      Integers rest;
      for (const std::size_t place : kept_places) rest.push_back(items[place]);
      test.attrs.set(beside.name, rest);
    }
  }
}

void fit_out(InputSpec& out, const Dims& shape) {
  while (out.layout.rank() > shape.size()) {
    int dim = 0;
    while (dim < shape.size() && out.shape()[dim] == shape[dim]) ++dim;
    erase_dim(out, dim);
  }
  while (out.layout.rank() < shape.size()) {
    out.layout.strides.insert(
        0, std::max<std::int64_t>(out.layout.span_end() - out.layout.span_begin(), 1));
    out.layout.shape.insert(0, 1);
  }
  out.layout = refit(out.layout, shape);
}

// Indices that an edit left outside their limit wrap around into it.
void fit_indices(const OpSpec& op, Case& test) {
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    InputSpec& input = test.inputs[i];
    const Param& param = param_of(op, test, i);
    if (!param.index_limit || !input.is_tensor() || !is_integer(input.dtype)) continue;
    const std::int64_t limit = std::max<std::int64_t>(param.index_limit(test), 1);
    if (input.data.kind == DataKind::integers || input.data.kind == DataKind::linspace) {
      input.data.a = std::min(input.data.a, limit - 1.0);
      input.data.b = std::min(input.data.b, limit - 1.0);
    }
    if (input.data.kind == DataKind::permutation) input.data.a = static_cast<double>(limit);
    if (input.data.kind != DataKind::custom) continue;
    Array indices = input.data.values.converted(i64).clone();
    // Offsets have to keep rising.
    const bool rises =
        op.check_contents && !op.signature && std::ranges::is_sorted(indices.as<std::int64_t>());
    for (std::int64_t& index : indices.as<std::int64_t>()) {
      index = rises ? std::min(index, limit - 1) : (index % limit + limit) % limit;
    }
    input.data.values = indices.converted(input.dtype);
  }
}

// Throws Error if the case cannot be made a call of the op.
void repair(const OpSpec& op, Case& test) {
  for (const Param& param : op.params) {
    if (param.type != ParamType::shape || !test.attrs.has(param.name) || test.inputs.empty())
      continue;
    const Dims& shape = test.inputs[0].shape();
    const auto count =
        std::min<std::int64_t>(std::ssize(test.attrs.integers(param.name)), shape.size());
    test.attrs.set(param.name, Integers(shape.end() - count, shape.end()));
  }
  for (int i = 0; i < test.operand_count(); ++i) test.operand(i).storage_size = 0;
  test.expect.reset();
  const Inference bare = op.rule(test, resolve_attrs(op, test));
  if (bare.validity != Validity::invalid) {
    for (int result = 0; result < std::ssize(bare.results); ++result) {
      const int out = result_operand(test, bare, result) - static_cast<int>(test.inputs.size());
      if (out < 0 || out >= std::ssize(test.outs)) continue;
      fit_out(test.outs[out], bare.results[result].shape);
    }
    fit_indices(op, test);
  }
  validate(test);
  reconcile(test);
  infer(op, test);
  validate_indices(op, test);
}

}  // namespace

std::optional<Case> edited(const OpSpec& op, const Domain& domain, const Case& test,
                           const Edit& edit, bool earlier_too) {
  Case result = test;
  try {
    if (!edit(result)) return std::nullopt;
    repair(op, result);
  } catch (const Error&) {
    return std::nullopt;
  }
  for (Case& earlier : result.before) {
    if (!earlier_too || earlier.op != op.name) continue;
    if (std::optional<Case> alike = edited(op, domain, earlier, edit)) earlier = std::move(*alike);
  }
  if (excludes(domain, op, result)) return std::nullopt;
  return result;
}

Edit resize(DimChoice choice, std::int64_t extent, std::int64_t from_end) {
  return [=](Case& test) {
    if (!has_dim(test, choice.operand, choice.dim)) return false;
    const Dims model = test.operand(choice.operand).shape();
    const bool shrinks = extent < model[choice.dim];
    if (!shrinks && grows_too_fast(test, choice, extent)) return false;
    bool changed = false;
    // A match that comes to the same inputs as the aligned one has nothing new to try.
    bool is_new = choice.match == DimChoice::Match::aligned;
    for (int i = 0; i < test.operand_count(); ++i) {
      const bool is_input = i < std::ssize(test.inputs);
      const Dims shape = test.operand(i).shape();
      for (int dim = 0; dim < shape.size(); ++dim) {
        const bool meant = is_meant(choice, model, i, shape, dim) && shape[dim] != extent &&
                           (extent < shape[dim]) == shrinks;
        const bool aligned = is_meant({choice.operand, choice.dim}, model, i, shape, dim);
        is_new = is_new || (is_input && meant != aligned);
        changed = changed || meant;
        if (meant) resize_dim(test.operand(i), is_input, dim, extent, from_end);
      }
    }
    return changed && is_new;
  };
}

Edit drop_dim(const OpSpec& op, DimChoice choice) {
  return [&op, choice](Case& test) {
    if (!has_dim(test, choice.operand, choice.dim)) return false;
    const Dims model = test.operand(choice.operand).shape();
    if (model[choice.dim] != 1) return false;
    for (int i = 0; i < test.operand_count(); ++i) {
      const Dims shape = test.operand(i).shape();
      int dim = 0;
      while (dim < shape.size() && (shape[dim] != 1 || !is_meant(choice, model, i, shape, dim)))
        ++dim;
      if (dim == shape.size()) continue;
      erase_dim(test.operand(i), dim);
      if (i > 0) continue;  // axes count the dims of the first input
      renumber_axes(op, test, [&](std::int64_t axis) -> std::optional<std::int64_t> {
        const std::int64_t gone = axis < 0 ? dim - shape.size() : dim;
        if (axis == gone) return std::nullopt;
        return axis < 0 ? axis + (axis < gone ? 1 : 0) : axis - (axis > gone ? 1 : 0);
      });
    }
    return true;
  };
}

Edit add_leading_dim(const OpSpec& op) {
  return [&op](Case& test) {
    if (test.inputs.empty()) return false;
    if (std::optional<Binding> binding = binding_of(op, test)) {
      binding->batch.insert(0, 1);
      return rebind(op, std::move(*binding))(test);
    }
    const int rank = test.inputs[0].layout.rank();
    for (int i = 0; i < test.operand_count(); ++i) {
      InputSpec& spec = test.operand(i);
      if (!spec.is_tensor() || spec.layout.rank() != rank) continue;
      Dims shape = spec.shape();
      shape.insert(0, 1);
      fit_out(spec, shape);
      if (info(spec.data.kind).has_axis && rank > 0) ++spec.data.axis;
    }
    renumber_axes(op, test, [&](std::int64_t axis) {
      return std::optional(axis < 0 || rank == 0 ? axis : axis + 1);
    });
    return true;
  };
}

Edit add_trailing_dim(const OpSpec& op) {
  return [&op](Case& test) {
    if (test.inputs.empty() || test.inputs[0].shape().empty() || op.signature) return false;
    const int rank = test.inputs[0].layout.rank();
    for (int i = 0; i < test.operand_count(); ++i) {
      Layout& layout = test.operand(i).layout;
      if (layout.rank() != rank) continue;
      layout.shape.push_back(1);
      layout.strides.push_back(1);
    }
    renumber_axes(op, test,
                  [](std::int64_t axis) { return std::optional(axis < 0 ? axis - 1 : axis); });
    return true;
  };
}

Edit swap_dims(const OpSpec& op, int a, int b) {
  return [&op, a, b](Case& test) {
    if (a == b || !has_dim(test, 0, a) || !has_dim(test, 0, b)) return false;
    const int rank = test.inputs[0].layout.rank();
    for (int i = 0; i < test.operand_count(); ++i) {
      InputSpec& spec = test.operand(i);
      if (spec.layout.rank() != rank) continue;
      Layout source = Layout::row_major(spec.shape());
      std::swap(source.shape[a], source.shape[b]);
      std::swap(source.strides[a], source.strides[b]);
      if (pin_data(spec, i < std::ssize(test.inputs))) {
        spec.data.values = gathered(spec.data.values, source);
      }
      if (info(spec.data.kind).has_axis && (spec.data.axis == a || spec.data.axis == b)) {
        spec.data.axis = a + b - spec.data.axis;
      }
      spec.layout = refit(spec.layout, source.shape);
    }
    renumber_axes(op, test, [&](std::int64_t axis) {
      const std::int64_t dim = axis < 0 ? axis + rank : axis;
      return std::optional(dim == a || dim == b ? axis + a + b - 2 * dim : axis);
    });
    return true;
  };
}

Edit move_axis(const OpSpec& op, int dim) {
  return [&op, dim](Case& test) {
    const Param* param = axis_param(op);
    if (param == nullptr || !has_dim(test, 0, dim)) return false;
    test.attrs.set(param->name, std::int64_t{dim});
    return true;
  };
}

Edit with_attr(const std::string& name, const std::optional<Attr>& value) {
  return [=](Case& test) {
    if (value) {
      test.attrs.set(name, *value);
    } else {
      test.attrs.erase(name);
    }
    return true;
  };
}

Edit merge_dims(int operand, int from, int to) {
  return [=](Case& test) {
    if (!has_dim(test, operand, from) || !has_dim(test, operand, to)) return false;
    const Dims model = test.operand(operand).shape();
    if (model[from] < 2 || model[to] < 2) return false;
    for (int i = 0; i < test.operand_count(); ++i) {
      Dims shape = test.operand(i).shape();
      const int shift = shape.size() - model.size();
      if (std::min(from, to) + shift < 0) continue;
      shape[to + shift] *= std::exchange(shape[from + shift], 1);
      test.operand(i).layout = refit(test.operand(i).layout, shape);
    }
    return true;
  };
}

Edit retype(const OpSpec& op, DType from, DType to) {
  return [&op, from, to](Case& test) {
    const std::vector<ResultSpec> before = op.rule(test, resolve_attrs(op, test)).results;
    bool changed = false;
    for (int i = 0; i < std::ssize(test.inputs); ++i) {
      InputSpec& input = test.inputs[i];
      if (!input.is_tensor() || input.dtype != from || param_of(op, test, i).role != Role::value)
        continue;
      if (pin_data(input, true)) input.data.values = input.data.values.converted(to);
      if (input.data.kind == DataKind::constant) {
        input.data.value = Array::of(to, {&input.data.value, 1}).get(0);
      }
      input.dtype = to;
      changed = true;
    }
    // Without inputs, the dtype is an attribute.
    const auto asking = std::ranges::find(op.params, ParamType::dtype, &Param::type);
    if (test.inputs.empty() && asking != op.params.end() && main_dtype(test) == from) {
      test.attrs.set(asking->name, std::string(name(to)));
      changed = true;
    }
    // An out that had its result's dtype keeps having it.
    const std::vector<ResultSpec> after = op.rule(test, resolve_attrs(op, test)).results;
    for (std::size_t i = 0; i < test.outs.size(); ++i) {
      DType& dtype = test.outs[i].dtype;
      if (i < before.size() && i < after.size()) {
        if (dtype == before[i].dtype) dtype = after[i].dtype;
      } else if (dtype == from) {
        dtype = to;
      }
    }
    return changed && from != to;
  };
}

Edit relayout(int operand, std::function<std::optional<Layout>(const InputSpec&)> make) {
  return [operand, make = std::move(make)](Case& test) {
    if (operand >= test.operand_count() || !test.operand(operand).is_tensor()) return false;
    const InputSpec model = test.operand(operand);
    const std::optional<Layout> layout = make(model);
    if (!layout || *layout == model.layout) return false;
    for (int i = 0; i < test.operand_count(); ++i) {
      if (i == operand || same_view(test.operand(i), model)) test.operand(i).layout = *layout;
    }
    return true;
  };
}

void set_data(Case& test, int input, const DataSpec& data) {
  for (InputSpec& other : test.inputs) {
    if (&other == &test.inputs[input] || same_view(other, test.inputs[input])) other.data = data;
  }
}

Array frozen(const InputSpec& input) {
  return generate(input.data, input.dtype, input.shape(), 0, input.layout.numel());
}

Array gathered(const Array& values, const Layout& view) {
  Array result(values.dtype(), view.numel());
  std::int64_t next = 0;
  for_each_run(view, 0, view.numel(), [&](auto index, auto stride, auto length) {
    for (; length-- > 0; index += stride) {
      std::memcpy(result.at(next++), values.at(index), size_of(values.dtype()));
    }
  });
  return result;
}

Array plain_values(DType dtype, std::int64_t count) {
  Array values(dtype, count);
  for (std::int64_t i = 0; i < count; ++i) {
    values.set(i, dtype == boolean ? Scalar(i % 3 != 1) : Scalar(1 + i % 97));
  }
  return values;
}

}  // namespace opcert
