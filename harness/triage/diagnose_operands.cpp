// What a fault needs of its operands: their layouts, offsets and degenerate shapes.
#include <opcert/harness/triage/diagnoser.h>

#include <opcert/specs/simplify/simplify.h>
#include <opcert/specs/traits/operand_traits.h>

#include <algorithm>

namespace opcert {
namespace {

class OperandDiagnoser {
 public:
  OperandDiagnoser(Diagnoser& diagnoser, int operand)
      : diagnoser_(diagnoser), operand_(operand), spec_(diagnoser.smallest().operand(operand)) {}

  void run() {
    if (!spec_.is_tensor()) return ask_for_tensor();
    ask_strides();
    ask_offset();
    ask_shape();
  }

 private:
  bool has(std::string_view trait) const { return operand_trait(trait).holds(spec_); }

  void conclude(std::string_view trait) {
    const Case& test = diagnoser_.smallest();
    const std::string& subject = subject_of(diagnoser_.op(), test, operand_);
    diagnoser_.conclude({{subject + ':' + std::string(trait)},
                         operand_words(diagnoser_.op(), test, operand_) + ' ' +
                             std::string(operand_trait(trait).words),
                         trait == "0-dim" ? Clause::Basis::tentative : Clause::Basis::firm});
  }

  void ask_strides() {
    const Edit plain = relayout(operand_, [](const InputSpec& spec) {
      return Layout::row_major(spec.shape()).shifted(spec.layout.span_begin());
    });
    if (!diagnoser_.needs(plain)) return;
    conclude(spec_.layout.is_contiguous() ? "idle-strides" : "non-contiguous");
  }

  void ask_offset() {
    const auto at = [&](std::int64_t offset) {
      return relayout(operand_, [offset](const InputSpec& spec) {
        return spec.layout.shifted(offset - spec.layout.span_begin());
      });
    };
    if (diagnoser_.needs(at(0))) {
      const bool aligned_passes = diagnoser_.effect(at(256)) == Effect::gone;
      conclude(aligned_passes && has("unaligned") ? "unaligned" : "offset");
    }
  }

  bool needs_extent(std::int64_t extent, std::int64_t instead) {
    for (int dim = 0; dim < spec_.layout.rank(); ++dim) {
      if (spec_.shape()[dim] != extent) continue;
      for (const auto match : {DimChoice::Match::aligned, DimChoice::Match::same_extent}) {
        const Effect effect = diagnoser_.effect(resize({operand_, dim, match}, instead));
        if (effect == Effect::gone) return true;
        if (effect != Effect::unknown) break;
      }
    }
    return false;
  }

  void ask_shape() {
    const Case& test = diagnoser_.smallest();
    // Outs take their shapes from the inputs.
    if (operand_ >= std::ssize(test.inputs)) return;
    for (int earlier = 0; earlier < operand_; ++earlier) {
      if (test.inputs[earlier].is_tensor() && test.inputs[earlier].shape() == spec_.shape()) return;
    }
    if (has("empty")) {
      const Edit like_a_neighbour = [operand = operand_](Case& one) {
        const auto full = std::ranges::find_if(one.inputs, [](const InputSpec& input) {
          return input.is_tensor() && input.layout.numel() > 0;
        });
        if (full == one.inputs.end() || operand >= std::ssize(one.inputs)) return false;
        one.inputs[operand] = *full;
        return true;
      };
      if (needs_extent(0, 2) || diagnoser_.effect(like_a_neighbour) != Effect::stays)
        conclude("empty");
    } else if (has("0-dim")) {
      const Edit alone = relayout(operand_, [](const InputSpec& spec) {
        return Layout::row_major({1}).shifted(spec.layout.offset);
      });
      const Effect effect =
          diagnoser_.effect(operand_ == 0 ? add_leading_dim(diagnoser_.op()) : alone);
      if (effect == Effect::gone) conclude("0-dim");
    }
  }

  void ask_for_tensor() {
    if (spec_.kind != InputSpec::Kind::scalar) return;
    const Edit as_tensor = [operand = operand_](Case& one) {
      if (operand >= std::ssize(one.inputs)) return false;
      const Array value = Array::of(main_dtype(one), {&one.inputs[operand].scalar, 1});
      one.inputs[operand] = InputSpec::tensor(value.dtype(), {}, DataSpec::custom(value));
      return true;
    };
    if (diagnoser_.needs(as_tensor)) conclude("number");
  }

  Diagnoser& diagnoser_;
  int operand_;
  const InputSpec& spec_;
};

}  // namespace

void diagnose_operands(Diagnoser& diagnoser) {
  const Case& test = diagnoser.smallest();
  for (int i = 0; i < test.operand_count(); ++i) {
    if (i < 6 || i >= test.operand_count() - 3) OperandDiagnoser(diagnoser, i).run();
    if (i >= std::ssize(test.inputs) || test.inputs[i].kind == InputSpec::Kind::absent) continue;
    const Param& param = param_of(diagnoser.op(), test, i);
    const Edit without = [i](Case& one) {
      if (i < std::ssize(one.inputs)) one.inputs[i] = InputSpec::absent();
      return true;
    };
    if (param.optional && diagnoser.needs(without)) {
      diagnoser.conclude(param.name + ":given", param.name + " is given");
    }
  }
  if (diagnoser.needs(unshare())) diagnoser.conclude("shared-storage", "operands share a storage");
}

}  // namespace opcert
