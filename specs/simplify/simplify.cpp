// The steps that concern the call as a whole: how it is run, its operands, form and attributes.
#include <opcert/specs/simplify/simplify.h>

#include <opcert/specs/rules.h>
#include <opcert/specs/traits/operand_traits.h>
#include <opcert/specs/values.h>

#include <cstdlib>
#include <utility>

namespace opcert {
namespace {

template <class Member, class Value>
Edit reset(Member member, Value value) {
  return [=](Case& test) { return std::exchange(test.*member, value) != value; };
}

Edit unplace(int first, int last) {
  return [=](Case& test) {
    bool changed = false;
    for (int i = first; i < std::min(last, test.operand_count()); ++i) {
      changed = std::exchange(test.operand(i).placement, {}) != Placement{} || changed;
    }
    return changed;
  };
}

Edit set_attr(const std::string& name, const Attr& value) {
  return [=](Case& test) {
    const Attr* old = test.attrs.find(name);
    if (old == nullptr || *old == value) return false;
    test.attrs.set(name, value);
    return true;
  };
}

// Nearer to zero, the nearest first; a positive number counts as nearer than its negative.
Integers smaller_integers(std::int64_t value) {
  if (value == 0) return {};
  Integers smaller{0};
  if (value != 1) smaller.push_back(1);
  if (value == std::numeric_limits<std::int64_t>::min()) return smaller;
  if (value < -1) smaller.insert(smaller.end(), {-1, -value});
  for (std::int64_t step = value / 2; step != 0; step /= 2) smaller.push_back(value - step);
  return smaller;
}

// Removes one entry from a list, and from every other list of that length, which runs beside it.
Edit drop_entry(const OpSpec& op, std::size_t length, std::size_t entry) {
  return [&op, length, entry](Case& test) {
    bool changed = false;
    for (const Param& param : op.params) {
      const auto* list = std::get_if<Integers>(test.attrs.find(param.name));
      if (list == nullptr || list->size() != length) continue;
      Integers shorter = *list;
      shorter.erase(shorter.begin() + static_cast<std::ptrdiff_t>(entry));
      test.attrs.set(param.name, shorter);
      changed = true;
    }
    return changed;
  };
}

void add_list_steps(const OpSpec& op, const Case& test, const Param& param,
                    std::vector<Edit>& edits) {
  const Integers items = test.attrs.integers(param.name);
  const bool is_list = std::holds_alternative<Integers>(*test.attrs.find(param.name));
  const int rank = test.inputs.empty() ? 0 : test.inputs[0].layout.rank();
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (items.size() > 1) edits.push_back(drop_entry(op, items.size(), i));
    if (param.type == ParamType::shape) continue;
    Integers choices = smaller_integers(items[i]);
    if (param.type <= ParamType::dims && param.type >= ParamType::dim && items[i] < 0) {
      choices.insert(choices.begin(), {items[i] + rank, items[i] + rank + 1});
    }
    for (const std::int64_t choice : choices) {
      Integers changed = items;
      changed[i] = choice;
      edits.push_back(set_attr(param.name, is_list ? Attr(changed) : Attr(choice)));
    }
  }
}

// Without inputs, the first two numbers may give a length by their difference. This keeps it.
void add_joint_steps(const OpSpec& op, const Case& test, std::vector<Edit>& edits) {
  if (!test.inputs.empty() || op.params.size() < 2) return;
  const std::string& first = op.params[0].name;
  const std::string& second = op.params[1].name;
  const auto* from = std::get_if<std::int64_t>(test.attrs.find(first));
  const auto* to = std::get_if<std::int64_t>(test.attrs.find(second));
  const auto is_far = [](std::int64_t number) {
    return std::abs(static_cast<double>(number)) >= 0x1p61;
  };
  if (from == nullptr || to == nullptr || is_far(*from) || is_far(*to)) return;
  for (const std::int64_t smaller : smaller_integers(*from)) {
    edits.emplace_back([&first, &second, smaller, length = *to - *from](Case& one) {
      return set_attr(first, smaller)(one) && set_attr(second, smaller + length)(one);
    });
  }
}

// f32 is the dtype that every kernel has; a fault that it shows too is not about dtypes.
int dtype_cost(DType dtype) {
  constexpr std::array order{f32, i32, f16, bf16, f64, i64, i16, i8, u8, c64, c128, boolean};
  return static_cast<int>(std::ranges::find(order, dtype) - order.begin());
}

std::vector<DType> simpler_dtypes(DTypeSet among, DType dtype) {
  std::vector<DType> dtypes = among.list();
  std::erase_if(dtypes, [&](DType one) { return dtype_cost(one) >= dtype_cost(dtype); });
  std::ranges::sort(dtypes, {}, dtype_cost);
  return dtypes;
}

// Without inputs, a simpler attribute can make the result larger, or one that the domain lacks.
bool keeps_results_in_reach(const Domain& domain, const Inference& was, const Inference& is) {
  const auto is_near = [&](const ResultSpec& before, const ResultSpec& after) {
    const std::int64_t size = after.shape.product();
    const std::int64_t inner = after.shape.empty() ? 1 : after.shape.back();
    return size <= before.shape.product() && domain.dtypes.contains(after.dtype) &&
           (domain.empty || size > 0) && inner % domain.inner_multiple == 0 &&
           inner <= domain.max_inner;
  };
  return std::ranges::equal(was.results, is.results, is_near);
}

}  // namespace

Edit to_new_call() {
  return [](Case& test) {
    test.outs.clear();
    return std::exchange(test.call, CallForm::fresh) != CallForm::fresh;
  };
}

Edit with_threads(int threads) { return reset(&Case::threads, threads); }

Edit unshare() {
  return [](Case& test) {
    bool changed = false;
    const std::vector<Values> values = materialise(test);
    for (int i = 0; i < test.operand_count(); ++i) {
      InputSpec& spec = test.operand(i);
      if (std::exchange(spec.storage, InputSpec::own_storage) == InputSpec::own_storage) continue;
      if (i < std::ssize(values) && values[i].size() <= most_frozen) {
        spec.data = DataSpec::custom(values[i].all());
      }
      changed = true;
    }
    return changed;
  };
}

Edit expand(const OpSpec& op, int input) {
  return [&op, input](Case& test) {
    if (input >= std::ssize(test.inputs) || op.has_axis) return false;
    InputSpec& spec = test.inputs[input];
    if (!spec.is_tensor() || param_of(op, test, input).type == ParamType::tensor_list) return false;
    const auto result_shape = [&]() -> std::optional<Dims> {
      const Inference bare = op.rule(test, resolve_attrs(op, test));
      return bare.results.empty() ? std::nullopt : std::optional(bare.results[0].shape);
    };
    const std::optional<Dims> shape = result_shape();
    if (!shape || shape == spec.shape() || broadcast_shapes(spec.shape(), *shape) != shape)
      return false;
    if (shape->product() <= most_frozen && spec.layout.numel() <= most_frozen) {
      // Its values, seen through strides of 0.
      Layout view = Layout::row_major(spec.shape());
      while (view.rank() < shape->size()) {
        view.shape.insert(0, 1);
        view.strides.insert(0, 0);
      }
      view = Layout::strided(*shape, view.with_unit_dim_strides(0).strides);
      spec.data = DataSpec::custom(gathered(frozen(spec), view));
    } else {
      spec.data = {};
    }
    spec.layout = Layout::row_major(*shape).shifted(spec.layout.span_begin());
    return result_shape() == shape;
  };
}

Edit unify_input_dtypes(const OpSpec& op) {
  return [&op](Case& test) {
    bool changed = false;
    for (const DType dtype : known_dtypes.list()) {
      if (dtype != main_dtype(test)) changed = retype(op, dtype, main_dtype(test))(test) || changed;
    }
    return changed;
  };
}

Edit natural_out_dtype(const OpSpec& op) {
  return [&op](Case& test) {
    const std::optional<DType> natural = natural_dtype(op, test);
    return natural && !test.outs.empty() && std::exchange(test.outs[0].dtype, *natural) != natural;
  };
}

std::vector<Edit> simpler_execution(const OpSpec& /*op*/, const Case& test) {
  std::vector<Edit> edits{reset(&Case::stream, StreamMode::plain), with_threads(usual_threads),
                          unplace(0, test.operand_count())};
  for (int step = (test.threads - usual_threads) / 2; step > 0; step /= 2) {
    edits.push_back(with_threads(test.threads - step));
  }
  for (int i = 0; i < test.operand_count(); ++i) {
    if (test.operand(i).placement.edge == Placement::Edge::none) continue;
    edits.push_back(unplace(i, i + 1));
    edits.emplace_back([i](Case& one) {
      return i < one.operand_count() && std::exchange(one.operand(i).placement.slack, 0) != 0;
    });
  }
  for (int i = 0; i < std::ssize(test.before); ++i) {
    edits.emplace_back([i](Case& one) {
      if (i >= std::ssize(one.before)) return false;
      one.before.erase(one.before.begin() + i);
      return true;
    });
  }
  return edits;
}

std::vector<Edit> fewer_inputs(const OpSpec& op, const Case& test) {
  std::vector<Edit> edits;
  int first = 0;
  int count = 0;
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    const Param& param = param_of(op, test, i);
    if (param.type == ParamType::tensor_list && count++ == 0) first = i;
    if (param.type != ParamType::tensor_list) edits.push_back(expand(op, i));
    if (!param.optional || test.inputs[i].kind == InputSpec::Kind::absent) continue;
    edits.emplace_back([i](Case& one) {
      if (i < std::ssize(one.inputs)) one.inputs[i] = InputSpec::absent();
      return true;
    });
  }
  for (int length = count / 2; length > 0; length /= 2) {
    // At most 16 places for each length, the end first, or a threshold would cost a probe an input.
    const int step = std::max(length, count / 16);
    for (int end = first + count; end - length >= first; end -= step) {
      edits.emplace_back([end, length](Case& one) {
        if (end > std::ssize(one.inputs)) return false;
        one.inputs.erase(one.inputs.begin() + end - length, one.inputs.begin() + end);
        return true;
      });
    }
  }
  return edits;
}

std::vector<Edit> simpler_call(const OpSpec& op, const Case& test) {
  std::vector<Edit> edits{to_new_call(), natural_out_dtype(op), unify_input_dtypes(op)};
  DTypeSet used = test.inputs.empty() ? DTypeSet{main_dtype(test)} : DTypeSet{};
  for (const InputSpec& input : test.inputs) {
    if (input.is_tensor()) used = used | DTypeSet{input.dtype};
  }
  for (const DType from : used.list()) {
    for (const DType to : simpler_dtypes(op.dtypes, from)) edits.push_back(retype(op, from, to));
  }
  if (test.outs.empty() || test.outs[0].dtype == main_dtype(test)) return edits;
  const std::optional<DType> natural = natural_dtype(op, test);
  if (!natural || natural == test.outs[0].dtype) return edits;
  for (const DType to : simpler_dtypes(real_dtypes, test.outs[0].dtype)) {
    edits.emplace_back([to](Case& one) {
      return !one.outs.empty() && std::exchange(one.outs[0].dtype, to) != to;
    });
  }
  return edits;
}

std::vector<Edit> simpler_attrs(const OpSpec& op, const Case& test) {
  std::vector<Edit> edits;
  add_joint_steps(op, test, edits);
  for (const Param& param : op.params) {
    const Attr* value = test.attrs.find(param.name);
    if (param.is_input() || value == nullptr) continue;
    if (param.fallback) {
      edits.emplace_back([&param](Case& one) {
        one.attrs.erase(param.name);
        return true;
      });
    }
    if (const auto* real = std::get_if<double>(value)) {
      for (const double plain : {1.0, 2.0, 0.5, -1.0}) {
        if (plain == *real) break;
        edits.push_back(set_attr(param.name, plain));
      }
      // It may stand for a length, which shrinks as an integer.
      if (test.inputs.empty() && std::abs(*real) < 0x1p53) {
        edits.push_back(set_attr(param.name, static_cast<std::int64_t>(*real)));
      }
    } else if (std::holds_alternative<std::int64_t>(*value) ||
               std::holds_alternative<Integers>(*value)) {
      add_list_steps(op, test, param, edits);
    }
  }
  return edits;
}

std::span<const Simplifier> simplifiers() {
  static constexpr std::array<Simplifier, 9> all{simpler_execution, fewer_inputs,  simpler_data,
                                                 smaller_extents,   lower_rank,    simpler_layouts,
                                                 simpler_call,      simpler_attrs, simpler_values};
  return all;
}

std::optional<Case> simplified(const OpSpec& op, const Domain& domain, const Case& test,
                               const Edit& edit, bool earlier_too) {
  std::optional<Case> result = edited(op, domain, test, edit, earlier_too);
  if (!result) return result;
  const Inference was = infer(op, test);
  const Inference is = infer(op, *result);
  if (test.inputs.empty() && !keeps_results_in_reach(domain, was, is)) return std::nullopt;
  const bool alike =
      was.validity == Validity::invalid
          ? is.validity == was.validity && invalid_feature(is) == invalid_feature(was)
          : is.validity == Validity::valid || is.validity == was.validity;
  return alike ? result : std::nullopt;
}

}  // namespace opcert
