#include <opcert/harness/custom/custom_op.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cctype>
#include <utility>

namespace opcert {
namespace {

template <class Action>
auto of_op(const std::string& op, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(strfmt("custom op \"{}\": {}", op, error.what()));
  }
}

void check_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  if (name.empty() || (name[0] >= '0' && name[0] <= '9') || !std::ranges::all_of(name, is_plain)) {
    throw Error(strfmt("\"{}\" is no name of letters, digits and underscores", name));
  }
}

Operand operand_of(std::string name, const OperandOptions& options) {
  return {.name = std::move(name),
          .dtype = options.dtype,
          .low = options.low,
          .high = options.high,
          .bounded = options.bounded,
          .optional = options.optional,
          .unused = options.unused};
}

}  // namespace

CustomOp::CustomOp(std::string name, DTypeSet dtypes) : name_(std::move(name)), dtypes_(dtypes) {}

CustomOp& CustomOp::add_input(Operand operand, std::string_view shape) {
  operand.shape = of_op(name_, [&] { return Shape(shape); });
  signature_.inputs.push_back(std::move(operand));
  return *this;
}

CustomOp& CustomOp::input(std::string name, std::string_view shape, const OperandOptions& options) {
  return add_input(operand_of(std::move(name), options), shape);
}

CustomOp& CustomOp::updates(std::string name, std::string_view shape,
                            const OperandOptions& options) {
  const auto position = static_cast<int>(signature_.inputs.size());
  input(std::move(name), shape, options);
  signature_.results.emplace_back(signature_.inputs.back()).updates = position;
  return *this;
}

CustomOp& CustomOp::indices(std::string name, std::string_view shape, std::string_view limit,
                            DType dtype) {
  const Expression below = of_op(name_, [&] { return Expression(limit); });
  return integers(std::move(name), shape, {Contents::Kind::indices, below}, dtype);
}

CustomOp& CustomOp::integers(std::string name, std::string_view shape, Contents contents,
                             DType dtype) {
  return add_input({.name = std::move(name), .dtype = dtype, .contents = std::move(contents)},
                   shape);
}

CustomOp& CustomOp::mask(std::string name, std::string_view shape, bool optional) {
  return add_input({.name = std::move(name),
                    .dtype = boolean,
                    .optional = optional,
                    .contents = {Contents::Kind::mask}},
                   shape);
}

CustomOp& CustomOp::output(std::string name, std::string_view shape, std::optional<DType> dtype) {
  signature_.results.push_back(
      {std::move(name), of_op(name_, [&] { return Shape(shape); }), dtype});
  return *this;
}

CustomOp& CustomOp::attr(std::string name, std::vector<Attr> values) {
  signature_.attrs.push_back({std::move(name), std::move(values)});
  return *this;
}

CustomOp& CustomOp::number(std::string name, double low, double high) {
  signature_.attrs.push_back({.name = std::move(name), .range = std::pair(low, high)});
  return *this;
}

CustomOp& CustomOp::dim(std::string name, std::int64_t least, std::int64_t most) {
  return dim({.name = std::move(name), .least = least, .most = most});
}

CustomOp& CustomOp::dim(Dim dim) {
  std::erase_if(signature_.dims, [&](const Dim& one) { return one.name == dim.name; });
  signature_.dims.push_back(std::move(dim));
  return *this;
}

CustomOp& CustomOp::where(std::string_view condition) {
  signature_.constraints.push_back(of_op(name_, [&] { return Expression(condition); }));
  return *this;
}

CustomOp& CustomOp::in_place() {
  in_place_ = true;
  return *this;
}

CustomOp& CustomOp::validated() {
  validated_ = true;
  return *this;
}

void CustomOp::check() const {
  const auto& [inputs, results] = std::tie(signature_.inputs, signature_.results);
  if (dtypes_.empty() || !(dtypes_ - floating_dtypes).empty()) {
    throw Error("its dtypes must be among f16, bf16, f32 and f64");
  }
  if (inputs.empty()) throw Error("it has no input");
  if (results.empty()) throw Error("it has no output, and updates no input");
  if (inputs[0].dtype || inputs[0].optional) {
    throw Error("its first input must have the op's dtype, and cannot be optional");
  }
  for (const Attribute& attribute : signature_.attrs) check_name(attribute.name);
  for (const auto* operands : {&inputs, &results}) {
    for (const Operand& operand : *operands) {
      check_name(operand.name);
      if (operand.dtype && is_complex(*operand.dtype)) {
        throw Error(strfmt("{} cannot be {}", operand.name, name(*operand.dtype)));
      }
    }
  }
  for (const Operand& result : results) {
    if (signature_.is_batched() && !result.shape.batched) {
      throw Error(strfmt("an input has \"...\", and so {} must", result.name));
    }
    if (result.optional || result.shape.may_broadcast()) {
      throw Error(strfmt("{} is written, and so cannot be optional or broadcast", result.name));
    }
  }
  if (in_place_ && std::ranges::count(results, -1, &Operand::updates) != 1) {
    throw Error("a call in place needs exactly one output");
  }
}

Op CustomOp::reference(std::function<void(Operands<double>&)> formula,
                       std::function<void(Operands<long double>&)> for_f64) const {
  OpSpec spec = of_op(name_, [&] {
    check();
    if (!formula) throw Error("its formula is an empty function");
    if (dtypes_.contains(f64) && !for_f64) {
      throw Error("f64 needs the formula for long double too, as the second argument");
    }
    return spec_of(name_, dtypes_, signature_, validated_);
  });
  int outputs = 0;
  for (const Operand& result : signature_.results) {
    if (result.updates < 0 && outputs++ > 0) {
      spec.further_results.push_back(result.dtype.value_or(dtypes_.list().front()));
    }
  }
  if (outputs > 0) spec.forms.push_back(CallForm::out);
  if (in_place_) {
    spec.forms.push_back(CallForm::inplace);
    spec.out_aliasing = OutAliasing::valid;
  }

  Reference reference{.op = name_};
  reference.expect = [own = spec.signature, narrow = std::move(formula), wide = std::move(for_f64)](
                         const Call& call, const Range& range) {
    return call.inputs[0].dtype() == f64 ? Operands<long double>(*own, call).expect(wide, range)
                                         : Operands<double>(*own, call).expect(narrow, range);
  };
  reference.granule = [own = spec.signature](const Call& call, int result) {
    const Dims& shape = call.results[result].shape;
    const int rank = own->results[result].shape.named_rank();
    return std::max<std::int64_t>(shape.product(shape.size() - rank, shape.size()), 1);
  };
  return {std::move(spec), std::move(reference)};
}

}  // namespace opcert
