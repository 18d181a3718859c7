// Backends made of a lambda, and the small cases that the executor's tests run on them.
#pragma once

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/tensor.h>

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <string>

namespace opcert::test {

using Kernel = std::function<opcert_status(const opcert_call&)>;
using Edge = Placement::Edge;

inline const Catalogue& catalogue() {
  static const Catalogue builtin = Catalogue::builtin();
  return builtin;
}

struct Fake {
  Kernel kernel;
  opcert_backend table{};
  opcert_domain domain{};
};

// A backend that has every op.
inline Backend backend_of(Fake parts) {
  auto fake = std::make_shared<Fake>(std::move(parts));
  opcert_backend& table = fake->table;
  table.struct_size = sizeof table;
  table.interface_version = OPCERT_INTERFACE_VERSION;
  table.state = fake.get();
  table.supports = [](void* state, const char* /*op*/, opcert_domain* domain) {
    *domain = static_cast<Fake*>(state)->domain;
    return 1;
  };
  table.run = [](void* state, const opcert_call* call) {
    return static_cast<Fake*>(state)->kernel(*call);
  };
  return Backend(&table, fake);
}

inline Executor executor_of(Fake fake, ExecutorOptions options = {}) {
  return {catalogue(), backend_of(std::move(fake)), std::move(options)};
}

// "passed", or "stray_write: wrote 4 bytes past the end of out".
inline std::string text(const Outcome& outcome) {
  if (outcome.passed()) return "passed";
  const std::string_view status = outcome.status == Status::not_run ? "not_run" : "unsupported";
  return std::string(outcome.failed() ? name(outcome.kind) : status) + ": " + outcome.message;
}
inline std::string label(const Outcome& outcome) {
  const std::string whole = text(outcome);
  return whole.substr(0, whole.find(':'));
}

inline Outcome run(const Kernel& kernel, const Case& test) {
  return executor_of({kernel}).run(test);
}

inline Case round_of(const TensorBuilder& x = input({2, 3})) {
  return {.op = "round", .inputs = {x.spec()}};
}
inline Case round_into(const TensorBuilder& x = input({2, 3}),
                       const TensorBuilder& out = output({2, 3})) {
  return {.op = "round", .call = CallForm::out, .inputs = {x.spec()}, .outs = {out.spec()}};
}

// Row-major element `index` of an f32 tensor.
inline float& element(const opcert_tensor& tensor, std::int64_t index) {
  auto* at = static_cast<float*>(opcert_data(&tensor));
  for (int dim = tensor.dl.ndim - 1; dim >= 0; --dim) {
    at += index % tensor.dl.shape[dim] * tensor.dl.strides[dim];
    index /= tensor.dl.shape[dim];
  }
  return *at;
}

inline const opcert_tensor& first_input(const opcert_call& call) { return *call.inputs[0].tensor; }
inline float* in(const opcert_call& call) {
  return static_cast<float*>(opcert_data(&first_input(call)));
}
inline float* out(const opcert_call& call) { return static_cast<float*>(opcert_data(call.outs)); }

inline void round_tensor(const opcert_tensor& x, const opcert_tensor& y) {
  for (std::int64_t i = 0; i < opcert_numel(&x); ++i) element(y, i) = std::nearbyint(element(x, i));
}

// A right `round` for f32, in every call form.
inline opcert_status right_round(const opcert_call& call) {
  const DLTensor& x = first_input(call).dl;
  const opcert_tensor* y =
      call.out_count > 0 ? call.outs : call.request_result(&call, 0, x.dtype, x.ndim, x.shape);
  round_tensor(first_input(call), *y);
  return OPCERT_OK;
}

// The same, with something done afterwards.
inline Kernel round_then(std::function<void(const opcert_call&)> fault) {
  return [fault = std::move(fault)](const opcert_call& call) {
    right_round(call);
    fault(call);
    return OPCERT_OK;
  };
}

inline Kernel answering(opcert_status status, const char* message = nullptr) {
  return [=](const opcert_call& call) {
    call.set_message(&call, message);
    return status;
  };
}

// The message of the Error that `action` throws.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace opcert::test

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, std::string(text))
