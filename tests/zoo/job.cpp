#include "zoo/job.h"

#include <opcert/kernels/builtin.h>

#include <cstring>

namespace opcert::zoo {
namespace {

DType from_dlpack(DLDataType type) { return dtype_from_dlpack(type.code, type.bits).value(); }

// Calls visit(element, index) in row-major order.
template <class Visit>
void for_each_element(const Tensor& tensor, Visit visit) {
  const std::int64_t size = size_of(tensor.dtype);
  std::int64_t index = 0;
  for_each_run(tensor.layout, 0, tensor.numel(),
               [&](std::int64_t address, std::int64_t stride, std::int64_t length) {
                 for (std::int64_t i = 0; i < length; ++i) {
                   visit(tensor.base + (address + i * stride) * size, index++);
                 }
               });
}

Job& job_of(const opcert_call* call) { return *static_cast<Job*>(call->context); }

}  // namespace

Tensor Tensor::of(const opcert_tensor& tensor) {
  const DLTensor& dl = tensor.dl;
  const DType dtype = from_dlpack(dl.dtype);
  const auto rank = static_cast<std::size_t>(dl.ndim);
  return {static_cast<std::byte*>(dl.data),
          dtype,
          {Dims(std::span<const std::int64_t>(dl.shape, rank)),
           Dims(std::span<const std::int64_t>(dl.strides, rank)),
           static_cast<std::int64_t>(dl.byte_offset) / size_of(dtype)}};
}

Tensor Tensor::temporary(DType dtype, const Dims& shape) {
  Array memory(dtype, shape.product() + 1);
  return {memory.data(), dtype, Layout::row_major(shape), memory};
}

opcert_tensor Tensor::to_c() const {
  return {{.data = base,
           .device = {kDLCPU, 0},
           .ndim = rank(),
           .dtype = to_dlpack(dtype),
           .shape = const_cast<std::int64_t*>(layout.shape.data()),
           .strides = const_cast<std::int64_t*>(layout.strides.data()),
           .byte_offset = static_cast<std::uint64_t>(layout.offset * size_of(dtype))},
          static_cast<std::uint64_t>(layout.span_end() * size_of(dtype))};
}

std::byte* Tensor::at(std::int64_t index) const {
  return base + layout.address(unravel(index, shape())) * size_of(dtype);
}

std::int64_t Tensor::misalignment(std::int64_t index) const {
  return static_cast<std::int64_t>(
      reinterpret_cast<std::uintptr_t>(index == 0 ? data() : at(index)) % 16);
}

Tensor Tensor::with_strides(const Dims& strides) const {
  Tensor view = *this;
  view.layout.strides = strides;
  return view;
}

Tensor Tensor::dense_copy() const {
  Tensor copy = temporary(dtype, shape());
  const std::int64_t size = size_of(dtype);
  for_each_element(*this, [&](const std::byte* element, std::int64_t index) {
    std::memcpy(copy.base + index * size, element, size);
  });
  return copy;
}

void Tensor::assign(const Tensor& source) const {
  const Tensor dense = source.contiguous() ? source : source.dense_copy();
  const std::int64_t size = size_of(dtype);
  for_each_element(*this, [&](std::byte* element, std::int64_t index) {
    std::memmove(element, dense.data() + index * size, size);
  });
}

Scalar Tensor::get(std::int64_t index) const {
  Array one(dtype, 1);
  std::memcpy(one.data(), at(index), size_of(dtype));
  return one.get(0);
}

void Tensor::set(std::int64_t index, const Scalar& value) const {
  Array one(dtype, 1);
  one.set(0, value);
  set_bytes(index, one.data());
}

void Tensor::set_bytes(std::int64_t index, const std::byte* source) const {
  std::memmove(at(index), source, size_of(dtype));
}

Job::Job(const opcert_call& call) : stream(call.stream), call_(call) {
  for (const opcert_value& input : std::span(call.inputs, call.input_count)) {
    if (input.kind == OPCERT_VALUE_TENSOR) {
      inputs.push_back(Tensor::of(*input.tensor));
    } else {
      inputs.push_back(Tensor::temporary(f64, {}));
      inputs.back().set(0, input.real);
    }
  }
  if (call.out_count > 0) out = Tensor::of(call.outs[0]);
}

const Tensor& Job::x() const {
  if (inputs.empty()) throw Stop{OPCERT_REFUSED, "there are no tensors"};
  return inputs.front();
}

Integers Job::integers(const char* attr) const {
  const opcert_value* value = opcert_find_attr(&call_, attr);
  if (value == nullptr || value->integers == nullptr) return {};
  return {value->integers, value->integers + value->count};
}

std::int64_t Job::integer(const char* attr) const {
  const Integers values = integers(attr);
  return values.empty() ? 0 : values.front();
}

void Job::wait() const {
  auto* host_stream = static_cast<opcert_host_stream*>(stream);
  if (host_stream != nullptr && host_stream->wait != nullptr) host_stream->wait(host_stream);
}

Tensor Job::request(DType dtype, const Dims& shape) const {
  const opcert_tensor* memory =
      call_.request_result(&call_, 0, to_dlpack(dtype), shape.size(), shape.data());
  if (memory == nullptr) throw Stop{OPCERT_FAILED, "no memory for the result"};
  return Tensor::of(*memory);
}

void Job::give_back(const Tensor& tensor) const {
  const opcert_tensor view = tensor.to_c();
  call_.return_result(&call_, 0, &view);
}

const opcert_tensor* Job::place_result(DType dtype, const Dims& shape) {
  try {
    if (!result_ || result_->dtype != dtype || result_->shape() != shape) {
      result_ = allocate ? allocate(dtype, shape) : request(dtype, shape);
    }
  } catch (const Stop&) {
    return nullptr;
  }
  if (checking_) before_ = result_->dense_copy();
  result_view_ = result_->to_c();
  return &result_view_;
}

Tensor Job::run() {
  std::vector<opcert_tensor> views;
  std::vector<opcert_value> values;
  views.reserve(inputs.size());
  values.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    values.push_back({.kind = OPCERT_VALUE_TENSOR, .tensor = &views.emplace_back(input.to_c())});
  }
  for (int i = 0; i < std::min<int>(call_.input_count, std::ssize(values)); ++i) {
    if (call_.inputs[i].kind != OPCERT_VALUE_TENSOR) values[i] = call_.inputs[i];
  }
  std::vector<opcert_attr> attrs(call_.attrs, call_.attrs + call_.attr_count);
  for (opcert_attr& attr : attrs) {
    const auto changed = attrs_.find(attr.name);
    if (changed == attrs_.end() || changed->second.empty()) continue;
    attr.value.integers = changed->second.data();
    attr.value.count = static_cast<std::int32_t>(changed->second.size());
    attr.value.integer = changed->second.front();
  }
  const opcert_tensor out_view = out ? out->to_c() : opcert_tensor{};

  opcert_call bent = call_;
  bent.inputs = values.data();
  bent.input_count = static_cast<std::int32_t>(values.size());
  bent.outs = &out_view;
  bent.attrs = attrs.data();
  bent.stream = stream;
  bent.context = this;
  bent.request_result = [](const opcert_call* call, std::int32_t, DLDataType type,
                           std::int32_t rank, const std::int64_t* shape) {
    return job_of(call).place_result(from_dlpack(type), Dims(std::span(shape, rank)));
  };
  bent.scratch = [](const opcert_call* call, std::uint64_t bytes) {
    return job_of(call).call_.scratch(&job_of(call).call_, bytes);
  };
  bent.set_message = [](const opcert_call* call, const char* message) {
    job_of(call).call_.set_message(&job_of(call).call_, message);
  };
  bent.note_path = [](const opcert_call*, const char*) {};

  const opcert_backend* host = host_builtin().backend;
  if (const opcert_status status = host->run(host->state, &bent); status != OPCERT_OK) {
    throw Stop{status};
  }
  return out ? *out : result_.value();
}

void Job::check() {
  if (right_) return;
  wait();
  if (out) before_ = out->dense_copy();
  checking_ = true;
  result_ = run();
  checking_ = false;
  right_ = result_->dense_copy();
  result_->assign(before_.value());
}

const Tensor& Job::result() {
  check();
  return *result_;
}

const Tensor& Job::right() {
  check();
  return *right_;
}

void Job::misread(int input, const Tensor& view) {
  check();
  inputs[input] = view.dense_copy();
}

void Job::write_only(const std::function<bool(std::int64_t)>& written) {
  const Tensor& source = right();
  const std::int64_t size = size_of(source.dtype);
  for_each_element(result(), [&](std::byte* element, std::int64_t index) {
    if (written(index)) std::memcpy(element, source.base + index * size, size);
  });
}

void Job::write_values(const std::function<std::optional<Scalar>(std::int64_t)>& change) {
  const Tensor& values = right();
  // Those that broadcast are left right.
  for (std::int64_t i = 0; i < values.numel() && values.numel() == x().numel(); ++i) {
    if (const std::optional<Scalar> value = change(i)) values.set(i, *value);
  }
  result().assign(values);
}

}  // namespace opcert::zoo
