#include <opcert/specs/traits/operand_traits.h>

#include <opcert/specs/rules.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>
#include <utility>

namespace opcert {
namespace {

// Whether a dim that has more than one element has a stride that passes the test.
template <class Test>
bool has_stride(const InputSpec& operand, Test test) {
  for (int dim = 0; dim < operand.layout.rank(); ++dim) {
    if (operand.shape()[dim] > 1 && test(operand.layout.strides[dim])) return true;
  }
  return false;
}

bool is_permuted(const InputSpec& operand) {
  std::int64_t outer = Domain::no_limit;
  return has_stride(operand, [&](std::int64_t stride) {
    return stride != 0 && std::abs(stride) > std::exchange(outer, std::abs(stride));
  });
}

bool has_inner_stride(const InputSpec& operand) {
  const Layout walk = operand.layout.coalesced();
  return walk.strides.back() != 1;
}

// Contiguous by PyTorch's rule, yet not with the strides that a new tensor has.
bool has_idle_strides(const InputSpec& operand) {
  return operand.layout.is_contiguous() &&
         operand.layout.strides != Layout::row_major(operand.shape()).strides;
}

constexpr auto traits = std::to_array<OperandTrait>({
    {"non-contiguous", "is not contiguous",
     [](const InputSpec& x) { return !x.layout.is_contiguous(); }},
    {"contiguous", "is contiguous", [](const InputSpec& x) { return x.layout.is_contiguous(); }},
    {"negative-stride", "has a negative stride",
     [](const InputSpec& x) { return has_stride(x, [](auto stride) { return stride < 0; }); }},
    {"broadcast", "has a stride of 0",
     [](const InputSpec& x) { return has_stride(x, [](auto stride) { return stride == 0; }); }},
    {"overlapping", "overlaps itself",
     [](const InputSpec& x) { return x.layout.overlaps_itself(); }},
    {"permuted", "has its dims permuted", is_permuted},
    {"inner-stride", "has an inner stride other than 1", has_inner_stride},
    {"gaps", "has gaps between its elements",
     [](const InputSpec& x) {
       return x.layout.span_end() - x.layout.span_begin() > x.layout.numel();
     }},
    {"idle-strides", "has unusual strides on dims of size 1 or 0", has_idle_strides},
    {"offset", "has a storage offset", [](const InputSpec& x) { return x.layout.offset != 0; }},
    {"unaligned", "is not aligned to 16 bytes",
     [](const InputSpec& x) {
       return x.layout.offset * size_of(x.dtype) % 16 != 0 ||
              x.placement.edge == Placement::Edge::end;
     }},
    {"empty", "is empty", [](const InputSpec& x) { return x.layout.numel() == 0; }},
    {"0-dim", "is 0-dim", [](const InputSpec& x) { return x.is_tensor() && x.shape().empty(); }},
    {"size-1-dim", "has a dim of size 1",
     [](const InputSpec& x) { return std::ranges::count(x.shape(), 1) > 0; }},
    {"number", "is a plain number",
     [](const InputSpec& x) { return x.kind == InputSpec::Kind::scalar; }},
    {"absent", "is absent", [](const InputSpec& x) { return x.kind == InputSpec::Kind::absent; }},
    {"given", "is given", [](const InputSpec& x) { return x.kind != InputSpec::Kind::absent; }},
});

}  // namespace

std::span<const OperandTrait> operand_traits() { return traits; }

const OperandTrait& operand_trait(std::string_view name) {
  return *std::ranges::find(traits, name, &OperandTrait::name);
}

const std::string& subject_of(const OpSpec& op, const Case& test, int operand) {
  static const std::string out = "out";
  return operand < std::ssize(test.inputs) ? param_of(op, test, operand).name : out;
}

const Param* axis_param(const OpSpec& op) {
  const auto param = std::ranges::find_if(op.params, [](const Param& one) {
    return one.type == ParamType::dim || one.type == ParamType::dims;
  });
  return param == op.params.end() ? nullptr : &*param;
}

Dims axes_of(const OpSpec& op, const Case& test) {
  Dims axes;
  if (test.inputs.empty() || !op.has_axis) return axes;
  const int rank = test.inputs[0].layout.rank();
  const auto add = [&](std::int64_t axis) {
    if (axis >= 0 && axis < rank && std::ranges::count(axes, axis) == 0) axes.push_back(axis);
  };
  const Param* param = axis_param(op);
  if (param == nullptr) {
    add(rank - 1);
    return axes;
  }
  const Integers given = resolve_attrs(op, test).integers(param->name);
  for (int dim = 0; dim < rank && given.empty(); ++dim) add(dim);
  for (const std::int64_t axis : given) add(wrap_axis(axis, rank).value_or(-1));
  return axes;
}

bool is_default(const Param& param, const Case& test) {
  const Attr* given = test.attrs.find(param.name);
  if (given == nullptr || *given == param.fallback) return true;
  const Attrs fallback{{param.name, param.fallback.value_or(Attr{})}};
  return param.type == ParamType::number && fallback.has(param.name) &&
         test.attrs.has(param.name) && test.attrs.number(param.name) == fallback.number(param.name);
}

std::string invalid_feature(const Inference& inference) {
  std::string feature = "invalid";
  std::istringstream words(inference.reason);
  for (std::string word; words >> word;) {
    if (word.find_first_of("123456789[") != std::string::npos || word.starts_with("bool") ||
        word == "0") {
      continue;
    }
    std::erase(word, ',');
    feature += (feature.size() == std::string_view("invalid").size() ? ':' : '-') + word;
  }
  return feature;
}

}  // namespace opcert
