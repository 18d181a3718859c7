// Reads a call's inputs and attributes, and finds memory for its results.
#include <opcert/kernels/core/call.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace opcert::kernels {
namespace {

constexpr opcert_value none{};

}  // namespace

const opcert_value& Call::input(int index) const {
  if (index >= input_count()) throw Refused("input " + std::to_string(index) + " is missing");
  return inputs_[index];
}

View Call::tensor(int index) const {
  const opcert_value& value = input(index);
  if (value.kind != OPCERT_VALUE_TENSOR) {
    throw Refused("input " + std::to_string(index) + " must be a tensor");
  }
  return View::of(*value.tensor);
}

std::vector<View> Call::tensors() const {
  std::vector<View> views;
  views.reserve(input_count());
  for (int index = 0; index < input_count(); ++index) views.push_back(tensor(index));
  return views;
}

const opcert_attr* Call::find_attr(const char* name) const {
  for (const opcert_attr& attr : std::span(call_->attrs, call_->attr_count)) {
    if (std::string_view(attr.name) == name) return &attr;
  }
  return nullptr;
}

const opcert_value& Call::attr(const char* name) const {
  const opcert_attr* const found = find_attr(name);
  return found != nullptr ? found->value : none;
}

bool Call::given(const char* name) const {
  const opcert_attr* const found = find_attr(name);
  return found != nullptr && found->given != 0 && found->value.kind != OPCERT_VALUE_NONE;
}

std::int64_t Call::integer(const char* name, std::int64_t otherwise) const {
  const opcert_value& value = attr(name);
  if (value.kind == OPCERT_VALUE_NONE) return otherwise;
  if (value.kind != OPCERT_VALUE_INTEGER && value.kind != OPCERT_VALUE_BOOL) {
    throw Refused(std::string(name) + " must be an integer");
  }
  return value.integer;
}

std::optional<std::span<const std::int64_t>> Call::integers(const char* name) const {
  const opcert_value& value = attr(name);
  switch (value.kind) {
    case OPCERT_VALUE_NONE: return std::nullopt;
    case OPCERT_VALUE_INTEGER: return std::span(&value.integer, 1);
    case OPCERT_VALUE_INTEGERS: return std::span(value.integers, value.count);
    default: throw Refused(std::string(name) + " must be an integer or a list of integers");
  }
}

View Call::out(int index) const {
  if (index >= call_->out_count) throw Refused("the call has no out");
  const View view = View::of(call_->outs[index]);
  for (int dim = 0; dim < view.rank(); ++dim) {
    if (view.strides[dim] == 0 && view.shape[dim] > 1 && view.numel() > 0) {
      throw Refused("several elements of out lie at one address");
    }
  }
  return view;
}

View Call::result(DType dtype, const Dims& shape, OutDType rule, int index) const {
  if (call_->form == OPCERT_FORM_NEW && call_->out_count == 0) {
    const opcert_tensor* const tensor =
        call_->request_result(call_, index, to_dlpack(dtype), shape.size(), shape.data());
    if (tensor == nullptr) throw std::runtime_error("no memory was given for the result");
    return View::of(*tensor);
  }
  const View view = out(index);
  if (rule == OutDType::same ? view.dtype != dtype : !can_cast(dtype, view.dtype)) {
    throw Refused("a result of dtype " + std::string(name(dtype)) + " cannot go to an out of " +
                  std::string(name(view.dtype)));
  }
  if (view.shape != shape) {
    throw Refused("the result has shape " + shape_text(shape) + ", but out has " +
                  shape_text(view.shape));
  }
  return view;
}

void* Call::scratch(std::uint64_t bytes) const {
  void* const memory = call_->scratch(call_, bytes);
  if (memory == nullptr) {
    throw std::runtime_error("no scratch memory of " + std::to_string(bytes) + " bytes was given");
  }
  return memory;
}

void Call::note_path(const char* path) const {
  if (call_->note_path != nullptr) call_->note_path(call_, path);
}

}  // namespace opcert::kernels
