// What a fault needs of the call: its form, attributes, values and dtypes.
#include <opcert/harness/triage/diagnoser.h>

#include <opcert/specs/simplify/simplify.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/operand_traits.h>
#include <opcert/specs/traits/value_classes.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace opcert {
namespace {

Edit with_attr(const std::string& name, const std::optional<Attr>& value) {
  return [=](Case& test) {
    if (value) {
      test.attrs.set(name, *value);
    } else {
      test.attrs.erase(name);
    }
    return true;
  };
}

void ask_integer(Diagnoser& diagnoser, const std::string& name, std::int64_t value) {
  const auto at = [&](std::int64_t other) { return diagnoser.effect(with_attr(name, other)); };
  if (value > 1 && at(value - 1) == Effect::gone) {
    diagnoser.conclude(strfmt("{}>{}", name, value - 1), strfmt("{} is above {}", name, value - 1));
  } else if (value < -1 && at(value + 1) == Effect::gone) {
    diagnoser.conclude(strfmt("{}<{}", name, value + 1), strfmt("{} is below {}", name, value + 1));
  } else if (value < 0 && at(0) != Effect::stays && at(1) != Effect::stays) {
    diagnoser.conclude(name + "<0", name + " is negative");
  } else if (value > 0 && at(0) == Effect::gone && at(-1) == Effect::gone) {
    diagnoser.conclude(name + ">0", name + " is positive");
  } else if (value > 0 && at(0) == Effect::gone) {
    diagnoser.conclude(name + ":given", name + " is not 0");
  } else if (diagnoser.needs(with_attr(name, std::nullopt))) {
    diagnoser.conclude(name + ":given", name + " is given");
  }
}

void ask_list(Diagnoser& diagnoser, const Param& param) {
  const Case& test = diagnoser.smallest();
  const std::string& name = param.name;
  const Integers items = test.attrs.integers(name);
  const bool is_axes = param.type != ParamType::integers;
  const int rank = std::max(test.inputs[0].layout.rank(), 1);
  const bool needs_every_axis = is_axes && items.size() > 1 && diagnoser.resists(simpler_attrs);
  if (needs_every_axis && diagnoser.traits().features.contains(name + ":repeated")) {
    diagnoser.conclude(name + ":repeated", name + " names a dim twice");
  } else if (needs_every_axis) {
    diagnoser.conclude(name + ":several", name + " names several dims");
  }
  const auto mapped = [&](auto change) {
    Integers others = items;
    std::ranges::transform(others, others.begin(), change);
    const bool is_list = std::holds_alternative<Integers>(*test.attrs.find(name));
    return with_attr(name, is_list ? Attr(others) : Attr(others[0]));
  };
  if (std::ranges::any_of(items, [](auto item) { return item < 0; })) {
    const auto positive = [&](auto item) {
      return item >= 0 ? item : is_axes ? item + rank : -item;
    };
    if (diagnoser.needs(mapped(positive)))
      diagnoser.conclude(name + ":negative", name + " is negative");
  }
  const auto size = diagnoser.traits().measures.find(name);
  if (size != diagnoser.traits().measures.end() && size->second == 0) {
    // A tensor of one element may have no use for the attribute, so it grows too.
    std::optional<Case> roomy = test;
    if (test.inputs[0].shape().empty())
      roomy = diagnoser.changed(test, {add_leading_dim(diagnoser.op())});
    if (roomy && roomy->inputs[0].layout.numel() == 1)
      roomy = diagnoser.changed(*roomy, {resize({0, 0}, 3)});
    if (roomy && diagnoser.effect_on(roomy) == Effect::stays &&
        diagnoser.effect_on(diagnoser.changed(*roomy, {mapped([](auto) { return 1; })})) ==
            Effect::gone) {
      diagnoser.conclude("", name + " is 0 or has no effect");
    }
  }
  if (size != diagnoser.traits().measures.end() && size->second > 1) {
    const std::int64_t limit = size->second - 1;
    if (diagnoser.needs(mapped([&](auto item) { return std::clamp(item, -limit, limit); }))) {
      const bool wraps = size->second >= diagnoser.traits().measures.at("elements");
      // Beside a tiny tensor the number says little: it is the tensor's length that it passes.
      diagnoser.conclude(strfmt("{}>{}", name, limit),
                         wraps && limit < 16 ? name + " reaches past the tensor's length"
                                             : strfmt("{} is larger than {}", name, limit));
    }
  }
}

void ask_attr(Diagnoser& diagnoser, const Param& param) {
  const Case& test = diagnoser.smallest();
  if (!test.attrs.has(param.name) || param.type == ParamType::shape || test.inputs.empty()) return;
  const Attr& value = *test.attrs.find(param.name);
  if (param.type == ParamType::integer) {
    ask_integer(diagnoser, param.name, test.attrs.integer(param.name));
  } else if (param.type >= ParamType::dim) {
    ask_list(diagnoser, param);
  } else if (diagnoser.needs(with_attr(param.name, std::nullopt))) {
    const auto* text = std::get_if<std::string>(&value);
    if (param.type == ParamType::number || param.type == ParamType::dtype) {
      diagnoser.conclude(param.name + ":given", param.name + " is given");
    } else {
      diagnoser.conclude(param.name + '=' + (text != nullptr ? *text : to_string(value)),
                         strfmt("{} is {}", param.name, to_string(value)));
    }
  }
}

void ask_axis(Diagnoser& diagnoser) {
  const Case& test = diagnoser.smallest();
  const Dims axes = axes_of(diagnoser.op(), test);
  if (axes.size() != 1) return;
  const int axis = static_cast<int>(axes[0]);
  const int last = test.inputs[0].layout.rank() - 1;
  // With a strided operand, moving the axis changes more than the axis.
  for (int i = 0; i < test.operand_count(); ++i) {
    if (!test.operand(i).layout.is_contiguous()) return;
  }
  const auto moved_to = [&](int dim) {
    return diagnoser.effect(swap_dims(diagnoser.op(), axis, dim));
  };
  if (axis != last && moved_to(last) == Effect::gone) {
    diagnoser.conclude("axis:not-last", "the axis is not the last dim");
  } else if (axis != 0 && moved_to(0) == Effect::gone) {
    diagnoser.conclude("axis:not-first", "the axis is not the first dim");
  }
}

void ask_threads(Diagnoser& diagnoser) {
  const int threads = diagnoser.smallest().threads;
  if (threads > usual_threads && diagnoser.needs(with_threads(threads - 1)) &&
      diagnoser.effect(with_threads(threads + 1)) == Effect::stays) {
    diagnoser.conclude(strfmt("threads>{}", threads - 1),
                       strfmt("it runs on more than {} threads", threads - 1));
  } else if (threads > 1 && diagnoser.needs(with_threads(1))) {
    diagnoser.conclude("threads>1", "it runs on several threads");
  } else if (threads == 1 && diagnoser.needs(with_threads(usual_threads))) {
    diagnoser.conclude("threads<2", "it runs on one thread");
  }
}

// The values of an input that the shrinker could not make plain.
ValueSummary remarkable_values(const InputSpec& input, double tie_unit) {
  ValueSummary summary;
  if (input.kind == InputSpec::Kind::scalar) {
    summary.add(Array::of(input.dtype, {&input.scalar, 1}), tie_unit);
    return summary;
  }
  const std::int64_t count = std::min(input.layout.numel(), most_frozen);
  const Array values = generate(input.data, input.dtype, input.shape(), 0, count);
  const Array plain = plain_values(input.dtype, count);
  for (std::int64_t i = 0; i < count; ++i) {
    if (std::memcmp(values.at(i), plain.at(i), size_of(input.dtype)) != 0) {
      summary.add(values.slice(i, 1), tie_unit);
    }
  }
  return summary;
}

// Whether the dtype holds the inputs' values well enough for a pass in it to mean something.
bool keeps_values(const Case& test, DType dtype) {
  return dtype != boolean && std::ranges::all_of(test.inputs, [&](const InputSpec& input) {
           if (input.dtype != main_dtype(test) || input.data.kind != DataKind::custom) return true;
           for (std::int64_t i = 0; i < input.data.values.size(); ++i) {
             if (!holds(dtype, input.data.values.get(i))) return false;
           }
           return true;
         });
}

std::string dtype_words(DTypeSet failing, DTypeSet passing) {
  const bool by_failing = failing.size() <= passing.size() || failing.size() <= 3;
  std::vector<std::string> names;
  for (const DType dtype : (by_failing ? failing : passing).list()) names.emplace_back(name(dtype));
  const std::string last = names.back();
  names.pop_back();
  return strfmt("the dtype is {}{}{}{}", by_failing ? "" : "not ", join(names, ", "),
                names.empty() ? "" : " or ", last);
}

// Whether a value that the input holds several times could as well be a plain one, as long as it is
// still repeated.
bool needs_only_equality(Diagnoser& diagnoser, int input) {
  const InputSpec& spec = diagnoser.smallest().inputs[input];
  if (!spec.is_tensor() || spec.data.kind != DataKind::custom || spec.dtype == boolean)
    return false;
  const Array& values = spec.data.values;
  const Array plain = plain_values(spec.dtype, values.size());
  const auto same = [&](const std::byte* a, const std::byte* b) {
    return std::memcmp(a, b, size_of(spec.dtype)) == 0;
  };
  std::int64_t odd = 0;
  while (odd < values.size() && same(values.at(odd), plain.at(odd))) ++odd;
  std::vector<std::int64_t> places;
  for (std::int64_t i = 0; odd < values.size() && i < values.size(); ++i) {
    if (same(values.at(i), values.at(odd))) {
      places.push_back(i);
    } else if (!same(values.at(i), plain.at(i))) {
      return false;
    }
  }
  if (places.size() < 2) return false;
  // It may have to be the least or the largest of its row.
  const auto stays_with = [&](std::int64_t number) {
    Array changed = values.clone();
    for (const std::int64_t place : places) changed.set(place, number);
    return changed == values || diagnoser.effect([&](Case& test) {
      set_data(test, input, DataSpec::custom(changed));
      return true;
    }) == Effect::stays;
  };
  const auto stays_with_either = [&](std::int64_t one, std::int64_t other) {
    return stays_with(one) && stays_with(other);
  };
  return stays_with_either(98, 99) || stays_with_either(0, 1);
}

// Whether it is a mean that is large against the spread, of either sign, that the fault needs.
bool needs_closeness(Diagnoser& diagnoser, int input) {
  const InputSpec& spec = diagnoser.smallest().inputs[input];
  const Array& values = spec.data.values;
  if (!diagnoser.op().accumulates || !is_floating(spec.dtype) || values.size() < 2) return false;
  const double first = to_double(values.get(0));
  for (std::int64_t i = 1; i < values.size(); ++i) {
    if (!(std::abs(to_double(values.get(i)) - first) < std::abs(first) / 2)) return false;
  }
  const auto effect_of = [&](double factor, double shift) {
    Array changed = values.clone();
    for (std::int64_t i = 0; i < values.size(); ++i) {
      changed.set(i, to_double(values.get(i)) * factor + shift);
    }
    return diagnoser.effect([&](Case& test) {
      set_data(test, input, DataSpec::custom(changed));
      return true;
    });
  };
  return effect_of(-2, 0) == Effect::stays && effect_of(1, -first) == Effect::gone &&
         effect_of(std::ldexp(1.0, -std::ilogb(first)), 0) == Effect::stays;
}

// Whether the fault stays when all values move out of a common class, such as the negative numbers,
// by one distance. It then needs only their order or their differences.
bool survives_shift(Diagnoser& diagnoser, int input, int value_class, double tie_unit) {
  const InputSpec& spec = diagnoser.smallest().inputs[input];
  if (!spec.is_tensor() || spec.dtype == boolean || is_complex(spec.dtype)) return false;
  const Array& values = spec.data.values;
  double least = 0;
  for (std::int64_t i = 0; i < values.size(); ++i)
    least = std::min(least, to_double(values.get(i)));
  return std::ranges::any_of(std::array{1 - std::floor(least), tie_unit / 4}, [&](double distance) {
    Array moved = values.clone();
    for (std::int64_t i = 0; i < values.size(); ++i) {
      const double value = to_double(values.get(i)) + distance;
      if (!holds(spec.dtype, value)) return false;
      moved.set(i, value);
    }
    ValueSummary summary;
    summary.add(moved, tie_unit);
    return (summary.classes >> value_class & 1U) == 0 && diagnoser.effect([&](Case& test) {
      set_data(test, input, DataSpec::custom(moved));
      return true;
    }) == Effect::stays;
  });
}

}  // namespace

void diagnose_call(Diagnoser& diagnoser) {
  const Case& test = diagnoser.smallest();
  if (diagnoser.needs(natural_out_dtype(diagnoser.op()))) {
    diagnoser.conclude("out:other-dtype",
                       strfmt("out has another dtype, as {} here", name(test.outs[0].dtype)));
  }
  if (diagnoser.needs(unify_input_dtypes(diagnoser.op()))) {
    diagnoser.conclude("mixed-dtypes", "the inputs differ in dtype");
  }
  for (int i = 0; i < std::min<int>(static_cast<int>(test.inputs.size()), 8); ++i) {
    if (!diagnoser.needs(expand(diagnoser.op(), i))) continue;
    diagnoser.conclude("mixed-shapes", param_of(diagnoser.op(), test, i).name + " is broadcast");
  }
  if (!diagnoser.has_condition_on("out:") && diagnoser.needs(to_new_call())) {
    diagnoser.conclude("call=" + std::string(name(test.call)),
                       test.call == CallForm::out ? "out is given" : "the call is in place");
  }
  for (const Param& param : diagnoser.op().params) {
    if (!param.is_input()) ask_attr(diagnoser, param);
  }
  ask_axis(diagnoser);
  ask_threads(diagnoser);
}

void inquire_values(Diagnoser& diagnoser) {
  const OpSpec& op = diagnoser.op();
  const Case& test = diagnoser.smallest();
  const double tie_unit = op.tie_unit ? op.tie_unit(resolve_attrs(op, test)) : 1;
  for (int i = 0; i < std::min<int>(static_cast<int>(test.inputs.size()), 8); ++i) {
    const InputSpec& input = test.inputs[i];
    const Edit plain_number = [i](Case& one) {
      const Scalar two = Array::of(one.inputs[i].dtype, {2}).get(0);
      return std::exchange(one.inputs[i].scalar, two) != two;
    };
    if (input.kind == InputSpec::Kind::absent) continue;
    if (!diagnoser.needs(input.is_tensor() ? use_plain_values(op, i) : plain_number)) continue;
    const Param& param = param_of(op, test, i);
    const std::string subject =
        (param.type == ParamType::tensor_list ? "one of " : "") + param.name;
    const ValueSummary summary = remarkable_values(input, tie_unit);
    const int rarest = std::countr_zero(summary.classes);
    // Long generated data holds a bit of everything, of which nothing is known to matter.
    const bool shrunk = !input.is_tensor() || input.data.kind == DataKind::custom;
    constexpr auto first_common =
        std::ranges::find(value_classes, "beyond-f32", &ValueClass::name) - value_classes.begin();
    if (needs_only_equality(diagnoser, i)) {
      diagnoser.conclude("", subject + " holds equal values");
    } else if (needs_closeness(diagnoser, i)) {
      diagnoser.conclude("", subject + " holds values that lie close together");
    } else if (shrunk && summary.magnitude >= 16 && rarest >= first_common) {
      const int exponent = std::min(std::ilogb(summary.magnitude), 62);
      diagnoser.conclude(strfmt("magnitude>{}", (std::int64_t{1} << exponent) - 1),
                         strfmt("{} holds a large value, from about 2^{}", subject,
                                std::ilogb(summary.magnitude)));
    } else if (shrunk && summary.classes != 0 &&
               (rarest < first_common || !survives_shift(diagnoser, i, rarest, tie_unit))) {
      diagnoser.conclude("values:" + std::string(value_classes[rarest].name),
                         strfmt("{} holds {}", subject, value_classes[rarest].words));
    } else {
      diagnoser.conclude("", subject + " holds certain values");
    }
  }
}

void inquire_dtypes(Diagnoser& diagnoser, const Case& original) {
  const Case& test = diagnoser.smallest();
  const DType dtype = main_dtype(test);
  // A fault of vector code moves with the element size, so the larger original gets a say too.
  // One of mixed dtypes would keep some of them, whatever its first input became.
  bool original_serves = original.before.empty();
  for (int i = 0; i < original.operand_count(); ++i) {
    const InputSpec& operand = original.operand(i);
    const bool alike = !operand.is_tensor() || operand.dtype == main_dtype(original);
    original_serves = original_serves && alike && operand.layout.numel() <= most_frozen;
  }
  DTypeSet failing{dtype};
  DTypeSet passing;
  for (const DType other : (diagnoser.op().dtypes - failing).list()) {
    Effect effect = diagnoser.effect(retype(diagnoser.op(), dtype, other));
    if (effect == Effect::stays) diagnoser.note_failure_in(other);
    if (effect == Effect::gone && original_serves) {
      const DType from = main_dtype(original);
      const auto again = from == other
                             ? original
                             : diagnoser.changed(original, {retype(diagnoser.op(), from, other)});
      if (diagnoser.effect_on(again) == Effect::stays) effect = Effect::stays;
    }
    if (effect == Effect::stays) failing = failing | DTypeSet{other};
    if (effect == Effect::gone && keeps_values(test, other)) passing = passing | DTypeSet{other};
  }
  if (passing.empty()) return;
  diagnoser.limit_dtypes((all_dtypes | diagnoser.op().dtypes) - passing);
  diagnoser.conclude("", dtype_words(failing, passing));
}

}  // namespace opcert
