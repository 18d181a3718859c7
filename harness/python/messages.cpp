#include <opcert/harness/python/messages.h>

#include <opcert/harness/python/fused_cases.h>
#include <opcert/specs/files/json_tree.h>
#include <opcert/specs/strfmt.h>

#include <array>
#include <charconv>
#include <cmath>

namespace opcert::python {
namespace {

template <class Number>
void put_digits(std::string& json, Number number) {
  std::array<char, 32> digits{};
  json.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void put(std::string& json, std::monostate /*none*/) { json += "null"; }
void put(std::string& json, bool flag) { json += flag ? "true" : "false"; }
void put(std::string& json, std::int64_t number) { put_digits(json, number); }
void put(std::string& json, Huge number) { put_digits(json, static_cast<std::uint64_t>(number)); }
void put(std::string& json, const std::string& text) { json += json_string(text); }

// Always with a point or an exponent: 2.0 and 2 promote differently.
void put(std::string& json, double number) {
  if (std::isnan(number)) {
    json += "NaN";
  } else if (std::isinf(number)) {
    json += number > 0 ? "Infinity" : "-Infinity";
  } else {
    const std::size_t start = json.size();
    put_digits(json, number);
    if (json.find_first_of(".e", start) == std::string::npos) json += ".0";
  }
}

void put(std::string& json, const std::complex<double>& number) {
  json += R"({"re":)";
  put(json, number.real());
  json += R"(,"im":)";
  put(json, number.imag());
  json += '}';
}

template <class Items, class PutItem>
void put_list(std::string& json, const Items& items, PutItem put_item, const char* ends = "[]") {
  json += ends[0];
  for (const auto& item : items) {
    put_item(item);
    json += ',';
  }
  if (json.back() == ',') json.pop_back();
  json += ends[1];
}

void put(std::string& json, std::span<const std::int64_t> numbers) {
  put_list(json, numbers, [&](std::int64_t number) { put(json, number); });
}

template <class... Types>
void put_any(std::string& json, const std::variant<Types...>& value) {
  std::visit([&](const auto& held) { put(json, held); }, value);
}

void put_view(std::string& json, const opcert_tensor& tensor) {
  const DLTensor& dl = tensor.dl;
  const DType dtype = dtype_from_dlpack(dl.dtype.code, dl.dtype.bits, dl.dtype.lanes).value_or(u8);
  json += '[';
  for (const std::uint64_t number :
       {std::uint64_t{reinterpret_cast<std::uintptr_t>(dl.data)}, tensor.storage_bytes,
        static_cast<std::uint64_t>(dtype), dl.byte_offset / size_of(dtype)}) {
    put_digits(json, number);
    json += ',';
  }
  put(json, std::span<const std::int64_t>(dl.shape, dl.ndim));
  json += ',';
  put(json, std::span<const std::int64_t>(dl.strides, dl.ndim));
  json += ']';
}

void put_attrs(std::string& json, const Attrs& attrs) {
  const auto put_attr = [&](const Attrs::Entry& attr) {
    put(json, attr.first);
    json += ':';
    put_any(json, attr.second);
  };
  put_list(json, attrs, put_attr, "{}");
}

std::string_view kind_of(const Param& param) {
  if (param.type == ParamType::tensor_list) return "tensors";
  if (param.is_input()) return "tensor";
  return param.type == ParamType::dtype ? "dtype" : "attr";
}

void put_param(std::string& json, const Param& param) {
  json += strfmt(R"({{"name":{},"kind":"{}","keyword_only":{},"required":{},"is_index":{},)"
                 R"("is_value":{},"default":)",
                 json_string(param.name), kind_of(param), param.keyword_only,
                 param.is_input() ? !param.optional : !param.fallback, param.role == Role::index,
                 param.is_input() && param.role == Role::value);
  put_any(json, param.fallback.value_or(Attr{}));
  if (param.low != Param{}.low || param.high != Param{}.high) {
    json += strfmt(R"(,"everyday":[{},{}])", param.low, param.high);
  }
  json += '}';
}

void put_op(std::string& json, const OpSpec& op) {
  json += strfmt(R"({{"name":{},"torch_path":{},"dtypes":{},"storage_only":{},"forms":)",
                 json_string(op.name), json_string(op.torch_path), dtypes_to_c(op.domain.dtypes),
                 (op.dtypes & all_dtypes).empty());
  put_list(json, op.forms, [&](CallForm form) { put_digits(json, static_cast<int>(form)); });
  json += R"(,"params":)";
  put_list(json, op.params, [&](const Param& param) { put_param(json, param); });
  json += '}';
}

}  // namespace

std::string describe_ops(std::span<const OpSpec> ops) {
  std::string json = R"({"dtypes":)";
  put_list(json, dtype_table, [&](const DTypeInfo& dtype) {
    json += strfmt(R"(["{}","{}",{}])", dtype.name, dtype.torch_name,
                   dtypes_to_c({parse_dtype(dtype.name)}));
  });
  json += strfmt(R"(,"usual_dtypes":{},"ops":)", dtypes_to_c(all_dtypes));
  put_list(json, ops, [&](const OpSpec& op) { put_op(json, op); });
  return json + '}';
}

void write_call(std::string& json, const opcert_call& call, const detail::PreparedCase& prepared) {
  const Case& test = *prepared.test;
  json = '[';
  put(json, test.op);
  for (const std::uint64_t number :
       {static_cast<std::uint64_t>(call.form), call.seed,
        std::uint64_t{reinterpret_cast<std::uintptr_t>(call.stream)}}) {
    json += ',';
    put_digits(json, number);
  }
  json += ',';
  if (prepared.inference.validity == Validity::invalid) {
    json += "null";
  } else {
    const bool wanted = prepared.purpose != detail::CallPurpose::timed;
    put_list(json, prepared.slots,
             [&](const auto& slot) { put(json, wanted && slot.operand < 0); });
  }
  json += ',';
  put_list(json, test.inputs, [&](const InputSpec& input) {
    if (input.is_tensor()) return put_view(json, *call.inputs[&input - test.inputs.data()].tensor);
    if (input.kind == InputSpec::Kind::scalar) return put_any(json, input.scalar);
    put(json, std::monostate());
  });
  json += ',';
  put_list(json, std::span(call.outs, test.outs.size()),
           [&](const opcert_tensor& out) { put_view(json, out); });
  json += ',';
  Attrs given;
  for (const auto& [name, value] : prepared.attrs) {
    if (test.attrs.find(name) != nullptr && name != random_data) given.set(name, value);
  }
  put_attrs(json, given);
  if (prepared.purpose != detail::CallPurpose::checked) json += ",true";
  json += ']';
}

std::string describe_call(const Case& test, const Attrs& attrs) {
  std::string json = '[' + json_string(test.op) + ',';
  put_list(json, test.inputs, [&](const InputSpec& input) {
    if (input.kind == InputSpec::Kind::scalar) return put_any(json, input.scalar);
    if (!input.is_tensor()) return put(json, std::monostate());
    json += strfmt("[{},", static_cast<int>(input.dtype));
    put(json, std::span<const std::int64_t>(input.shape().data(), input.shape().size()));
    json += ']';
  });
  json += ',';
  put_attrs(json, attrs);
  return json + ']';
}

}  // namespace opcert::python
