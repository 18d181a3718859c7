// Checked access to the members of a call.
#include <opcert/harness/plugin/plugin.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert {
namespace {

const opcert_value& input_at(const opcert_call& call, int index) {
  if (index < 0 || index >= call.input_count) {
    throw Error(strfmt("input {} is asked for, and the call has {}", index, call.input_count));
  }
  return call.inputs[index];
}

const opcert_value& find_attr(const opcert_call& call, const char* name) {
  if (const opcert_value* value = opcert_find_attr(&call, name)) return *value;
  std::vector<std::string> known;
  known.reserve(call.attr_count);
  for (int i = 0; i < call.attr_count; ++i) known.emplace_back(call.attrs[i].name);
  throw Error(unknown_name("attribute", name, known));
}

const opcert_value& typed_attr(const opcert_call& call, const char* name, std::string_view type,
                               std::initializer_list<int> kinds) {
  const opcert_value& value = find_attr(call, name);
  if (std::ranges::count(kinds, value.kind) > 0) return value;
  throw Error(strfmt("attribute \"{}\" is {}", name,
                     value.kind == OPCERT_VALUE_NONE ? "None" : strfmt("no {}", type)));
}

}  // namespace

DType dtype_of(const opcert_tensor& tensor) {
  const DLDataType type = tensor.dl.dtype;
  return dtype_from_dlpack(type.code, type.bits, type.lanes).value();
}

Dims shape_of(const opcert_tensor& tensor) {
  return Dims(std::span<const std::int64_t>(tensor.dl.shape, tensor.dl.ndim));
}

DType KernelCall::dtype() const {
  for (int index = 0; index < input_count(); ++index) {
    if (is_tensor(index)) return dtype_of(input(index));
  }
  return dtype_of(output());
}

bool KernelCall::is_tensor(int index) const {
  return input_at(call_, index).kind == OPCERT_VALUE_TENSOR;
}

// An op may take these in a tensor's place, and a kernel that asks for a tensor does not.
const opcert_tensor& KernelCall::input(int index) const {
  if (is_tensor(index)) return *call_.inputs[index].tensor;
  const bool absent = call_.inputs[index].kind == OPCERT_VALUE_NONE;
  throw Unsupported(strfmt("input {} is {}", index, absent ? "left out" : "a plain number"));
}

const opcert_value& KernelCall::scalar(int index) const {
  if (is_tensor(index) || call_.inputs[index].kind == OPCERT_VALUE_NONE) {
    throw Error(strfmt("input {} is no plain number", index));
  }
  return call_.inputs[index];
}

const opcert_tensor& KernelCall::output(int index) const {
  if (index < 0 || index >= call_.out_count) {
    throw Error(strfmt("output {} is asked for, and the call has {}", index, call_.out_count));
  }
  return call_.outs[index];
}

const opcert_tensor& KernelCall::output(int index, DType dtype, const Dims& shape) const {
  if (form() != CallForm::fresh) return output(index);
  const opcert_tensor* result =
      call_.request_result(&call_, index, to_dlpack(dtype), shape.size(), shape.data());
  if (result == nullptr) throw Error("the result cannot be had");
  return *result;
}

bool KernelCall::has(const char* attr) const {
  return find_attr(call_, attr).kind != OPCERT_VALUE_NONE;
}

bool KernelCall::flag(const char* attr) const {
  return typed_attr(call_, attr, "flag", {OPCERT_VALUE_BOOL}).integer != 0;
}

std::int64_t KernelCall::integer(const char* attr) const {
  return typed_attr(call_, attr, "integer", {OPCERT_VALUE_BOOL, OPCERT_VALUE_INTEGER}).integer;
}

double KernelCall::number(const char* attr) const {
  return typed_attr(call_, attr, "real number",
                    {OPCERT_VALUE_BOOL, OPCERT_VALUE_INTEGER, OPCERT_VALUE_REAL})
      .real;
}

std::string KernelCall::text(const char* attr) const {
  return typed_attr(call_, attr, "text", {OPCERT_VALUE_TEXT}).text;
}

Integers KernelCall::integers(const char* attr) const {
  const opcert_value& value = typed_attr(
      call_, attr, "list", {OPCERT_VALUE_NONE, OPCERT_VALUE_INTEGER, OPCERT_VALUE_INTEGERS});
  return {value.integers, value.integers + value.count};
}

void* KernelCall::scratch(std::uint64_t bytes) const {
  void* memory = call_.scratch(&call_, bytes);
  if (memory == nullptr && bytes > 0) throw Error(strfmt("no room for {} bytes of scratch", bytes));
  return memory;
}

}  // namespace opcert
