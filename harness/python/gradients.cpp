#include <opcert/harness/python/gradients.h>

#include <opcert/harness/python/fused.h>
#include <opcert/harness/python/messages.h>
#include <opcert/harness/records/options.h>
#include <opcert/specs/random.h>

#include <algorithm>

namespace opcert::python {
namespace {

constexpr DTypeSet differentiable_dtypes{f16, bf16, f32, f64};
constexpr std::int64_t most_gradient_elements = 1 << 14;
constexpr std::array<std::int64_t, 3> gradient_cases{100, 600, 3000};  // by profile

bool may_have_gradient(const Param& param) { return param.is_input() && param.role == Role::value; }
bool is_real_tensor(const InputSpec& input) {
  return input.is_tensor() && differentiable_dtypes.contains(input.dtype);
}
std::string flag_of(const Param& param) { return param.name + ".requires_grad"; }

Inference gradients_of(const OpSpec& op, const Case& test, const Attrs& attrs) {
  Case forward{.op = op.name, .attrs = test.attrs, .inputs = test.inputs};
  forward.inputs.pop_back();
  for (const Param& param : op.params) forward.attrs.erase(flag_of(param));
  const Inference whole = infer(op, forward);
  const InputSpec& incoming = test.inputs.back();
  if (whole.validity != Validity::valid || !is_real_tensor(incoming) ||
      whole.results[0].dtype != incoming.dtype || whole.results[0].shape != incoming.shape() ||
      std::ranges::any_of(whole.results, [](const ResultSpec& one) { return one.updates >= 0; })) {
    return Inference::invalid("it is no valid call whose first result is like grad_output");
  }
  Inference inference;
  for (int i = 0; i < std::ssize(forward.inputs); ++i) {
    const Param& param = param_of(op, forward, i);
    const InputSpec& input = forward.inputs[i];
    if (may_have_gradient(param) && is_real_tensor(input) && attrs.flag(flag_of(param))) {
      inference.results.push_back({input.dtype, input.shape()});
    }
  }
  return inference.results.empty() ? Inference::invalid("no input wants a gradient") : inference;
}

OpSpec gradient_spec(const OpSpec& op) {
  OpSpec spec{.name = op.name + std::string(gradient_suffix),
              .params = op.params,
              .dtypes = op.dtypes & differentiable_dtypes,
              .domain = {.dtypes = differentiable_dtypes,
                         .mixed_dtypes = false,
                         .invalid_calls = false,
                         .aliasing = false,
                         .non_finite = false},
              .rule = std::bind_front(gradients_of, std::cref(op))};
  spec.params.push_back({.name = "grad_output", .keyword_only = true, .low = -2, .high = 2});
  for (const Param& param : op.params) {
    if (!may_have_gradient(param)) continue;
    spec.params.push_back(
        {.name = flag_of(param), .type = ParamType::flag, .fallback = true, .keyword_only = true});
  }
  return spec;
}

Layout incoming_layout(const Dims& shape, std::int64_t turn) {
  Layout layout = Layout::row_major(shape);
  const int last = layout.rank() - 1;
  if (last < 0 || layout.numel() == 0) return layout;
  switch (turn % 6) {
    case 1: return Layout::column_major(shape);
    case 2: return layout.stepped(last, 2);
    case 3: return Layout::strided(shape, Dims::filled(last + 1, 0));  // as from sum().backward()
    case 4: return layout.padded(last, 3);
    default: return layout;
  }
}

class GradientCases {
 public:
  GradientCases(const OpSpec& op, const opcert_py_gradients& python)
      : op_(op), spec_(gradient_spec(op)), python_(python) {}

  const OpSpec& spec() const { return spec_; }

  // A sample of the op's own plan.
  workers::CaseList list(const Domain& given, Profile profile, std::uint64_t seed) const {
    Domain domain = intersect(given, spec_.domain);
    domain.max_elements = std::min(domain.max_elements, most_gradient_elements);
    const Plan plan(op_, domain, std::min(profile, Profile::standard), seed);
    const std::int64_t count = std::min(plan.size(), gradient_cases.at(static_cast<int>(profile)));
    workers::CaseList list;
    for (std::int64_t turn = 0; turn < count; ++turn) {
      Case test = plan.at(turn * plan.size() / count);
      const Inference forward = infer(op_, test);
      if (forward.validity != Validity::valid || !test.before.empty()) continue;
      const ResultSpec& result = forward.results[0];
      test.name.insert(op_.name.size(), gradient_suffix);
      test.op = spec_.name;
      test.inputs.push_back(InputSpec::tensor(result.dtype, incoming_layout(result.shape, turn)));
      if (excludes(domain, spec_, test))
        test.inputs.back().layout = Layout::row_major(result.shape);
      make_ordinary(test, derive_seed(seed, turn));
      if (choose_inputs(test, turn / 6)) list.cases.push_back(std::move(test));
    }
    list.needed = std::ssize(list.cases);
    return list;
  }

  Expected expect(const Call& call, const Range& range) const {
    Case test{.op = spec_.name, .attrs = call.attrs};
    std::vector<const void*> data;
    for (const Values& input : call.inputs) {
      test.inputs.push_back(
          input.is_absent()   ? InputSpec::absent()
          : input.is_scalar() ? InputSpec::number(input.all().get(0))
                              : InputSpec::tensor(input.dtype(), Layout::row_major(input.shape())));
      data.push_back(test.inputs.back().is_tensor() ? input.all().data() : nullptr);
    }
    opcert_py_expected given{.count = range.count};
    const bool has_limits =
        python_.expect(describe_call(test, call.attrs).c_str(), data.data(),
                       call.accuracy == Accuracy::fast, range.result, &given) > 0;
    return expected_from(has_limits ? &given : nullptr, call.stored[range.result], range.count);
  }

  std::string why_unjudged(const Case& test) const {
    return python_.why_unjudged(text(test).c_str());
  }

 private:
  std::string text(const Case& test) const {
    return describe_call(test, resolve_attrs(spec_, test));
  }

  // At ties, kinks, poles and NaN, a gradient is a matter of convention.
  void make_ordinary(Case& test, std::uint64_t seed) const {
    for (int i = 0; i < std::ssize(test.inputs); ++i) {
      const Param& param = param_of(spec_, test, i);
      if (!may_have_gradient(param) || !is_real_tensor(test.inputs[i])) continue;
      test.inputs[i].data =
          DataSpec::of(DataKind::uniform, param.low, param.high, derive_seed(seed, i));
    }
  }

  // The subsets of the inputs take turns, from all of them down. PyTorch refuses some.
  bool choose_inputs(Case& test, std::int64_t turn) const {
    std::vector<std::string> flags;
    for (const Param& param : op_.params) {
      if (may_have_gradient(param)) flags.push_back(flag_of(param));
    }
    const std::int64_t subsets = (std::int64_t{1} << flags.size()) - 1;
    for (std::int64_t step = 0; step < subsets; ++step) {
      const std::int64_t left_out = (turn + step) % subsets;
      for (std::size_t i = 0; i < flags.size(); ++i) {
        test.attrs.erase(flags[i]);
        if ((left_out >> i & 1) != 0) test.attrs.set(flags[i], false);
      }
      if (infer(spec_, test).validity != Validity::valid) continue;
      if (python_.is_differentiable(text(test).c_str()) != 0) return true;
    }
    return false;
  }

  const OpSpec& op_;
  OpSpec spec_;
  const opcert_py_gradients& python_;
};

}  // namespace

void add_gradient_ops(workers::LoadedBackend& backend, const opcert_py_gradients& python) {
  static const std::vector<OpSpec> ops = builtin_specs();
  for (const OpSpec& op : ops) {
    if (!op.has(CallForm::fresh) || (op.dtypes & differentiable_dtypes).empty()) continue;
    if (std::ranges::none_of(op.params, may_have_gradient)) continue;
    const auto cases = std::make_shared<const GradientCases>(op, python);
    const std::string& name = cases->spec().name;
    const auto whole = [](const Call& call, int result) {
      return std::max<std::int64_t>(call.results[result].shape.product(), 1);
    };
    backend.catalogue.add(
        {cases->spec(), {name, std::bind_front(&GradientCases::expect, cases), whole}});
    backend.listed[name] = {.has_plan = true,
                            .list = std::bind_front(&GradientCases::list, cases),
                            .examples = [] { return std::vector<Case>(); },
                            .confirm = [](const auto&...) {},
                            .shortfall = std::bind_front(&GradientCases::why_unjudged, cases)};
  }
}

}  // namespace opcert::python
