// From Cases to the text of a case file: an operand to a line, and no member that has its default.
#include <opcert/specs/files/case_file.h>

#include <opcert/specs/files/case_file_numbers.h>
#include <opcert/specs/names.h>
#include <opcert/specs/strfmt.h>

#include <bit>

namespace opcert {
namespace {

class Object {
 public:
  // `lead` is the white space before the member.
  Object& add(std::string_view key, std::string_view json, std::string_view lead = " ") {
    if (!members_.empty()) members_.append(",").append(lead);
    members_.append("\"").append(key).append("\": ").append(json);
    return *this;
  }
  template <class Integer>
  Object& add_unless(std::string_view key, Integer value, std::type_identity_t<Integer> usual) {
    return value == usual ? *this : add(key, std::to_string(value));
  }
  std::string text() const { return "{" + members_ + "}"; }

 private:
  std::string members_;
};

template <class Items, class Write>
std::string list_json(const Items& items, const Write& write, std::string_view separator = ", ") {
  std::string text = "[";
  for (const auto& item : items) {
    if (text.size() > 1) text += separator;
    text += write(item);
  }
  return text + "]";
}

template <class Items>
std::string integers_json(const Items& items) {
  return list_json(items, [](std::int64_t item) { return std::to_string(item); });
}

std::string values_json(const Array& values) {
  std::string text = "[";
  for (std::int64_t i = 0; i < values.size(); ++i) {
    text.append(i == 0 ? "" : ", ").append(element_json(values, i));
  }
  return text + "]";
}

std::string patch_json(const Patch& patch) {
  return Object()
      .add("begin", std::to_string(patch.begin))
      .add_unless("count", patch.count, 1)
      .add_unless("step", patch.step, 1)
      .add("value", scalar_json(patch.value))
      .text();
}

std::string data_json(const DataSpec& data, DType dtype) {
  const DataKindInfo& kind = info(data.kind);
  const bool custom = data.kind == DataKind::custom;
  if (custom && data.patches.empty()) return values_json(data.values.converted(dtype));

  Object object;
  object.add("kind", json_string(kind.name));
  if (custom) object.add("values", values_json(data.values.converted(dtype)));
  if (data.kind == DataKind::constant) object.add("value", scalar_json(data.value));
  const auto add_parameter = [&](std::string_view key, double value, double usual) {
    const bool same = std::bit_cast<std::uint64_t>(value) == std::bit_cast<std::uint64_t>(usual);
    if (!key.empty() && !same) object.add(key, real_json(value));
  };
  add_parameter(kind.a_name, data.a, kind.default_a);
  add_parameter(kind.b_name, data.b, kind.default_b);
  object.add_unless("seed", data.seed, 0)
      .add_unless("axis", data.axis, 0)
      .add_unless("period", data.period, 0);
  if (!data.patches.empty()) object.add("patches", list_json(data.patches, patch_json));
  return object.text();
}

Object tensor_object(const InputSpec& spec) {
  const Layout& layout = spec.layout;
  Object object;
  object.add("dtype", json_string(name(spec.dtype))).add("shape", integers_json(layout.shape));
  if (layout.strides != Layout::row_major(layout.shape).strides) {
    object.add("strides", integers_json(layout.strides));
  }
  object.add_unless("offset", layout.offset, Layout::strided(layout.shape, layout.strides).offset)
      .add_unless("storage", spec.storage, InputSpec::own_storage)
      .add_unless("storage_size", spec.storage_size, 0);
  if (spec.placement != Placement{}) {
    object.add("placement", Object()
                                .add("edge", json_string(name_in(edge_names, spec.placement.edge)))
                                .add_unless("slack", spec.placement.slack, 0)
                                .text());
  }
  return object;
}

std::string out_json(const InputSpec& spec) { return tensor_object(spec).text(); }

std::string input_json(const InputSpec& spec) {
  if (spec.kind == InputSpec::Kind::absent) return "null";
  if (!spec.is_tensor()) return Object().add("scalar", scalar_json(spec.scalar)).text();
  return tensor_object(spec).add("data", data_json(spec.data, spec.dtype)).text();
}

std::string claimed_json(const Claim::Result& result) {
  return Object()
      .add("dtype", json_string(name(result.values.dtype())))
      .add("shape", integers_json(result.shape))
      .add("data", values_json(result.values))
      .text();
}

std::string attr_json(const Attr& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return scalar_json(*flag);
  if (const auto* whole = std::get_if<std::int64_t>(&value)) return scalar_json(*whole);
  if (const auto* real = std::get_if<double>(&value)) return scalar_json(*real);
  if (const auto* list = std::get_if<Integers>(&value)) return integers_json(*list);
  const auto* text = std::get_if<std::string>(&value);
  if (text == nullptr) return "null";
  return names_float(*text) ? Object().add("text", json_string(*text)).text() : json_string(*text);
}

std::string attrs_json(const Attrs& attrs) {
  std::vector<std::string> members;
  for (const auto& [key, value] : attrs)
    members.push_back(json_string(key) + ": " + attr_json(value));
  return "{" + join(members, ", ") + "}";
}

// `margin` is a line break, and the spaces before the case's brace.
std::string case_json(const Case& test, const std::string& margin) {
  Object object;
  if (!test.name.empty()) object.add("name", json_string(test.name));
  object.add("op", json_string(test.op));
  if (test.call != CallForm::fresh) object.add("call", json_string(name(test.call)));
  if (!test.attrs.empty()) object.add("attrs", attrs_json(test.attrs));
  if (test.stream != StreamMode::plain) {
    object.add("stream", json_string(name_in(stream_names, test.stream)));
  }
  object.add_unless("repeats", test.repeats, 1).add_unless("threads", test.threads, usual_threads);
  object.add_unless("seed", test.seed, 0);

  // Items line up under the first, after ` "inputs": [` or another key of that length.
  const std::string line = margin + " ";
  const std::string item_margin = margin + std::string(12, ' ');
  const std::string between = "," + item_margin;
  object.add("inputs", list_json(test.inputs, input_json, between), line);
  if (test.outs.size() == 1) object.add("out", out_json(test.outs[0]), line);
  if (test.outs.size() > 1)
    object.add("out", "   " + list_json(test.outs, out_json, between), line);
  if (test.expect) {
    const Claim& claim = *test.expect;
    object.add("expect",
               claim.error ? "\"error\"" : list_json(claim.results, claimed_json, between), line);
  }
  if (!test.before.empty()) {
    const auto write = [&](const Case& call) { return case_json(call, item_margin); };
    object.add("before", list_json(test.before, write, between), line);
  }
  return object.text();
}

}  // namespace

std::string format_cases(std::span<const Case> cases) {
  std::string text = R"({"format": 1, "cases": [)";
  for (const Case& test : cases) {
    text.append(&test == cases.data() ? "\n" : ",\n").append(case_json(test, "\n"));
  }
  return text + "\n]}\n";
}

}  // namespace opcert
