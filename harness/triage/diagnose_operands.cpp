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
    const bool in_list = operand_ < std::ssize(test.inputs) &&
                         param_of(diagnoser_.op(), test, operand_).type == ParamType::tensor_list;
    diagnoser_.conclude(
        subject + ':' + std::string(trait),
        (in_list ? "one of " + subject : subject) + ' ' + std::string(operand_trait(trait).words));
  }

  Edit with_strides(Layout (*make)(const Dims&)) const {
    return relayout(operand_, [make](const InputSpec& spec) {
      return make(spec.shape()).shifted(spec.layout.span_begin());
    });
  }

  // The smallest case, or one grown from it that has room for more kinds of layout and still fails.
  std::vector<Case> witnesses() {
    std::vector<Case> cases{diagnoser_.smallest()};
    if (spec_.layout.rank() != 1 || spec_.layout.numel() > 4096) return cases;
    const std::optional<Case> grown =
        diagnoser_.changed(cases[0], {add_leading_dim(diagnoser_.op()), resize({operand_, 0}, 2)});
    if (diagnoser_.effect_on(grown) == Effect::stays && grown) cases.push_back(*grown);
    return cases;
  }

  // Whether layouts that are not contiguous, but lack the trait, were tried and all passed.
  bool only_with(std::string_view trait, const std::vector<Case>& cases) {
    constexpr std::array<Layout (*)(const Dims&), 4> others{
        [](const Dims& shape) { return Layout::column_major(shape); },
        [](const Dims& shape) { return Layout::row_major(shape).stepped(shape.size() - 1, 2); },
        [](const Dims& shape) { return Layout::row_major(shape).padded(shape.size() - 1, 1); },
        [](const Dims& shape) { return Layout::row_major(shape).padded(shape.size() - 1, 3); }};
    bool passed = false;
    for (const Case& test : cases) {
      for (const auto make : others) {
        const std::optional<Case> other = diagnoser_.changed(test, {with_strides(make)});
        if (!other || other->operand(operand_).layout.is_contiguous() ||
            operand_trait(trait).holds(other->operand(operand_))) {
          continue;
        }
        const Effect effect = diagnoser_.effect_on(other);
        if (effect == Effect::stays || effect == Effect::other_failure) return false;
        passed = passed || effect == Effect::gone;
      }
    }
    return passed;
  }

  void ask_strides() {
    if (!diagnoser_.needs(with_strides(Layout::row_major))) return;
    if (spec_.layout.is_contiguous()) return conclude("idle-strides");
    const std::vector<Case> cases = witnesses();
    for (const std::string_view trait :
         {"negative-stride", "broadcast", "overlapping", "permuted", "inner-stride", "gaps"}) {
      // Strides too large for an index type are a matter of size, not of kind.
      if (spec_.layout.span_end() > (1 << 20)) break;
      if (has(trait) && only_with(trait, cases)) return conclude(trait);
    }
    conclude("non-contiguous");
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
    } else if (has("idle-strides") || has("permuted")) {
      // Such strides leave open where a dim of size 1 lies, so a longer one may change the layout.
    } else if (needs_extent(1, 2) && needs_extent(1, 3) && needs_extent(1, 4)) {
      conclude("size-1-dim");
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
