#include <opcert/harness/cli/op_table.h>

#include <opcert/specs/op_spec.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

constexpr std::string_view introduction = R"(# Ops

The {} ops of the catalogue. `opcert list ops --markdown` writes this page; `opcert list ops --backend B`
shows which of them a backend has. [Adding an op](../contributing.md#adding-an-op) is short.

| Column | Holds |
|---|---|
| Op | the name in `--ops`, case files and backends; it means what the PyTorch function means |
| Inputs | `[]` marks a list of tensors, `#` a tensor or a plain number, and `?` one that may be `None` |
| Attributes | the other arguments, with their defaults, and the choices of a text |
| Calls | `new` returns its result, `out` writes to a given tensor, `inplace` to the first input |
| Dtypes | those generated for the first input: *ints* are {}; *floats* are {}; *complex* are {} |
)";

struct Group {
  const char* name;
  DTypeSet dtypes;
};
constexpr std::array<Group, 3> groups{
    {{"ints", integer_dtypes}, {"floats", floating_dtypes}, {"complex", complex_dtypes}}};

template <class T>
std::string names_text(const std::vector<T>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const T value : values) names.emplace_back(name(value));
  return join(names, ", ");
}

std::string dtypes_text(DTypeSet dtypes) {
  std::vector<std::string> words;
  for (const DType dtype : dtypes.list()) {
    std::string word(name(dtype));
    for (const Group& group : groups) {
      if (group.dtypes.contains(dtype) && (group.dtypes - dtypes).empty()) word = group.name;
    }
    if (words.empty() || words.back() != word) words.push_back(word);
  }
  return join(words, ", ");
}

std::string param_text(const Param& param) {
  std::string text = param.name;
  if (param.is_input()) {
    if (param.type == ParamType::tensor_list) text += "[]";
    if (param.type == ParamType::tensor_or_scalar) text += "#";
    if (param.optional) text += "?";
  } else if (param.fallback) {
    text += "=" + to_string(*param.fallback);
  }
  return "`" + text + "`" + (param.choices.empty() ? "" : " (" + join(param.choices, ", ") + ")");
}

std::string row(const OpSpec& op) {
  std::vector<std::string> inputs;
  std::vector<std::string> attributes;
  for (const Param& param : op.params) {
    (param.is_input() ? inputs : attributes).push_back(param_text(param));
  }
  return strfmt("| `{}` | `{}` | {} | {} | {} | {} |\n", op.name, op.torch_path, join(inputs, ", "),
                join(attributes, ", "), names_text(op.forms), dtypes_text(op.dtypes));
}

}  // namespace

std::string format_op_table() {
  const std::vector<OpSpec> ops = builtin_specs();
  std::string text = strfmt(introduction, ops.size(), names_text(integer_dtypes.list()),
                            names_text(floating_dtypes.list()), names_text(complex_dtypes.list()));
  std::vector<std::string> families;
  for (const OpSpec& op : ops) {
    if (std::ranges::count(families, op.family) == 0) families.push_back(op.family);
  }
  for (const std::string& family : families) {
    text += strfmt("\n## Family `{}`\n\n", family);
    text += "| Op | PyTorch | Inputs | Attributes | Calls | Dtypes |\n|---|---|---|---|---|---|\n";
    for (const OpSpec& op : ops) {
      if (op.family == family) text += row(op);
    }
  }
  return text;
}

}  // namespace opcert
