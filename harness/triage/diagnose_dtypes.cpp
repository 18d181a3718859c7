// The dtypes that a fault needs.
#include <opcert/harness/triage/resizer.h>

#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/operand_traits.h>

#include <algorithm>

namespace opcert {
namespace {

// Whether the dtype holds the values that the fault needs, so that a pass in it means something.
bool keeps_values(const Diagnoser& diagnoser, DType from, DType to) {
  return to != boolean && std::ranges::all_of(diagnoser.base.inputs, [&](const InputSpec& input) {
           if (input.dtype != from || input.data.kind != DataKind::custom) return true;
           for (std::int64_t i = 0; i < input.data.values.size(); ++i) {
             if (!holds(to, input.data.values.get(i))) return false;
           }
           return true;
         });
}

// In that dtype the call would have nothing to cast.
bool is_cast_to(const OpSpec& op, const Case& test, DType dtype) {
  return !test.inputs.empty() && std::ranges::any_of(op.params, [&](const Param& param) {
    const auto* given = std::get_if<std::string>(test.attrs.find(param.name));
    return param.type == ParamType::dtype && given != nullptr && parse_dtype(*given) == dtype;
  });
}

// Unknown if no call in that dtype was found that meets the other conditions.
Effect effect_in(Diagnoser& diagnoser, DType from, DType to) {
  const Edit edit = retype(diagnoser.op(), from, to);
  const std::optional<Case> retyped = diagnoser.changed(diagnoser.base, {edit});
  if (!retyped || is_cast_to(diagnoser.op(), *retyped, to)) return Effect::unknown;
  Effect most = diagnoser.effect_inside(retyped);
  if (most == Effect::stays) return most;
  if (!keeps_values(diagnoser, from, to)) most = Effect::unknown;
  // Each dtype has subnormals and limits of its own.
  for (const Edit& value : diagnoser.other_values) {
    most = std::max(most, diagnoser.effect_inside(diagnoser.changed(*retyped, {value})));
    if (most == Effect::stays) return most;
  }
  if (most == Effect::unknown && !keeps_values(diagnoser, from, to)) return most;
  // A fault of vector code moves with the element size, so longer cases get a say too.
  Resizer resizer(diagnoser, *retyped);
  Resizing longer;
  const int factor = std::max(4, size_of(from) / size_of(to));
  if (!resizer.dims().empty()) longer.extents = {{0, factor * resizer.dims()[0].range.failing}};
  if (size_of(to) < size_of(from) && to != boolean) most = std::max(most, resizer.effect(longer));
  const Case& original = diagnoser.original();
  if (most == Effect::stays || !original.before.empty() || element_count(original) > most_frozen) {
    return most;
  }
  const DType was = main_dtype(original);
  if (meets(diagnoser.original_traits(), "mixed-dtypes") || from != main_dtype(diagnoser.base)) {
    return most;
  }
  const auto again =
      was == to ? original : diagnoser.changed(original, {retype(diagnoser.op(), was, to)});
  return diagnoser.effect_inside(again) == Effect::stays ? Effect::stays : most;
}

// Names an operand's dtype if it is the only one of several that shows the fault.
void ask_alone(Diagnoser& diagnoser, int operand, const std::function<Effect(DType)>& effect_of) {
  const Case& test = diagnoser.base;
  const DType dtype = test.operand(operand).dtype;
  int passes = 0;
  for (const DType other : (diagnoser.op().dtypes - DTypeSet{dtype}).list()) {
    const Effect effect = effect_of(other);
    if (effect == Effect::stays) return;
    passes += effect == Effect::gone ? 1 : 0;
  }
  if (passes < 2) return;
  diagnoser.conclude(strfmt("{}:{}", subject_of(diagnoser.op(), test, operand), name(dtype)),
                     strfmt("{} is {}", operand_words(diagnoser.op(), test, operand), name(dtype)));
}

void ask_out_dtype(Diagnoser& diagnoser) {
  const Case& test = diagnoser.base;
  ask_alone(diagnoser, static_cast<int>(test.inputs.size()), [&](DType dtype) {
    return diagnoser.effect_inside(diagnoser.changed(test, {[dtype](Case& one) {
                                                       if (!one.outs.empty())
                                                         one.outs[0].dtype = dtype;
                                                       return true;
                                                     }}));
  });
}

// Which of them comes first is then mostly chance.
void ask_mixed_dtypes(Diagnoser& diagnoser) {
  const Case& test = diagnoser.base;
  DTypeSet asked;
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    const DType dtype = test.inputs[i].dtype;
    if (!test.inputs[i].is_tensor() || asked.contains(dtype)) continue;
    asked = asked | DTypeSet{dtype};
    ask_alone(diagnoser, i, [&](DType other) { return effect_in(diagnoser, dtype, other); });
  }
}

std::string dtype_list(DTypeSet dtypes) {
  std::vector<std::string> names;
  for (const DType dtype : dtypes.list()) names.emplace_back(name(dtype));
  return listed(names, "or");
}

void ask_main_dtype(Diagnoser& diagnoser) {
  const DType dtype = main_dtype(diagnoser.base);
  DTypeSet failing{dtype};
  DTypeSet passing;
  DTypeSet failing_otherwise;
  for (const DType other : (diagnoser.op().dtypes - failing).list()) {
    const Effect effect = effect_in(diagnoser, dtype, other);
    if (effect == Effect::unknown) continue;
    DTypeSet& set = effect == Effect::stays  ? failing
                    : effect == Effect::gone ? passing
                                             : failing_otherwise;
    set = set | DTypeSet{other};
  }
  if (passing.empty()) return;
  failing = failing | failing_otherwise;
  const bool by_failing = failing.size() <= std::max(passing.size(), 3);
  diagnoser.limit_dtypes(by_failing ? failing : (all_dtypes | diagnoser.op().dtypes) - passing);
  diagnoser.conclude(
      {{}, "the dtype is " + (by_failing ? dtype_list(failing) : "not " + dtype_list(passing))});
}

}  // namespace

void diagnose_dtypes(Diagnoser& diagnoser) {
  const DType dtype = main_dtype(diagnoser.smallest());
  for (const DType other : (diagnoser.op().dtypes - DTypeSet{dtype}).list()) {
    const auto copy =
        diagnoser.changed(diagnoser.smallest(), {retype(diagnoser.op(), dtype, other)});
    if (diagnoser.effect_on(copy) == Effect::stays) diagnoser.note_failure_in(other);
  }
  if (diagnoser.has_condition_on("out:other-dtype")) ask_out_dtype(diagnoser);
  diagnoser.has_condition_on("mixed-dtypes") ? ask_mixed_dtypes(diagnoser)
                                             : ask_main_dtype(diagnoser);
}

}  // namespace opcert
