#include <opcert/specs/op_spec.h>

#include <opcert/specs/strfmt.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

struct InputParams {
  int count = 0;
  int list = -1;  // which of them is a tensor list
};

InputParams input_params(const OpSpec& op) {
  InputParams inputs;
  for (const Param& param : op.params) {
    if (param.type == ParamType::tensor_list) inputs.list = inputs.count;
    if (param.is_input()) ++inputs.count;
  }
  return inputs;
}

std::vector<std::string> param_names(const OpSpec& op, bool inputs) {
  std::vector<std::string> names;
  for (const Param& param : op.params) {
    if (param.is_input() == inputs) names.push_back(param.name);
  }
  return names;
}

// The attribute in the form that rules, references and backends expect.
Attr checked(const Param& param, const Attrs& given) {
  const Attr& value = *given.find(param.name);
  if (param.optional && !given.has(param.name)) return value;
  switch (param.type) {
    case ParamType::flag: return given.flag(param.name);
    case ParamType::dim: {
      const auto* list = std::get_if<Integers>(&value);
      return list != nullptr && list->size() == 1 ? list->front() : given.integer(param.name);
    }
    case ParamType::integer: return given.integer(param.name);
    case ParamType::number: given.number(param.name); return value;
    case ParamType::dtype: return std::string(name(parse_dtype(given.text(param.name))));
    case ParamType::text: return given.text(param.name);
    default: break;
  }
  if (param.choices.empty() && std::holds_alternative<std::string>(value)) {
    throw Error(strfmt("attribute \"{}\" must be an integer or a list of integers, not {}",
                       param.name, to_string(value)));
  }
  if (!given.has(param.name)) throw Error(strfmt("attribute \"{}\" cannot be null", param.name));
  given.integers(param.name);
  return value;
}

void check_operands(const OpSpec& op, const Case& test) {
  if (!op.has(test.call)) {
    std::vector<std::string> forms;
    for (const CallForm form : op.forms) forms.emplace_back(name(form));
    throw Error(strfmt("call: {} has no \"{}\" form, only: {}", op.name, name(test.call),
                       join(forms, ", ")));
  }
  if (test.outs.empty() == (test.call == CallForm::out)) {
    throw Error(test.outs.empty() ? "out: is missing in an \"out\" call"
                                  : strfmt("out: has no place in a \"{}\" call", name(test.call)));
  }
  const InputParams inputs = input_params(op);
  const int given = static_cast<int>(test.inputs.size());
  if (inputs.list < 0 ? given != inputs.count : given < inputs.count - 1) {
    throw Error(strfmt("inputs: {} takes {} ({}), not {}; write null for an absent tensor", op.name,
                       inputs.count, join(param_names(op, true), ", "), given));
  }
  for (int i = 0; i < given; ++i) {
    const InputSpec& input = test.inputs[i];
    if (input.is_tensor()) continue;
    const Param& param = param_of(op, test, i);
    const bool absent = input.kind == InputSpec::Kind::absent;
    if (absent ? !param.optional : param.type != ParamType::tensor_or_scalar) {
      throw Error(strfmt("inputs[{}]: \"{}\" of {} cannot be {}", i, param.name, op.name,
                         absent ? "null" : "a plain number"));
    }
  }
}

void lower(Inference& inference, Validity validity, std::string reason) {
  inference.validity = validity;
  inference.reason = std::move(reason);
  if (validity == Validity::invalid) inference.results.clear();
}

// The rules for a tensor that a result is written to.
void check_target(const OpSpec& op, const Case& test, int result, Inference& inference) {
  const int index = result_operand(test, inference, result);
  if (index < 0) return;
  const InputSpec& target = test.operand(index);
  const ResultSpec spec = inference.results[result];
  const auto called = [&] { return operand_name(op, test, index); };
  if (!target.is_tensor()) throw Error(strfmt("inputs[{}]: must be a tensor to be written", index));
  if (target.shape() != spec.shape) {
    const std::string text = strfmt("has shape [{}], but the result has [{}]",
                                    to_string(target.shape()), to_string(spec.shape));
    if (index >= std::ssize(test.inputs)) throw Error(strfmt("{}: {}", called(), text));
    return lower(inference, Validity::invalid, strfmt("{} {}", called(), text));
  }
  // Only the first result may be cast; indices and the like have their one dtype.
  const OutDType rule = result == 0 ? op.out_dtype : OutDType::same;
  if (rule == OutDType::same ? target.dtype != spec.dtype
                             : rule == OutDType::castable && !can_cast(spec.dtype, target.dtype)) {
    return lower(
        inference, Validity::invalid,
        strfmt("{} is {}, but the result is {}", called(), name(target.dtype), name(spec.dtype)));
  }
  if (target.layout.overlaps_itself()) {
    lower(inference, Validity::unspecified, called() + " overlaps itself");
  }
  if (target.storage == InputSpec::own_storage) return;
  for (int other = 0; other < test.operand_count(); ++other) {
    const InputSpec& operand = test.operand(other);
    if (other == index || !overlap(target, operand)) continue;
    const bool is_input = other < std::ssize(test.inputs);
    if (is_input && op.out_aliasing == OutAliasing::valid && same_view(target, operand)) continue;
    const std::string reason = strfmt("{} overlaps {}", called(), operand_name(op, test, other));
    if (is_input && op.out_aliasing == OutAliasing::invalid && target.layout.is_dense() &&
        operand.layout.is_dense()) {
      return lower(inference, Validity::invalid, reason);
    }
    lower(inference, Validity::unspecified, reason);
  }
}

}  // namespace

bool OpSpec::has(CallForm form) const { return std::ranges::find(forms, form) != forms.end(); }

const Param* OpSpec::find_param(std::string_view param) const {
  const auto found = std::ranges::find(params, param, &Param::name);
  return found == params.end() ? nullptr : &*found;
}

Attrs resolve_attrs(const OpSpec& op, const Case& test) {
  for (const auto& entry : test.attrs) {
    const Param* param = op.find_param(entry.first);
    if (param != nullptr && !param->is_input()) continue;
    const std::vector<std::string> known = param_names(op, false);
    throw Error(strfmt("attrs: {}{}", unknown_name("attribute", entry.first, known),
                       known.empty() ? strfmt("; {} has none", op.name) : ""));
  }
  Attrs resolved;
  for (const Param& param : op.params) {
    if (param.is_input()) continue;
    if (test.attrs.find(param.name) != nullptr) {
      resolved.set(param.name, checked(param, test.attrs));
    } else if (param.fallback) {
      resolved.set(param.name, *param.fallback);
    } else {
      throw Error(strfmt("attrs: {} needs \"{}\"", op.name, param.name));
    }
  }
  return resolved;
}

const Param& param_of(const OpSpec& op, const Case& test, int input) {
  const InputParams inputs = input_params(op);
  if (inputs.list >= 0 && input >= inputs.list) {
    const int extra = static_cast<int>(test.inputs.size()) - inputs.count;
    input = std::max(inputs.list, input - extra);
  }
  for (const Param& param : op.params) {
    if (param.is_input() && input-- == 0) return param;
  }
  throw Error(strfmt("inputs: {} takes {}, not {}", op.name, inputs.count, test.inputs.size()));
}

std::string operand_name(const OpSpec& op, const Case& test, int operand) {
  if (operand >= std::ssize(test.inputs)) {
    return test.outs.size() == 1 ? "out" : strfmt("out[{}]", operand - test.inputs.size());
  }
  const Param& param = param_of(op, test, operand);
  if (param.type != ParamType::tensor_list) return param.name;
  return strfmt("{}[{}]", param.name, operand - input_params(op).list);
}

Inference infer(const OpSpec& op, const Case& test) {
  check_operands(op, test);
  const Attrs attrs = resolve_attrs(op, test);
  for (int i = 0; i < std::ssize(test.inputs) && !op.refused_dtypes.empty(); ++i) {
    const InputSpec& input = test.inputs[i];
    if (input.is_tensor() && op.refused_dtypes.contains(input.dtype) &&
        param_of(op, test, i).role == Role::value) {
      return Inference::invalid(strfmt("{} takes no {}", op.name, name(input.dtype)));
    }
  }
  for (const Param& param : op.params) {
    if (param.choices.empty() || !std::holds_alternative<std::string>(*attrs.find(param.name)))
      continue;
    if (std::ranges::count(param.choices, attrs.text(param.name)) == 0) {
      return Inference::invalid(unknown_name(param.name, attrs.text(param.name), param.choices));
    }
  }
  Inference inference = op.rule(test, attrs);
  if (inference.validity == Validity::invalid) return inference;

  const auto returned = std::ranges::count(inference.results, -1, &ResultSpec::updates);
  if (test.call == CallForm::out && std::ssize(test.outs) != returned) {
    throw Error(strfmt("out: {} has {} results, not {}", op.name, returned, test.outs.size()));
  }
  for (int result = 0; result < std::ssize(inference.results); ++result) {
    check_target(op, test, result, inference);
  }
  return inference;
}

int result_operand(const Case& test, const Inference& inference, int result) {
  if (inference.results[result].updates >= 0) return inference.results[result].updates;
  const auto returned_before = static_cast<int>(
      std::ranges::count(std::span(inference.results).first(result), -1, &ResultSpec::updates));
  if (test.call == CallForm::out) return static_cast<int>(test.inputs.size()) + returned_before;
  return test.call == CallForm::inplace && returned_before == 0 ? 0 : -1;
}

void validate_indices(const OpSpec& op, const Case& test) {
  if (op.check_contents) op.check_contents(test);
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    const Param& param = param_of(op, test, i);
    const InputSpec& input = test.inputs[i];
    if (!param.index_limit || !input.is_tensor() || !is_integer(input.dtype)) continue;
    if (infer(op, test).validity == Validity::invalid) return;
    const std::int64_t limit = param.index_limit(test);
    const Values values(input);
    constexpr std::int64_t chunk = std::int64_t{1} << 20;
    for (std::int64_t begin = 0; begin < values.size(); begin += chunk) {
      const Array part = values.read(begin, std::min(chunk, values.size() - begin)).converted(i64);
      for (const std::int64_t index : part.as<std::int64_t>()) {
        if (index >= 0 && index < limit) continue;
        throw Error(strfmt("inputs[{}]: index {} is outside [0, {})", i, index, limit));
      }
    }
  }
}

std::vector<std::string> operand_names(const OpSpec& op, const Case& test) {
  std::vector<std::string> names;
  names.reserve(test.operand_count());
  for (int i = 0; i < test.operand_count(); ++i) names.push_back(operand_name(op, test, i));
  return names;
}

}  // namespace opcert
