#include <opcert/specs/traits/traits.h>

#include <opcert/specs/rules.h>
#include <opcert/specs/traits/operand_traits.h>
#include <opcert/specs/traits/value_classes.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>

namespace opcert {
namespace {

constexpr auto case_features = std::to_array<std::string_view>(
    {"call=new", "call=out", "call=inplace", "mixed-dtypes", "out:other-dtype", "mixed-shapes",
     "shared-storage", "invalid", "axis:last", "axis:not-last", "axis:first", "axis:not-first",
     "guard-page", "delayed-stream", "repeats", "earlier-calls", "result:16-bit-float",
     "32-bit-index"});
constexpr auto case_measures =
    std::to_array<std::string_view>({"rank", "elements", "extent", "last-extent", "axis-length",
                                     "inputs", "span", "magnitude", "threads"});

struct Bound {
  std::string measure;
  bool above;
  std::int64_t limit;
};

std::optional<Bound> parse_bound(const std::string& condition) {
  const std::size_t sign = condition.find_first_of("<>");
  if (sign == std::string::npos) return std::nullopt;
  Bound bound{condition.substr(0, sign), condition[sign] == '>', 0};
  const char* end = condition.data() + condition.size();
  const auto [stop, error] = std::from_chars(condition.data() + sign + 1, end, bound.limit);
  if (error != std::errc{} || stop != end) return std::nullopt;
  return bound;
}

bool meets(const Traits& traits, const std::string& condition) {
  const std::optional<Bound> bound = parse_bound(condition);
  if (!bound) return traits.features.contains(condition);
  const auto measure = traits.measures.find(bound->measure);
  return measure != traits.measures.end() &&
         (bound->above ? measure->second > bound->limit : measure->second < bound->limit);
}

class Describer {
 public:
  Describer(const OpSpec& op, const Case& test) : op_(op), test_(test) {}

  Traits run() {
    traits_.dtype = main_dtype(test_);
    const Inference inference = infer(op_, test_);
    note("call=" + std::string(name(test_.call)));
    if (inference.validity == Validity::invalid) {
      note("invalid");
      note(invalid_feature(inference));
    }
    for (const ResultSpec& result : inference.results) {
      raise("elements", result.shape.product());
    }
    if (!test_.outs.empty() && !inference.results.empty()) {
      note_if(test_.outs[0].dtype != natural_dtype(op_, test_), "out:other-dtype");
    }
    if (!inference.results.empty()) {
      const DType stored = test_.outs.empty() ? inference.results[0].dtype : test_.outs[0].dtype;
      note_if(stored == f16 || stored == bf16, "result:16-bit-float");
    }
    note_if(test_.stream == StreamMode::delayed, "delayed-stream");
    note_if(test_.repeats > 1, "repeats");
    note_if(!test_.before.empty(), "earlier-calls");
    raise("threads", test_.threads);
    raise("inputs", std::ssize(test_.inputs));
    for (int i = 0; i < test_.operand_count(); ++i) describe_operand(i);
    describe_attrs();
    describe_axes();
    describe_values();
    return traits_;
  }

 private:
  void note(std::string feature) { traits_.features.insert(std::move(feature)); }
  void note_if(bool holds, std::string_view feature) {
    if (holds) note(std::string(feature));
  }
  void raise(const std::string& measure, std::int64_t value) {
    std::int64_t& held = traits_.measures.try_emplace(measure, value).first->second;
    held = std::max(held, value);
  }

  void describe_operand(int index) {
    const InputSpec& operand = test_.operand(index);
    for (const OperandTrait& trait : operand_traits()) {
      if (trait.holds(operand)) note(subject_of(op_, test_, index) + ':' + std::string(trait.name));
    }
    if (!operand.is_tensor()) return;
    note_if(operand.storage != InputSpec::own_storage, "shared-storage");
    note_if(operand.placement.edge != Placement::Edge::none, "guard-page");
    raise("elements", operand.layout.numel());
    raise("span", operand.layout.span_end());
    for (const std::int64_t extent : operand.shape()) raise("extent", extent);
    if (index >= std::ssize(test_.inputs)) return;
    note_if(operand.dtype == i32 && param_of(op_, test_, index).role == Role::index,
            "32-bit-index");
    raise("rank", operand.layout.rank());
    if (!operand.shape().empty()) raise("last-extent", operand.shape().back());
    note_if(operand.shape() != test_.inputs[0].shape(), "mixed-shapes");
    note_if(operand.dtype != traits_.dtype && param_of(op_, test_, index).role == Role::value,
            "mixed-dtypes");
  }

  void describe_attrs() {
    for (const auto& [attr, value] : resolve_attrs(op_, test_)) {
      const ParamType type = op_.find_param(attr)->type;
      note(attr + (test_.attrs.has(attr) ? ":given" : ":absent"));
      if (const auto* text = std::get_if<std::string>(&value)) note(attr + '=' + *text);
      if (type == ParamType::flag || type == ParamType::number) note(attr + '=' + to_string(value));
      if (!test_.attrs.has(attr)) continue;
      if (type == ParamType::integer) raise(attr, test_.attrs.integer(attr));
      if (type >= ParamType::dim) describe_list(attr, type, test_.attrs.integers(attr));
    }
  }

  void describe_list(const std::string& attr, ParamType type, const Integers& items) {
    const int rank = test_.inputs.empty() ? 0 : test_.inputs[0].layout.rank();
    std::set<std::int64_t> seen;
    for (const std::int64_t item : items) {
      note_if(item < 0, attr + ":negative");
      if (type == ParamType::integers)
        raise(attr, item < 0 ? -std::max(item, -Domain::no_limit) : item);
      const bool again = !seen.insert(item < 0 ? item + rank : item).second;
      note_if(again && type == ParamType::dims, attr + ":repeated");
    }
    note_if(items.size() > 1, attr + ":several");
  }

  void describe_axes() {
    const Dims axes = axes_of(op_, test_);
    if (axes.empty()) return;
    std::int64_t length = 1;
    for (const std::int64_t axis : axes) {
      note(axis == test_.inputs[0].layout.rank() - 1 ? "axis:last" : "axis:not-last");
      note(axis == 0 ? "axis:first" : "axis:not-first");
      length *= test_.inputs[0].shape()[axis];
      for (const InputSpec& input : test_.inputs) {
        if (axis < input.layout.rank()) raise("axis-length", input.shape()[axis]);
      }
    }
    if (op_.accumulates) raise("axis-length", length);
  }

  void describe_values() {
    constexpr std::int64_t most_scanned = std::int64_t{1} << 20;
    const double tie_unit = op_.tie_unit ? op_.tie_unit(resolve_attrs(op_, test_)) : 1;
    ValueSummary summary;
    for (int i = 0; i < std::ssize(test_.inputs); ++i) {
      const InputSpec& input = test_.inputs[i];
      if (input.kind == InputSpec::Kind::absent || param_of(op_, test_, i).role == Role::index)
        continue;
      if (!input.is_tensor()) {
        summary.add(Values(input).all(), tie_unit);
        continue;
      }
      const std::int64_t period = input.data.period > 0 ? input.data.period : most_scanned;
      const std::int64_t count = std::min(input.layout.numel(), period);
      DataSpec scanned = input.data;
      // Patches may cover the first period, and leave later ones as they are.
      if (count < input.layout.numel()) scanned.patches.clear();
      summary.add(generate(scanned, input.dtype, input.shape(), 0, count), tie_unit);
      for (const Patch& patch : input.data.patches) {
        summary.add(Array::of(input.dtype, {&patch.value, 1}), tie_unit);
      }
    }
    for (std::size_t i = 0; i < value_classes.size(); ++i) {
      if ((summary.classes >> i & 1U) != 0) note("values:" + std::string(value_classes[i].name));
    }
    raise("magnitude", static_cast<std::int64_t>(std::min(summary.magnitude, 0x1p62)));
  }

  const OpSpec& op_;
  const Case& test_;
  Traits traits_;
};

std::vector<std::string> known_features(const OpSpec& op) {
  std::vector<std::string> known(case_features.begin(), case_features.end());
  for (const ValueClass& one : value_classes) known.push_back("values:" + std::string(one.name));
  const auto add_subject = [&](const std::string& subject) {
    for (const OperandTrait& trait : operand_traits()) {
      known.push_back(subject + ':' + std::string(trait.name));
    }
  };
  if (op.has(CallForm::out)) add_subject("out");
  for (const Param& param : op.params) {
    if (param.is_input()) {
      add_subject(param.name);
      continue;
    }
    for (const char* suffix : {":given", ":absent"}) known.push_back(param.name + suffix);
    for (const char* suffix : {":negative", ":several", ":repeated"}) {
      if (param.type >= ParamType::dim) known.push_back(param.name + suffix);
    }
    for (const char* suffix : {"=True", "=False"}) {
      if (param.type == ParamType::flag) known.push_back(param.name + suffix);
    }
  }
  return known;
}

}  // namespace

Traits traits_of(const OpSpec& op, const Case& test) { return Describer(op, test).run(); }

bool Scope::covers(const Traits& traits) const {
  return dtypes.contains(traits.dtype) &&
         std::ranges::all_of(conditions, [&](const auto& one) { return meets(traits, one); });
}

void Scope::widen_to(const Traits& traits) {
  dtypes = dtypes | DTypeSet{traits.dtype};
  std::erase_if(conditions, [&](const auto& one) { return !meets(traits, one); });
}

bool may_need_a_second_dtype(const std::string& condition) {
  constexpr auto beginnings = std::to_array<std::string_view>(
      {"mixed-dtypes", "out:other-dtype", "result:", "invalid", "dtype=", "dtype:given"});
  return std::ranges::any_of(beginnings, [&](auto one) { return condition.starts_with(one); });
}

void validate_condition(const OpSpec& op, const std::string& condition) {
  if (const std::optional<Bound> bound = parse_bound(condition)) {
    std::vector<std::string> known(case_measures.begin(), case_measures.end());
    for (const Param& param : op.params) {
      if (param.type == ParamType::integer || param.type == ParamType::integers) {
        known.push_back(param.name);
      }
    }
    if (std::ranges::count(known, bound->measure) > 0) return;
    throw Error(unknown_name("measure", bound->measure, known));
  }
  // These end in a value or a reason, of which there is no list.
  const Param* param = op.find_param(condition.substr(0, condition.find('=')));
  const bool open_ended = param != nullptr && param->name != condition &&
                          param->type >= ParamType::number && param->type <= ParamType::dtype;
  if (open_ended || condition.starts_with("invalid:")) return;
  const std::vector<std::string> known = known_features(op);
  if (std::ranges::count(known, condition) == 0) {
    throw Error(unknown_name("condition", condition, known));
  }
}

}  // namespace opcert
