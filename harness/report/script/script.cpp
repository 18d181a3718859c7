#include <opcert/harness/report/script/script.h>

#include <opcert/harness/report/script/script_text.h>
#include <opcert/harness/report/script/script_values.h>
#include <opcert/harness/support/text.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert::python {
namespace {

// Enough for a stray write to land in, and a multiple of any alignment.
constexpr std::int64_t stray_margin = 1024;

std::string attr_literal(const Param& param, const Attr& value) {
  if (const auto* text = std::get_if<std::string>(&value)) {
    if (param.type != ParamType::dtype) return text_literal(*text);
    return strfmt("torch.{}", info(parse_dtype(*text)).torch_name);
  }
  if (const auto* real = std::get_if<double>(&value)) return literal(*real);
  std::string text = to_string(value);
  const auto* list = std::get_if<Integers>(&value);
  if (list == nullptr) return text;
  return strfmt("({}{})", text.substr(1, text.size() - 2), list->size() == 1 ? "," : "");
}

std::vector<std::string> notes_of(const Outcome& outcome, NoteKind kind) {
  std::vector<std::string> found;
  for (const Note& note : outcome.notes) {
    if (note.kind == kind) found.push_back(note.text);
  }
  return found;
}

// How a call is written. The worker notes it as "FUNCTION(a, b, c=..., d=1)" where it is
// unusual.
struct Spelling {
  std::string function;
  std::vector<std::string> positional;  // parameters' names, or "out"
  std::string extra;                    // keywords that select the form
};

Spelling usual_spelling(const OpSpec& op, const Case& test, bool through_torch) {
  Spelling spelling{.function = through_torch ? op.torch_path : op.name};
  if (!through_torch && test.call != CallForm::fresh) {
    spelling.function += test.call == CallForm::out ? "_out" : "_";
  } else if (test.call == CallForm::inplace && op.has(CallForm::fresh)) {
    spelling.function =
        strfmt("torch.Tensor.{}_", op.torch_path.substr(op.torch_path.rfind('.') + 1));
  } else if (test.call == CallForm::out && !op.has(CallForm::fresh)) {
    spelling.positional.emplace_back("out");
  }
  const Param* last = op.params.data();
  for (int i = 0; i < std::ssize(test.inputs); ++i) {
    const Param& param = param_of(op, test, i);
    if (test.inputs[i].kind != InputSpec::Kind::absent && !param.keyword_only) last = &param;
  }
  for (const Param* param = op.params.data(); param <= last; ++param) {
    if (!param->keyword_only) spelling.positional.push_back(param->name);
  }
  return spelling;
}

Spelling noted_spelling(std::string_view note) {
  const std::size_t open = note.find('(');
  Spelling spelling{.function = std::string(note.substr(0, open))};
  for (std::string_view rest = note.substr(open + 1, note.size() - open - 2); !rest.empty();) {
    const std::string word(rest.substr(0, rest.find(", ")));
    rest.remove_prefix(std::min(rest.size(), word.size() + 2));
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos) {
      spelling.positional.push_back(word);
    } else if (!word.ends_with("...")) {
      spelling.extra += ", " + word;
    }
  }
  return spelling;
}

class Writer {
 public:
  Writer(const OpSpec& op, const Finding& finding, const ScriptSubject& subject)
      : op_(op),
        finding_(finding),
        subject_(subject),
        source_(subject.backend.substr(subject.backend.find(':') + 1)),
        is_torch_(subject.backend.starts_with("torch:")) {}

  std::string write() {
    const Case& test = finding_.smallest;
    std::string body;
    if (may_need_its_threads(finding_)) body = strfmt("torch.set_num_threads({})\n", test.threads);
    for (const Case& earlier : test.before) {
      if (earlier.op != op_.name) continue;
      const auto operands = operand_statements(earlier, names(earlier), 0);
      if (!operands) return "";
      const bool valid = infer(op_, earlier).validity == Validity::valid;
      body +=
          strfmt("{}{}{}\n\n", *operands, valid ? "" : "with suppress(Exception): ", call(earlier));
    }
    const bool strays = finding_.outcome.kind == Kind::stray_write && finding_.outcome.operand >= 0;
    const auto operands = operand_statements(test, names(test), strays ? stray_margin : 0);
    if (!operands) return "";
    std::string last = *operands + call_and_check(test);
    if (test.repeats > 1) last = strfmt("for _ in range({}):\n{}", test.repeats, indented(last));
    body += last;
    return heading() + imports(body) + body;
  }

 private:
  static std::string indented(std::string_view lines) {
    std::string text;
    for (const char c : lines)
      text += (text.empty() || text.back() == '\n' ? "    " : "") + std::string(1, c);
    return text;
  }

  std::string heading() const {
    const Outcome& outcome = finding_.outcome;
    std::string text =
        comment(strfmt("{} {}: {}", op_.name, name(outcome.kind), finding_.diagnosis.text));
    const std::string message = outcome.message.substr(0, outcome.message.find('\n'));
    if (!message.empty()) text += comment(message.substr(0, 300));
    if (outcome.kind == Kind::stray_read || outcome.kind == Kind::wrong_stream ||
        (outcome.kind == Kind::stray_write && outcome.operand < 0)) {
      text += "# PyTorch alone may not show this; `opcert replay` or a memory checker does.\n";
    }
    return text;
  }

  std::string imports(const std::string& body) const {
    std::string text;
    if (body.find("suppress(") != std::string::npos) text += "from contextlib import suppress\n";
    if (body.find("inf") != std::string::npos || body.find("nan") != std::string::npos) {
      text += "from math import inf, nan\n";
    }
    text += is_torch_ && subject_.imports.empty() ? "import torch\n" : "import runpy, sys, torch\n";
    if (is_answer(subject_.backend)) {
      text += loading_answer(subject_.backend, subject_.imports, "kernels");
    } else {
      for (const std::string& module : subject_.imports) text += loading(module, "extension");
      if (!is_torch_) text += loading(source_, "kernels");
    }
    if (subject_.dispatched) {
      text += "kernels.get(\"setup\", lambda: None)()\n";
      text += "if \"kernels_for\" in kernels:\n";
      text += "    (registered := kernels[\"kernels_for\"](\"" + finding_.smallest.op +
              "\")).__enter__()\n";
    }
    for (const std::string& config : notes_of(finding_.outcome, NoteKind::triton_config)) {
      text += pinning(config, 1);
    }
    for (const std::string& config : notes_of(finding_.outcome, NoteKind::triton_tuning)) {
      text += pinning(config, 2);  // Triton does not benchmark a single one
    }
    if (finding_.outcome.kind == Kind::unwritten_output &&
        finding_.smallest.call == CallForm::fresh) {
      text += "torch.use_deterministic_algorithms(True, warn_only=True)  # poisons torch.empty\n";
    }
    if (is_torch_) return text + strfmt("device = {}\n\n", text_literal(source_));
    if (subject_.memory == OPCERT_MEMORY_OWN) return text + "device = kernels[\"DEVICE\"]\n\n";
    return text +
           strfmt("device = \"{}\"\n\n", subject_.memory == OPCERT_MEMORY_CUDA ? "cuda" : "cpu");
  }

  std::vector<std::string> names(const Case& test) const {
    return identifiers(operand_names(op_, test));
  }

  // Empty if the case leaves it out.
  std::string argument(const Case& test, const Param& param) const {
    if (!param.is_input()) {
      const Attr* value = test.attrs.find(param.name);
      return value != nullptr ? attr_literal(param, *value) : "";
    }
    const std::vector<std::string> all = names(test);
    std::vector<std::string> own;
    for (int i = 0; i < std::ssize(test.inputs); ++i) {
      const bool present = test.inputs[i].kind != InputSpec::Kind::absent;
      if (present && &param_of(op_, test, i) == &param) own.push_back(all[i]);
    }
    return param.type == ParamType::tensor_list ? "[" + join(own, ", ") + "]" : join(own, "");
  }

  std::string own_call(const Case& test) const {
    std::vector<std::string> attrs;
    for (const auto& [name, value] : test.attrs) {
      attrs.push_back(
          strfmt("{}: {}", text_literal(name), attr_literal(*op_.find_param(name), value)));
    }
    return strfmt("kernels[{}].results([{}], {{{}}})", text_literal(op_.name),
                  join(names(test), ", "), join(attrs, ", "));
  }

  std::string call(const Case& test) const {
    if (subject_.is_own_op) return own_call(test);
    const std::vector<std::string> noted = notes_of(finding_.outcome, NoteKind::spelling);
    const Spelling spelling = noted.empty() || test.call != finding_.smallest.call
                                  ? usual_spelling(op_, test, is_torch_ || subject_.dispatched)
                                  : noted_spelling(noted.front());
    const std::vector<std::string> all = names(test);
    const std::vector<std::string> outs(all.begin() + std::ssize(test.inputs), all.end());
    const std::string out = outs.size() == 1 ? outs[0] : "(" + join(outs, ", ") + ")";
    const auto is_positional = [&](const std::string& name) {
      return std::ranges::count(spelling.positional, name) > 0;
    };
    std::vector<std::string> words;
    for (const std::string& name : spelling.positional) {
      const Param* param = op_.find_param(name);
      const std::string word = param != nullptr ? argument(test, *param) : out;
      words.push_back(word.empty() ? attr_literal(*param, param->fallback.value_or(Attr{})) : word);
    }
    for (const Param& param : op_.params) {
      const std::string word = is_positional(param.name) ? "" : argument(test, param);
      if (!word.empty()) words.push_back(param.name + "=" + word);
    }
    if (!outs.empty() && !is_positional("out")) words.push_back("out=" + out);
    const bool of_torch = spelling.function.starts_with("torch.");
    return strfmt(
        "{}({}{})",
        of_torch ? spelling.function : strfmt("kernels[{}]", text_literal(spelling.function)),
        join(words, ", "), spelling.extra);
  }

  std::string result_name(const Case& test, const Inference& inference, int result) const {
    const int operand = result_operand(test, inference, result);
    if (operand >= 0) return names(test)[operand];
    int before = 0;
    int returned = 0;
    for (int i = 0; i < std::ssize(inference.results); ++i) {
      if (result_operand(test, inference, i) >= 0) continue;
      ++returned;
      before += i < result ? 1 : 0;
    }
    return returned == 1 && !subject_.is_own_op ? "result" : strfmt("result[{}]", before);
  }

  // Statements that compare an operand's bytes, in all its storage, from before and after the call.
  // What the call had to write there is put back first.
  std::string storage_check(const Case& test, int operand, const std::string& calling) const {
    const std::vector<std::string> all = names(test);
    const int storage = test.operand(operand).storage;
    std::string saving;
    std::string restoring;
    for (int i = 0; i < test.operand_count(); ++i) {
      const bool beside = storage != InputSpec::own_storage && test.operand(i).storage == storage;
      if (!is_written(test, i) || (i != operand && !beside)) continue;
      saving += strfmt("{0}_before = {0}.clone()\n", all[i]);
      restoring += strfmt("{0}.copy_({0}_before)\n", all[i]);
    }
    return strfmt(
        "memory = torch.empty(0, dtype=torch.uint8, device=device).set_({0}.untyped_storage())\n"
        "before = memory.clone()\n{1}{2}{3}"
        "assert torch.equal(memory, before), \"memory {4} {0} was written\"\n",
        all[operand], saving, calling, restoring,
        is_written(test, operand) ? "around" : "in or around");
  }

  static bool is_written(const Case& test, int operand) {
    return operand >= std::ssize(test.inputs) || (operand == 0 && test.call == CallForm::inplace);
  }

  std::string call_and_check(const Case& test) const {
    const Outcome& outcome = finding_.outcome;
    const Inference inference = infer(op_, test);
    std::string calling =
        strfmt("{}{}\n", test.call == CallForm::fresh ? "result = " : "", call(test));
    // A GPU reports a fault, or shows a hang, only when it is waited for.
    if (subject_.memory == OPCERT_MEMORY_CUDA && severity(outcome.kind) == Severity::memory) {
      calling += "torch.cuda.synchronize()\n";
    }
    if (outcome.kind == Kind::accepted_invalid) {
      return strfmt(
          "try:\n    {}except Exception as error:\n    print(\"refused:\", error)\nelse:\n"
          "    raise AssertionError(\"an invalid call was accepted\")\n",
          calling);
    }
    if (outcome.kind == Kind::result_aliases_input && outcome.operand >= 0) {
      return calling +
             strfmt("assert {}.untyped_storage().data_ptr() != {}.untyped_storage().data_ptr()\n",
                    result_name(test, inference, 0), names(test)[outcome.operand]);
    }
    if (outcome.operand >= 0 &&
        (outcome.kind == Kind::stray_write || outcome.kind == Kind::input_modified)) {
      return storage_check(test, outcome.operand, calling);
    }
    if (outcome.mismatch && !condition(*outcome.mismatch).empty()) {
      const std::string index = tuple(outcome.mismatch->first);
      return calling +
             strfmt("got = {}{}[{}].item()\nassert {}, got\n",
                    result_name(test, inference, outcome.mismatch->result),
                    is_packed(outcome.mismatch->window_got.dtype()) ? ".view(torch.uint8)" : "",
                    index.size() == 2 ? index : index.substr(1, index.find_last_not_of(",)")),
                    condition(*outcome.mismatch));
    }
    if (severity(outcome.kind) != Severity::value && outcome.kind != Kind::input_modified)
      return calling;
    return metadata_check(test, inference, calling);
  }

  std::string metadata_check(const Case& test, const Inference& inference,
                             const std::string& calling) const {
    const std::vector<std::string> all = names(test);
    std::vector<std::string> tensors;
    for (int i = 0; i < test.operand_count(); ++i) {
      if (test.operand(i).is_tensor()) tensors.push_back(all[i]);
    }
    std::string text = calling;
    if (test.call != CallForm::fresh || finding_.outcome.kind == Kind::input_modified) {
      text = strfmt(
          "views = lambda: [(t.data_ptr(), t.shape, t.stride(), t.dtype) for t in [{}]]\n"
          "before = views()\n{}assert views() == before, (before, views())\n",
          join(tensors, ", "), calling);
    }
    for (int result = 0; result < std::ssize(inference.results); ++result) {
      if (result_operand(test, inference, result) >= 0) continue;
      const ResultSpec& spec = inference.results[result];
      text += strfmt(
          "got = {0}.shape, {0}.dtype, {0}.layout, {0}.device.type\n"
          "assert got == ({1}, torch.{2}, torch.strided, torch.device(device).type), got\n",
          result_name(test, inference, result), tuple(spec.shape), info(spec.dtype).torch_name);
    }
    return text;
  }

  const OpSpec& op_;
  const Finding& finding_;
  const ScriptSubject& subject_;
  std::string source_;
  bool is_torch_;
};

// Only a worker has the spec of a backend's own op, so this one is made from the finding. It knows
// no shape of a result, and is empty where a script would need one.
std::optional<OpSpec> spec_from(const Finding& finding) {
  const Case& test = finding.smallest;
  const Outcome& outcome = finding.outcome;
  const bool is_about_operand = outcome.operand >= 0 && outcome.kind == Kind::input_modified;
  const bool is_about_shape =
      severity(outcome.kind) == Severity::value || outcome.kind == Kind::input_modified;
  if (finding.operand_names.size() != test.inputs.size()) return std::nullopt;
  if (is_about_shape && !is_about_operand && !outcome.mismatch) return std::nullopt;
  OpSpec op{.name = test.op, .dtypes = known_dtypes};
  for (const std::string& name : finding.operand_names)
    op.params.push_back({name, ParamType::tensor_or_scalar, std::nullopt, true});
  const auto add_attrs = [&](const Case& call) {
    for (const auto& [name, value] : call.attrs) {
      if (op.find_param(name) != nullptr) continue;
      const ParamType type = std::holds_alternative<std::string>(value) ? ParamType::text
                             : std::holds_alternative<bool>(value)      ? ParamType::flag
                                                                        : ParamType::number;
      op.params.push_back({name, type, Attr{}, true});
    }
  };
  add_attrs(test);
  std::ranges::for_each(test.before, add_attrs);
  op.rule = [count = outcome.mismatch ? outcome.mismatch->result + 1 : 1](const Case&,
                                                                          const Attrs&) {
    return Inference{.results = std::vector<ResultSpec>(count)};
  };
  return op;
}

std::string own_op_script(const RunOptions& options, const Report& report, const Finding& finding) {
  if (finding.smallest.op.ends_with(gradient_suffix)) return "";
  const std::optional<OpSpec> op = spec_from(finding);
  try {
    return op ? format_script(
                    *op, finding,
                    {options.backend, options.imports, report.backend.memory, false, true})
              : "";
  } catch (const Error&) {
    return "";  // its earlier calls may have other operands
  }
}

}  // namespace

std::string format_script(const OpSpec& op, const Finding& finding, const ScriptSubject& subject) {
  return Writer(op, finding, subject).write();
}

std::string format_script(const RunOptions& options, const Report& report, const Finding& finding) {
  if (!is_python(options.backend) || finding.outcome.kind == Kind::reference_mismatch) return "";
  const std::vector<OpSpec> specs = builtin_specs();
  const auto op = std::ranges::find(specs, finding.smallest.op, &OpSpec::name);
  if (op == specs.end()) return own_op_script(options, report, finding);
  // A call that crashed left no note, so the op's other calls count too.
  const auto own = report.ops.find(op->name);
  const auto has = [&](NoteKind kind) {
    return (own != report.ops.end() && own->second.has(kind)) ||
           !notes_of(finding.outcome, kind).empty();
  };
  if (has(NoteKind::framework)) return "";
  const bool dispatched = has(NoteKind::dispatched);
  try {
    const std::optional<Mismatch>& mismatch = finding.outcome.mismatch;
    if (mismatch && mismatch->result >= std::ssize(infer(*op, finding.smallest).results)) return "";
  } catch (const Error&) {
    return "";  // a stored report's case may be no call of today's op
  }
  return format_script(*op, finding,
                       {options.backend, options.imports, report.backend.memory, dispatched});
}

}  // namespace opcert::python
