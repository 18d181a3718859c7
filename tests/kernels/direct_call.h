// An `out` call of the C interface, made without the harness: for tests and benchmarks of kernels.
#pragma once

#include <opcert/backend.h>
#include <opcert/specs/dtype.h>
#include <opcert/specs/layout.h>

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

namespace opcert::test {

struct Operand {
  void* storage;
  DType dtype;
  Layout layout;
};

// Its scratch memory is the host's.
class DirectCall {
 public:
  DirectCall(const char* op, const std::vector<Operand>& inputs, const Operand& out) : op_(op) {
    for (const Operand& operand : inputs) input(operand);
    out_ = &describe(out);
  }

  DirectCall& input(const Operand& operand) {
    return input({.kind = OPCERT_VALUE_TENSOR, .tensor = &describe(operand)});
  }
  DirectCall& input(const opcert_value& value) {
    inputs_.push_back(value);
    return *this;
  }
  DirectCall& attr(const char* name, std::int64_t value) {
    attrs_.push_back({name, {.kind = OPCERT_VALUE_INTEGER, .integer = value}, 1});
    return *this;
  }
  DirectCall& attr_list(const char* name, const Dims& values) {
    const Dims& list = lists_.emplace_back(values);
    attrs_.push_back({name, {OPCERT_VALUE_INTEGERS, list.size(), list.data()}, 1});
    return *this;
  }

  opcert_call table() {
    paths.clear();
    return {
        .struct_size = sizeof(opcert_call),
        .form = OPCERT_FORM_OUT,
        .op = op_,
        .inputs = inputs_.data(),
        .outs = out_,
        .attrs = attrs_.data(),
        .input_count = static_cast<std::int32_t>(inputs_.size()),
        .out_count = 1,
        .attr_count = static_cast<std::int32_t>(attrs_.size()),
        .stream = stream,
        .seed = seed,
        .scratch = [](const opcert_call* call, std::uint64_t bytes) -> void* {
          return self(call).scratch_.emplace_back(bytes).data();
        },
        .set_message = [](const opcert_call* call, const char* text) { self(call).message = text; },
        .note_path =
            [](const opcert_call* call, const char* path) {
              self(call).paths += (self(call).paths.empty() ? "" : " ") + std::string(path);
            },
        .context = this,
    };
  }

  opcert_status run(const opcert_backend& backend) {
    const opcert_call call = table();
    return backend.run(backend.state, &call);
  }

  void* stream = nullptr;
  std::uint64_t seed = 0;
  std::string message;
  std::string paths;  // of the latest run, with spaces between

 private:
  static DirectCall& self(const opcert_call* call) {
    return *static_cast<DirectCall*>(call->context);
  }

  const opcert_tensor& describe(const Operand& operand) {
    const int size = size_of(operand.dtype);
    const DLTensor dl{
        .data = operand.storage,
        .ndim = operand.layout.rank(),
        .dtype = {static_cast<std::uint8_t>(info(operand.dtype).dlpack_code),
                  static_cast<std::uint8_t>(size * 8), 1},
        .shape = lists_.emplace_back(operand.layout.shape).data(),
        .strides = lists_.emplace_back(operand.layout.strides).data(),
        .byte_offset = static_cast<std::uint64_t>(operand.layout.offset * size),
    };
    return tensors_.emplace_back(
        opcert_tensor{dl, static_cast<std::uint64_t>(operand.layout.span_end() * size)});
  }

  const char* op_;
  std::deque<Dims> lists_;
  std::deque<opcert_tensor> tensors_;
  std::vector<opcert_value> inputs_;
  std::vector<opcert_attr> attrs_;
  const opcert_tensor* out_ = nullptr;
  std::vector<std::vector<char>> scratch_;
};

}  // namespace opcert::test
