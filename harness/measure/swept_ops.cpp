#include <opcert/harness/measure/swept_ops.h>

#include <opcert/specs/error.h>

#include <algorithm>

namespace opcert::sweep {
namespace {

bool takes_one_tensor(const OpSpec& op) {
  const auto is_setting = [](const Param& param) {
    return !param.is_input() && param.type < ParamType::dtype && param.fallback.has_value();
  };
  return !op.params.empty() && op.params[0].type == ParamType::tensor && !op.has_axis &&
         std::all_of(op.params.begin() + 1, op.params.end(), is_setting) &&
         (op.has(CallForm::fresh) || op.has(CallForm::inplace));
}

// Of the least rank, with the values along the last dim or down the first.
Case call_on(const OpSpec& op, const Attrs& attrs, Array values, bool down = false) {
  int rank = std::max(op.least_rank, 1);
  while (rank < max_rank && !op.domain.has_rank(rank)) ++rank;
  Dims shape = Dims::filled(rank, 1);
  shape[down ? 0 : rank - 1] = values.size();
  const DType dtype = values.dtype();
  return {.op = op.name,
          .call = op.has(CallForm::fresh) ? CallForm::fresh : CallForm::inplace,
          .attrs = attrs,
          .inputs = {InputSpec::tensor(dtype, Layout::row_major(shape),
                                       DataSpec::custom(std::move(values)))}};
}

// Nothing unless the call has one real result of the input's shape.
std::optional<Array> results_of(const Op& op, const Array& values, bool down = false) {
  const Case test = call_on(op.spec, {}, values, down);
  const Inference inference = infer(op.spec, test);
  if (inference.results.size() != 1) return std::nullopt;
  const ResultSpec& result = inference.results[0];
  if (result.shape != test.inputs[0].shape() || is_complex(result.dtype)) return std::nullopt;
  const std::vector<Values> inputs = materialise(test);
  const Call call{inputs, resolve_attrs(op.spec, test), inference.results, {result.dtype}};
  return op.reference.expect(call, {0, 0, values.size()}).value;
}

// No spec says so, and a plug-in's may be any: so the reference is asked whether an element's
// result depends on its neighbours or its position.
bool is_elementwise(const Op& op, DType dtype) {
  const Array values = Array::of(dtype, {0.75, -2.5, 3, 0.125, -0.375, 1.25, 9, 0.5});
  try {
    const std::optional<Array> together = results_of(op, values);
    if (!together || op.reference.verify || results_of(op, values, true) != together) return false;
    for (std::int64_t i = 0; i < values.size(); ++i) {
      if (results_of(op, values.slice(i, 1)) != together->slice(i, 1)) return false;
    }
    return true;
  } catch (const Error&) {
    return false;  // it takes no tensor of these shapes
  }
}

std::vector<Attrs> attr_choices(const OpSpec& op, const Attrs& given) {
  std::vector<Attrs> all{{}};
  for (const Param& param : op.params) {
    if (const Attr* value = param.is_input() ? nullptr : given.find(param.name)) {
      for (Attrs& attrs : all) attrs.set(param.name, *value);
      continue;
    }
    const std::vector<Attrs> so_far = all;
    for (const std::string& choice : param.choices) {
      if (Attr(choice) == param.fallback) continue;
      for (const Attrs& attrs : so_far) all.emplace_back(attrs).set(param.name, choice);
    }
  }
  return all;
}

measure::SweptOp subject_of(const OpSpec& op, const Attrs& attrs, DType dtype) {
  measure::SweptOp swept{op.name, attrs, dtype};
  for (int rank = op.least_rank; rank <= op.most_rank; ++rank) swept.ranks |= 1U << rank;
  try {
    const Inference inference = infer(op, call_on(op, attrs, Array::of(dtype, {1.0})));
    if (inference.validity == Validity::valid || inference.validity == Validity::optional) {
      swept.result = inference.results.at(0).dtype;
    } else {
      swept.problem = inference.reason;
    }
  } catch (const Error& error) {
    swept.problem = error.what();
  }
  return swept;
}

}  // namespace

measure::SweptOps find_swept_ops(const Executor& executor, const measure::FindSweptOps& job) {
  measure::SweptOps swept_ops;
  for (const Op& op : executor.catalogue().ops()) {
    const std::vector<DType> dtypes = (op.spec.dtypes & job.dtypes).list();
    if (dtypes.empty() || !takes_one_tensor(op.spec) || !is_elementwise(op, dtypes[0])) continue;
    for (const Attrs& attrs : attr_choices(op.spec, job.attrs)) {
      for (const DType dtype : dtypes) swept_ops.list.push_back(subject_of(op.spec, attrs, dtype));
    }
  }
  return swept_ops;
}

}  // namespace opcert::sweep
