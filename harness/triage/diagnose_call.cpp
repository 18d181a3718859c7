// What a fault needs of the call: its form, attributes and threads.
#include <opcert/harness/triage/diagnoser.h>

#include <opcert/specs/signature/signature.h>
#include <opcert/specs/simplify/simplify.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/operand_traits.h>

#include <algorithm>

namespace opcert {
namespace {

void ask_integer(Diagnoser& diagnoser, const std::string& name, std::int64_t value) {
  const auto at = [&](std::int64_t other) { return diagnoser.effect(with_attr(name, other)); };
  if (value > 1 && at(value - 1) == Effect::gone) {
    diagnoser.conclude(strfmt("{}>{}", name, value - 1), strfmt("{} is above {}", name, value - 1));
  } else if (value < -1 && at(value + 1) == Effect::gone) {
    diagnoser.conclude(strfmt("{}<{}", name, value + 1), strfmt("{} is below {}", name, value + 1));
  } else if (value < 0 && std::max(at(0), at(1)) != Effect::stays &&
             std::max(at(0), at(1)) != Effect::unknown) {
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
      diagnoser.conclude(name + "<1", name + " is 0 or has no effect");
    }
  }
  if (size == diagnoser.traits().measures.end()) return;
  // Shrinking may have stopped short of a threshold that is not sharp, as that of memory.
  for (const std::int64_t limit : {size->second - 1, size->second / 2, size->second / 16}) {
    if (limit < 1) break;
    if (!diagnoser.needs(mapped([&](auto item) { return std::clamp(item, -limit, limit); })))
      continue;
    const bool wraps = size->second >= diagnoser.traits().measures.at("elements");
    // Beside a tiny tensor the number says little: it is the tensor's length that it passes.
    return diagnoser.conclude(strfmt("{}>{}", name, limit),
                              wraps && limit < 16 ? name + " reaches past the tensor's length"
                                                  : strfmt("{} is larger than {}", name, limit));
  }
}

// The dims then speak for it.
bool follows_dims(const OpSpec& op, const Param& param) {
  return op.signature && std::ranges::any_of(op.signature->attrs, [&](const Attribute& one) {
           return one.name == param.name && !one.follows.extents.empty();
         });
}

// Without inputs, leaving an integer out changes the result's size, unless another moves with it.
bool needs_own_number(Diagnoser& diagnoser, const Param& param) {
  const Case& test = diagnoser.smallest();
  if (!param.fallback || param.optional || is_default(param, test)) return false;
  if (std::holds_alternative<double>(*test.attrs.find(param.name))) {
    // It stays a real number, which the dtype may follow.
    const Attrs usual{{param.name, *param.fallback}};
    return diagnoser.needs(with_attr(param.name, usual.number(param.name)));
  }
  const std::int64_t size = diagnoser.traits().measures.at("elements");
  return std::ranges::any_of(simpler_attrs(diagnoser.op(), test), [&](const Edit& edit) {
    const std::optional<Case> plain = diagnoser.changed(test, {edit});
    return plain && is_default(param, *plain) &&
           diagnoser.traits_of(*plain).measures.at("elements") == size &&
           diagnoser.effect_on(plain) == Effect::gone;
  });
}

void ask_attr(Diagnoser& diagnoser, const Param& param) {
  const Case& test = diagnoser.smallest();
  if (follows_dims(diagnoser.op(), param)) return;
  if (!test.attrs.has(param.name) || param.type == ParamType::shape) return;
  if (test.inputs.empty() && param.type >= ParamType::dim) return;
  const Attr& value = *test.attrs.find(param.name);
  if (param.type == ParamType::integer) {
    ask_integer(diagnoser, param.name, test.attrs.integer(param.name));
  } else if (param.type >= ParamType::dim) {
    ask_list(diagnoser, param);
  } else if (param.type == ParamType::number && test.inputs.empty()) {
    if (!needs_own_number(diagnoser, param)) return;
    diagnoser.conclude(param.name + ":given",
                       strfmt("{} is not {}", param.name, to_string(*param.fallback)));
  } else if (diagnoser.needs(with_attr(param.name, std::nullopt))) {
    const auto* text = std::get_if<std::string>(&value);
    const auto at = [&](double other) { return diagnoser.effect(with_attr(param.name, other)); };
    if (meets(diagnoser.traits(), param.name + ":zero") && at(0.5) == Effect::gone &&
        at(2) == Effect::gone && at(-1) != Effect::stays) {
      diagnoser.conclude(param.name + ":zero", param.name + " is 0");
    } else if (param.type == ParamType::number || param.type == ParamType::dtype) {
      diagnoser.conclude(param.name + ":given", param.name + " is given");
    } else {
      diagnoser.conclude(param.name + '=' + (text != nullptr ? *text : to_string(value)),
                         attribute_words(param.name, value));
    }
  }
}

void ask_threads(Diagnoser& diagnoser) {
  const int threads = diagnoser.smallest().threads;
  if (threads > usual_threads && diagnoser.needs(with_threads(threads - 1)) &&
      diagnoser.needs(with_threads(threads - 2)) &&
      diagnoser.effect(with_threads(threads + 1)) == Effect::stays) {
    diagnoser.conclude(strfmt("threads>{}", threads - 1),
                       strfmt("it runs on more than {} threads", threads - 1));
  } else if (threads > 1 && diagnoser.needs(with_threads(1))) {
    diagnoser.conclude("threads>1", "it runs on several threads");
  } else if (threads == 1 && diagnoser.needs(with_threads(usual_threads))) {
    diagnoser.conclude("threads<2", "it runs on one thread");
  }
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
  ask_threads(diagnoser);
}

}  // namespace opcert
