// Tests a diagnosis on fresh cases. Those outside it that fail show a clause to be needless; those
// inside it that pass show that one is missing.
#include <opcert/harness/triage/resizer.h>

#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/operand_traits.h>

#include <algorithm>
#include <utility>

namespace opcert {
namespace {

constexpr int fresh_draws = 6;

bool misses_only(const Diagnoser& diagnoser, const Clause& clause, const Traits& traits) {
  return std::ranges::all_of(diagnoser.clauses(), [&](const Clause& one) {
    return Scope{.conditions = one.conditions}.covers(traits) == (one.words != clause.words);
  });
}

bool needs_the_same_values(Diagnoser& diagnoser, const Case& failing) {
  return std::ranges::any_of(diagnoser.telling_inputs, [&](int input) {
    const Edit plain = use_plain_values(diagnoser.op(), input);
    return diagnoser.effect_on(diagnoser.changed(failing, {plain})) == Effect::gone;
  });
}

// Whether most fresh cases that lack only this clause fail all the same. Against a firm clause such
// a failure may be another fault's, and takes away just the "only", unless it needs the same
// values.
bool is_needless(Diagnoser& diagnoser, const Clause& clause, Random& random) {
  const Observation* nearest = nullptr;
  for (const auto& [key, seen] : diagnoser.observations()) {
    if (!seen.test || seen.traits.dtype != diagnoser.traits().dtype) continue;
    if (!misses_only(diagnoser, clause, seen.traits)) continue;
    const auto distance = [&](const Observation& one) {
      return std::abs(element_count(*one.test) - element_count(diagnoser.base));
    };
    if (nearest == nullptr || distance(seen) < distance(*nearest)) nearest = &seen;
  }
  if (nearest == nullptr) return false;
  const Resizer resizer(diagnoser, *nearest->test);
  const bool is_tentative = clause.basis == Clause::Basis::tentative;
  int balance = 0;
  for (int draw = 0; draw < fresh_draws; ++draw) {
    const std::uint64_t seed = random.bits();
    const std::optional<Case> test =
        resizer.refilled(resizer.resized(resizer.draw(random)),
                         diagnoser.trusts_random_data ? std::optional(seed) : std::nullopt);
    if (!test || !misses_only(diagnoser, clause, diagnoser.traits_of(*test))) continue;
    const Effect effect = diagnoser.effect_on(test);
    if (effect == Effect::stays && !is_tentative && !needs_the_same_values(diagnoser, *test))
      continue;
    balance += int{effect == Effect::stays} - int{effect == Effect::gone};
  }
  return balance >= 2;
}

using LayoutRecipe = Layout (*)(const Dims&);

Layout with_step(const Dims& shape) {
  return Layout::row_major(shape).stepped(shape.size() - 1, 2);
}

template <int extra>
Layout with_padding(const Dims& shape) {
  return Layout::row_major(shape).padded(shape.size() - 1, extra);
}

Layout reversed(const Dims& shape) { return Layout::row_major(shape).flipped(shape.size() - 1); }

Edit laid_out(int operand, LayoutRecipe recipe) {
  return relayout(operand, [recipe](const InputSpec& spec) -> std::optional<Layout> {
    if (spec.shape().empty()) return std::nullopt;
    return recipe(spec.shape()).shifted(spec.layout.span_begin());
  });
}

Edit with_outs(const OpSpec& op) {
  return [&op](Case& test) {
    if (test.call != CallForm::fresh || !op.has(CallForm::out)) return false;
    for (const ResultSpec& result : infer(op, test).results) {
      if (result.updates < 0)
        test.outs.push_back(InputSpec::tensor(result.dtype, Layout::row_major(result.shape)));
    }
    test.call = CallForm::out;
    return true;
  };
}

std::vector<Attr> other_choices(const Param& param) {
  switch (param.type) {
    case ParamType::flag: return {true, false};
    case ParamType::integer: return {std::int64_t{1}, std::int64_t{-1}, std::int64_t{2}};
    case ParamType::number: {
      const double* usual = param.fallback ? std::get_if<double>(&*param.fallback) : nullptr;
      const double unit = usual != nullptr && *usual != 0 ? *usual : 1;
      return {2 * unit, unit / 2};
    }
    default: return {param.choices.begin(), param.choices.end()};
  }
}

// Varies failing cases in ways that keep their values, and looks for conditions that tell the
// variations that pass from all that fail.
class Completer {
 public:
  explicit Completer(Diagnoser& diagnoser) : diagnoser_(diagnoser), op_(diagnoser.op()) {}

  void run() {
    find_witnesses();
    const Case& test = witnesses_[0];
    std::vector<int> strided;
    for (int i = 0; i < test.operand_count(); ++i) {
      const bool sampled = i < 4 || i >= std::ssize(test.inputs) - 1;
      if (!sampled || !test.operand(i).is_tensor()) continue;
      vary_layout(i, {});
      if (!test.operand(i).layout.is_contiguous()) strided.push_back(i);
    }
    if (strided.size() > 1) vary_layouts_alike(strided);
    vary_form();
    vary_rank();
    vary_axis();
    vary_attrs();
    choose();
  }

 private:
  // One with room for every layout, and if there is one, a fresh case that fails too.
  void find_witnesses() {
    Case roomy = diagnoser_.base;
    while (!roomy.inputs.empty() && roomy.inputs[0].layout.rank() < 2) {
      const std::optional<Case> higher = diagnoser_.changed(roomy, {add_leading_dim(op_)});
      if (diagnoser_.effect_inside(higher) != Effect::stays) break;
      roomy = *higher;
    }
    Resizer resizer(diagnoser_, roomy);
    Resizing grown;
    for (int i = 0; i < std::ssize(resizer.dims()) && grown.extents.size() < 4; ++i) {
      if (resizer.dims()[i].range.failing > 1) continue;
      grown.extents.emplace_back(i, 2);
      if (resizer.effect(grown) == Effect::stays) {
        roomy = resizer.last_failing();
      } else {
        grown.extents.pop_back();
      }
    }
    witnesses_.push_back(roomy);
    Random random(1);
    Resizer fresh(diagnoser_, roomy);
    for (int draw = 0; draw < fresh_draws && witnesses_.size() < 2; ++draw) {
      const bool fails = fresh.effect(fresh.draw(random)) == Effect::stays;
      if (fails && element_count(fresh.last_failing()) > element_count(roomy)) {
        witnesses_.push_back(fresh.last_failing());
      }
    }
  }

  // A pass counts only if no witness fails so. Moving dims about changes what counts as a row, so
  // that may leave the conditions so far.
  Effect vary(const std::vector<Edit>& edits, bool may_leave = false) {
    std::optional<Traits> passing;
    for (const Case& witness : witnesses_) {
      const std::optional<Case> test = diagnoser_.changed(witness, edits);
      const Effect effect = may_leave ? diagnoser_.effect_on(test) : diagnoser_.effect_inside(test);
      if (effect == Effect::stays) return effect;
      if (effect == Effect::gone && !passing) passing = diagnoser_.traits_of(*test);
    }
    if (passing) passes_.push_back(*passing);
    return passing ? Effect::gone : Effect::unknown;
  }

  void propose(const std::string& condition, const std::string& words,
               Clause::Basis basis = Clause::Basis::plain_path) {
    proposals_.push_back({{condition}, words, basis});
  }

  void vary_layout(int operand, const std::vector<Edit>& first) {
    const Case test = *diagnoser_.changed(witnesses_[0], first);
    const std::string& subject = subject_of(op_, test, operand);
    const std::string one = operand_words(op_, test, operand);
    const std::string each = one == subject ? one : "each of " + subject;
    const auto after_first = [&](const Edit& edit) {
      std::vector<Edit> edits = first;
      edits.push_back(edit);
      vary(edits);
    };
    std::vector<LayoutRecipe> recipes{with_step, Layout::column_major, with_padding<1>};
    if (diagnoser_.has_condition_on(subject + ":non-contiguous")) {
      recipes.insert(recipes.end(), {with_padding<16>, reversed});
      for (const char* trait :
           {"negative-stride", "broadcast", "overlapping", "permuted", "inner-stride", "gaps"}) {
        propose(subject + ':' + trait, strfmt("{} {}", one, operand_trait(trait).words),
                Clause::Basis::firm);
      }
    }
    for (const LayoutRecipe recipe : recipes) after_first(laid_out(operand, recipe));
    after_first(relayout(operand, [](const InputSpec& spec) { return spec.layout.shifted(1); }));
    const bool is_one =
        one == subject && subject != "out" && !param_of(op_, test, operand).optional;
    propose(is_one ? subject + ":contiguous" : '!' + subject + ":non-contiguous",
            each + " is contiguous");
    propose('!' + subject + ":inner-stride", each + " has an inner stride of 1");
    propose('!' + subject + ":unaligned", each + " is aligned to 16 bytes");
  }

  // A path may be for operands that are laid out alike.
  void vary_layouts_alike(const std::vector<int>& operands) {
    for (const LayoutRecipe recipe : {with_step, Layout::column_major, with_padding<1>}) {
      vary({[&](Case& test) {
        for (const int operand : operands) laid_out(operand, recipe)(test);
        return true;
      }});
    }
  }

  void vary_form() {
    propose("call=new", "the call returns a new tensor");
    if (vary({with_outs(op_)}) != Effect::stays) return;
    if (const auto test = diagnoser_.changed(witnesses_[0], {with_outs(op_)});
        test && !test->outs.empty()) {
      vary_layout(static_cast<int>(test->inputs.size()), {with_outs(op_)});
    }
  }

  // A new first dim also moves the others, so a new last one has to agree.
  void vary_rank() {
    const Edit higher = add_leading_dim(op_);
    if (vary({higher}) != Effect::gone || vary({add_trailing_dim(op_)}) == Effect::stays) return;
    vary({higher, higher});
    vary({higher, swap_dims(op_, 0, 1)});  // the first dim and the last stay so
    if (!diagnoser_.traits().measures.contains("rank")) return;
    const std::int64_t least = diagnoser_.traits().measures.at("rank");
    for (std::int64_t rank = std::max<std::int64_t>(least, 1); rank <= least + 2; ++rank) {
      propose(strfmt("rank<{}", rank + 1), strfmt("the rank is at most {}", rank));
    }
  }

  void vary_axis() {
    const Case& test = witnesses_[0];
    const Dims axes = axes_of(op_, test);
    if (axes.size() != 1 || axis_param(op_) == nullptr) return;
    const int axis = static_cast<int>(axes[0]);
    const int rank = test.inputs[0].layout.rank();
    // It may be how the axis is spelled that counts.
    if (diagnoser_.effect_on(diagnoser_.changed(test, {move_axis(op_, axis)})) != Effect::stays)
      return;
    for (int dim = 0; dim < rank; ++dim) vary({move_axis(op_, dim)}, true);
    // With a strided operand, moving the dims changes more than the axis.
    for (int i = 0; i < test.operand_count(); ++i) {
      if (!test.operand(i).layout.is_contiguous()) return;
    }
    for (const int dim : {0, rank - 1})
      vary({move_axis(op_, axis), swap_dims(op_, axis, dim)}, true);
    const Edit higher = add_leading_dim(op_);
    if (rank == 2 && vary({higher}) == Effect::stays) {
      for (int dim = 0; dim <= rank; ++dim)
        vary({higher, move_axis(op_, axis + 1), swap_dims(op_, axis + 1, dim)}, true);
    }
    propose("axis:not-last", "the axis is not the last dim", Clause::Basis::firm);
    propose("axis:last", "the axis is the last dim");
    propose("axis:first", "the axis is the first dim");
    propose("axis:not-first", "the axis is not the first dim", Clause::Basis::firm);
  }

  void vary_attrs() {
    for (const Param& param : op_.params) {
      if (param.is_input() || param.type > ParamType::text) continue;
      const std::string& name = param.name;
      if (!param.fallback || !is_default(param, diagnoser_.base)) continue;
      std::size_t passes = passes_.size();
      for (const Attr& value : other_choices(param)) vary({with_attr(name, value)});
      if (passes == passes_.size()) continue;
      const bool is_none = *param.fallback == Attr{};
      propose(name + ":default",
              is_none ? name + " is not given" : attribute_words(name, *param.fallback));
    }
  }

  // Each time the proposal that accounts for most passes.
  void choose() {
    const Scope scope = diagnoser_.scope();
    std::erase_if(proposals_, [&](const Clause& clause) {
      return std::ranges::any_of(diagnoser_.observations(), [&](const auto& entry) {
        const Observation& seen = entry.second;
        return seen.effect == Effect::stays && scope.covers(seen.traits) &&
               !meets(seen.traits, clause.conditions[0]);
      });
    });
    const auto accounts_for = [&](const Clause& clause) {
      return std::ranges::count_if(
          passes_, [&](const Traits& traits) { return !meets(traits, clause.conditions[0]); });
    };
    while (!diagnoser_.is_cut_short()) {
      const auto best = std::ranges::max_element(proposals_, {}, accounts_for);
      if (best == proposals_.end() || accounts_for(*best) == 0) return;
      std::erase_if(passes_,
                    [&](const Traits& traits) { return !meets(traits, best->conditions[0]); });
      adopt(*best);
    }
  }

  void adopt(Clause clause) {
    const std::string condition = clause.conditions[0];
    if (clause.basis == Clause::Basis::firm) {
      diagnoser_.retract(condition.substr(0, condition.find(':')) + ":non-contiguous");
    }
    const std::int64_t rank =
        diagnoser_.traits().measures.contains("rank") ? diagnoser_.traits().measures.at("rank") : 0;
    if (condition == strfmt("rank<{}", rank + 1) && rank > 1 && diagnoser_.resists(lower_rank)) {
      const std::string lower = strfmt("rank>{}", rank - 1);
      diagnoser_.retract(lower);
      clause = {{lower, condition}, strfmt("the rank is {}", rank)};
    }
    diagnoser_.conclude(std::move(clause));
  }

  Diagnoser& diagnoser_;
  const OpSpec& op_;
  std::vector<Case> witnesses_;
  std::vector<Traits> passes_;
  std::vector<Clause> proposals_;
};

}  // namespace

void drop_needless_clauses(Diagnoser& diagnoser) {
  Random random(0);
  for (const Clause& clause : std::vector(diagnoser.clauses())) {
    if (!clause.conditions.empty() && is_needless(diagnoser, clause, random)) {
      diagnoser.retract(clause.conditions[0]);
    }
  }
}

void add_missing_clauses(Diagnoser& diagnoser) {
  constexpr std::int64_t most_elements = std::int64_t{1} << 24;
  if (element_count(diagnoser.base) <= most_elements) Completer(diagnoser).run();
}

}  // namespace opcert
