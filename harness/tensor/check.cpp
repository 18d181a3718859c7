// Judges tensors that a test has built and a kernel has written.
#include <opcert/harness/execution/prepared_case.h>
#include <opcert/harness/judge/compare.h>
#include <opcert/harness/judge/judge.h>
#include <opcert/harness/support/float_mode.h>
#include <opcert/harness/tensor/state.h>
#include <opcert/specs/strfmt.h>

namespace opcert {

class TensorCheck {
 public:
  TensorCheck(const Op& op, const std::vector<Tensor>& results, const std::vector<Argument>& inputs,
              const Attrs& attrs)
      : op_(op), results_(results), inputs_(inputs), test_{.op = op.spec.name, .attrs = attrs} {
    for (const Argument& input : inputs) std::visit([&](const auto& it) { add(it); }, input);
  }

  Outcome run(Accuracy accuracy, Compared* compared) {
    Inference inference = infer_call();
    const Outcome shapes = check_shapes(inference);
    const Outcome answer = shapes.failed() ? shapes : judge_values(inference, accuracy, compared);
    return detail::graver(answer, check_memory());
  }

 private:
  void add(std::nullopt_t /*absent*/) {
    test_.inputs.push_back(InputSpec::absent());
    values_.emplace_back();
  }
  void add(const Tensor& tensor) {
    test_.inputs.push_back(tensor.spec());
    if (tensor.state_->values) {
      return values_.push_back(tensor.form_ ? Values(tensor.spec()) : *tensor.state_->values);
    }
    // One kernel's output is the next one's input.
    const Array values = tensor.read();
    test_.inputs.back().data = DataSpec::custom(values);
    values_.emplace_back(tensor.shape(), values);
  }
  void add(const Scalar& number) {
    test_.inputs.push_back(InputSpec::number(number));
    values_.emplace_back(test_.inputs.back());
  }

  Inference infer_with_outs() const {
    Case call = test_;
    call.call = CallForm::out;
    for (const Tensor& result : results_) {
      call.outs.push_back(InputSpec::tensor(result.dtype(), Layout::row_major(result.shape())));
    }
    return infer(op_.spec, call);
  }

  // As a `new` call where the op has one, so that a wrong shape is a failure and not an error.
  Inference infer_call() {
    if (!op_.spec.has(CallForm::fresh)) test_.call = op_.spec.forms.front();
    Inference inference = test_.call == CallForm::out ? infer_with_outs() : infer(op_.spec, test_);
    if (inference.validity == Validity::invalid) {
      throw Error(strfmt("this call of {} is invalid: {}", test_.op, inference.reason));
    }
    if (inference.results.size() != results_.size()) {
      throw Error(
          strfmt("{} has {} results, not {}", test_.op, inference.results.size(), results_.size()));
    }
    if (test_.call != CallForm::out) validate_indices(op_.spec, test_);
    return inference;
  }

  std::string result_name(std::size_t index) const {
    return detail::result_name(op_.spec, static_cast<int>(index), std::ssize(results_));
  }

  Outcome check_shapes(const Inference& inference) const {
    for (std::size_t i = 0; i < results_.size(); ++i) {
      const Tensor& result = results_[i];
      const ResultSpec& spec = inference.results[i];
      const OutDType rule = op_.spec.out_dtype;
      const bool takes_dtype = result.dtype() == spec.dtype || rule == OutDType::any ||
                               (rule == OutDType::castable && can_cast(spec.dtype, result.dtype()));
      if (result.shape() == spec.shape && takes_dtype) continue;
      return Outcome::failure(
          result.shape() == spec.shape ? Kind::wrong_dtype : Kind::wrong_shape,
          strfmt("{} is {}[{}], expected {}[{}]", result_name(i), name(result.dtype()),
                 to_string(result.shape()), name(spec.dtype), to_string(spec.shape)));
    }
    return {};
  }

  Outcome judge_values(const Inference& inference, Accuracy accuracy, Compared* compared) const {
    if (inference.validity == Validity::unspecified) return {};
    Call call{.inputs = values_,
              .attrs = resolve_attrs(op_.spec, test_),
              .results = inference.results,
              .accuracy = accuracy};
    std::vector<Observed> observed;
    for (const Tensor& result : results_) {
      call.stored.push_back(result.dtype());
      observed.push_back({reader_of(result), result.poison()});
    }
    Outcome outcome = judge(op_.reference, call, observed);
    if (!outcome.mismatch) return outcome;
    const int index = outcome.mismatch->result;
    if (results_.size() > 1) outcome.message += " in " + result_name(index);
    if (compared != nullptr) *compared = compare_whole(call, *outcome.mismatch);
    return outcome;
  }

  static std::function<Array(std::int64_t, std::int64_t)> reader_of(const Tensor& result) {
    if (result.form_) {
      return [all = result.read()](auto begin, auto count) { return all.slice(begin, count); };
    }
    return [&block = result.state_->current(), &result](auto begin, auto count) {
      return block.gather(result.layout(), begin, count);
    };
  }

  Compared compare_whole(const Call& call, const Mismatch& mismatch) const {
    const Tensor& result = results_[mismatch.result];
    const Expected expected = op_.reference.expect(call, {mismatch.result, 0, result.numel()});
    Compared compared{result.shape(), result.read(), expected.value};
    for (const Match match : compare(compared.got, expected, result.poison()).matches) {
      compared.wrong.push_back(match > Match::poison_nan ? 1 : 0);
    }
    compared.wrong.resize(result.numel());
    compared.wrong[ravel(mismatch.first, mismatch.shape)] = 1;
    return compared;
  }

  Outcome check_memory() const {
    Outcome worst;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      worst = detail::graver(worst, results_[i].check_guards(result_name(i)));
    }
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      const auto* tensor = std::get_if<Tensor>(&inputs_[i]);
      if (tensor == nullptr || std::ranges::count(results_, *tensor) > 0) continue;
      const std::string name = operand_name(op_.spec, test_, i);
      Outcome outcome = tensor->check_guards(name);
      if (outcome.passed() && tensor->state_->values) outcome = tensor->check_unchanged(name);
      outcome.operand = i;
      worst = detail::graver(worst, outcome);
    }
    return worst;
  }

  const Op& op_;
  const std::vector<Tensor>& results_;
  const std::vector<Argument>& inputs_;
  Case test_;
  std::vector<Values> values_;
};

Outcome check_results(const Op& op, const std::vector<Tensor>& results,
                      const std::vector<Argument>& inputs, const Attrs& attrs, Accuracy accuracy,
                      Compared* compared) {
  const detail::OwnFloatMode mode;
  return TensorCheck(op, results, inputs, attrs).run(accuracy, compared);
}

Outcome check_results(std::string_view op, const std::vector<Tensor>& results,
                      const std::vector<Argument>& inputs, const Attrs& attrs, Accuracy accuracy) {
  static const Catalogue builtin = Catalogue::builtin();
  return check_results(builtin.at(op), results, inputs, attrs, accuracy);
}

}  // namespace opcert
