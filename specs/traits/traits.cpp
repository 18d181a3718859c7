#include <opcert/specs/traits/traits.h>

#include <opcert/specs/rules.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/traits/named_dims.h>
#include <opcert/specs/traits/operand_traits.h>
#include <opcert/specs/traits/value_classes.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace opcert {
namespace {

constexpr auto case_features = std::to_array<std::string_view>(
    {"call=new", "call=out", "call=inplace", "mixed-dtypes", "out:other-dtype", "mixed-shapes",
     "shared-storage", "invalid", "axis:last", "axis:not-last", "axis:first", "axis:not-first",
     "guard-page", "delayed-stream", "repeats", "earlier-calls", "result:16-bit-float",
     "32-bit-index"});
constexpr auto case_measures = std::to_array<std::string_view>(
    {"rank", "elements", "extent", "last-extent", "axis-length", "row-count", "row-bytes",
     "tensor-bytes", "inputs", "span", "threads"});

bool holds_values(const Param& param) { return param.is_input() && param.role != Role::index; }

// The largest power of two, up to 256 bytes, that divides the address of every row.
std::int64_t row_alignment(const InputSpec& tensor) {
  const Layout& layout = tensor.layout;
  std::int64_t elements = std::gcd(layout.offset, 256);
  for (int dim = 0; dim + 1 < layout.rank(); ++dim) {
    if (layout.shape[dim] > 1) elements = std::gcd(elements, layout.strides[dim]);
  }
  if (tensor.placement.edge == Placement::Edge::end) elements = 1;
  return std::min<std::int64_t>(elements * size_of(tensor.dtype), 256);
}

class Describer {
 public:
  Describer(const OpSpec& op, const Case& test) : op_(op), test_(test) {}

  Traits run(bool with_values) {
    traits_.dtype = main_dtype(test_);
    const Inference inference = infer(op_, test_);
    note("call=" + std::string(name(test_.call)));
    if (inference.validity == Validity::invalid) {
      note("invalid");
      note(invalid_feature(inference));
    }
    for (const ResultSpec& result : inference.results) {
      raise("elements", result.shape.product());
      raise_rows(result.shape);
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
    for (const NamedDim& dim : named_dims(op_, test_))
      raise(dim_measure(op_, dim.name), dim.extent);
    if (with_values) describe_values();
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

  void raise_rows(const Dims& shape) {
    raise("row-count", shape.product(0, std::max(shape.size() - 1, 0)));
  }

  void describe_operand(int index) {
    const InputSpec& operand = test_.operand(index);
    for (const OperandTrait& trait : operand_traits()) {
      if (trait.holds(operand)) note(subject_of(op_, test_, index) + ':' + std::string(trait.name));
    }
    if (!operand.is_tensor()) return;
    note(subject_of(op_, test_, index) + ':' + std::string(name(operand.dtype)));
    note_if(operand.storage != InputSpec::own_storage, "shared-storage");
    note_if(operand.placement.edge != Placement::Edge::none, "guard-page");
    raise("elements", operand.layout.numel());
    raise("span", operand.layout.span_end());
    for (const std::int64_t extent : operand.shape()) raise("extent", extent);
    if (index >= std::ssize(test_.inputs)) return;
    note_if(operand.dtype == i32 && param_of(op_, test_, index).role == Role::index,
            "32-bit-index");
    raise("rank", operand.layout.rank());
    describe_shape(operand, param_of(op_, test_, index));
    note_if(operand.shape() != test_.inputs[0].shape(), "mixed-shapes");
    note_if(operand.dtype != traits_.dtype && param_of(op_, test_, index).role == Role::value,
            "mixed-dtypes");
  }

  void describe_shape(const InputSpec& input, const Param& param) {
    const Dims& shape = input.shape();
    raise("tensor-bytes", shape.product() * size_of(input.dtype));
    raise_rows(shape);
    raise("row-bytes", (shape.empty() ? 1 : shape.back()) * size_of(input.dtype));
    if (shape.empty()) return;
    raise("last-extent", shape.back());
    if (param.type == ParamType::tensor_list) return;
    raise(param.name + ".alignment", row_alignment(input));
    for (int dim = 0; dim < shape.size(); ++dim) {
      raise(shape_measure(param.name, shape.size() - dim), shape[dim]);
    }
  }

  void describe_attrs() {
    for (const auto& [attr, value] : resolve_attrs(op_, test_)) {
      const Param& param = *op_.find_param(attr);
      const ParamType type = param.type;
      note_if(is_default(param, test_), attr + ":default");
      note(attr + (test_.attrs.has(attr) ? ":given" : ":absent"));
      if (const auto* text = std::get_if<std::string>(&value)) note(attr + '=' + *text);
      if (type == ParamType::flag || type == ParamType::number) note(attr + '=' + to_string(value));
      if (!test_.attrs.has(attr)) continue;
      if (type == ParamType::number) {
        note_if(test_.attrs.number(attr) == 0, attr + ":zero");
        note_if(test_.attrs.number(attr) < 0, attr + ":negative");
      }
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
    const double tie_unit = op_.tie_unit ? op_.tie_unit(resolve_attrs(op_, test_)) : 1;
    ValueSummary all;
    for (int i = 0; i < std::ssize(test_.inputs); ++i) {
      const Param& param = param_of(op_, test_, i);
      if (test_.inputs[i].kind == InputSpec::Kind::absent || !holds_values(param)) continue;
      const ValueSummary summary = summary_of(test_.inputs[i], tie_unit);
      if (has_several_value_inputs(op_)) summary.describe(param.name, traits_);
      all.add(summary);
    }
    all.describe("", traits_);
  }

  static ValueSummary summary_of(const InputSpec& input, double tie_unit) {
    constexpr std::int64_t most_scanned = std::int64_t{1} << 20;
    ValueSummary summary;
    if (!input.is_tensor()) {
      summary.add(Values(input).all(), tie_unit);
      return summary;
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
    return summary;
  }

  const OpSpec& op_;
  const Case& test_;
  Traits traits_;
};

// The empty one stands for all inputs.
std::vector<std::string> value_subjects(const OpSpec& op) {
  std::vector<std::string> subjects{""};
  for (const Param& param : op.params) {
    if (holds_values(param) && has_several_value_inputs(op)) subjects.push_back(param.name);
  }
  return subjects;
}

std::vector<std::string> known_measures(const OpSpec& op) {
  std::vector<std::string> known(case_measures.begin(), case_measures.end());
  for (const std::string& dim : dim_names(op)) known.push_back(dim_measure(op, dim));
  for (const std::string& input : value_subjects(op)) {
    for (const std::string_view one : value_measures) known.push_back(value_term(input, one));
  }
  for (const Param& param : op.params) {
    if (param.type == ParamType::integer || param.type == ParamType::integers) {
      known.push_back(param.name);
    }
    if (!param.is_input() || param.type == ParamType::tensor_list) continue;
    known.push_back(param.name + ".alignment");
    for (int dim = 1; dim <= max_rank; ++dim) known.push_back(shape_measure(param.name, dim));
  }
  return known;
}

std::vector<std::string> known_features(const OpSpec& op) {
  std::vector<std::string> known(case_features.begin(), case_features.end());
  for (const std::string& input : value_subjects(op)) {
    for (const ValueClass& one : value_classes) known.push_back(value_term(input, one.name));
  }
  const auto add_subject = [&](const std::string& subject) {
    for (const OperandTrait& trait : operand_traits()) {
      known.push_back(subject + ':' + std::string(trait.name));
    }
    for (const auto& dtype : dtype_table) known.push_back(subject + ':' + std::string(dtype.name));
  };
  if (op.has(CallForm::out)) add_subject("out");
  for (const Param& param : op.params) {
    if (param.is_input()) {
      add_subject(param.name);
      continue;
    }
    for (const char* suffix : {":given", ":absent", ":default"}) {
      known.push_back(param.name + suffix);
    }
    for (const char* suffix : {":zero", ":negative"}) {
      if (param.type == ParamType::number) known.push_back(param.name + suffix);
    }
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

Traits traits_of(const OpSpec& op, const Case& test) { return Describer(op, test).run(true); }

Traits traits_without_values(const OpSpec& op, const Case& test) {
  return Describer(op, test).run(false);
}

std::string dim_measure(const OpSpec& op, const std::string& dim) {
  const Param* param = op.find_param(dim);
  const bool taken = std::ranges::count(case_measures, dim) > 0 ||
                     std::ranges::count(value_measures, dim) > 0 ||
                     (param != nullptr && !param->is_input());
  return taken ? "dim." + dim : dim;
}

std::string shape_measure(const std::string& input, int from_end) {
  return strfmt("{}.shape[-{}]", input, from_end);
}

bool has_several_value_inputs(const OpSpec& op) {
  return std::ranges::count_if(op.params, holds_values) > 1 &&
         std::ranges::count(op.params, ParamType::tensor_list, &Param::type) == 0;
}

void validate_condition(const OpSpec& op, const std::string& condition) {
  const std::string bare = condition.substr(condition.starts_with('!') ? 1 : 0);
  // These end in a value or a reason, of which there is no list.
  const Param* param = op.find_param(bare.substr(0, bare.find('=')));
  const bool open_ended = param != nullptr && param->name != bare &&
                          !bare.starts_with(param->name + "==") &&
                          param->type >= ParamType::number && param->type <= ParamType::dtype;
  if (open_ended || bare.starts_with("invalid:")) return;
  const std::vector<std::string> measures = measures_in(bare);
  const std::vector<std::string> known = measures.empty() ? known_features(op) : known_measures(op);
  for (const std::string& term : measures.empty() ? std::vector{bare} : measures) {
    if (std::ranges::count(known, term) > 0) continue;
    throw Error(unknown_name(measures.empty() ? "condition" : "measure", term, known));
  }
}

}  // namespace opcert
