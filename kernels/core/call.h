// One call of the C interface, as an op reads it. Every member throws Refused for a bad argument.
#pragma once

#include <opcert/backend.h>
#include <opcert/kernels/core/status.h>
#include <opcert/kernels/core/view.h>

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace opcert::kernels {

// Which dtypes an op takes for `out`.
enum class OutDType : std::uint8_t {
  same,      // only the result's
  castable,  // any of the result's category or a later one
};

class Call {
 public:
  explicit Call(const opcert_call& call) : call_(&call), inputs_(call.inputs, call.input_count) {}

  // The same call with other inputs, which must outlive it: for an op that is a case of another.
  Call with_inputs(std::span<const opcert_value> inputs) const {
    Call changed = *this;
    changed.inputs_ = inputs;
    return changed;
  }

  int input_count() const { return static_cast<int>(inputs_.size()); }
  const opcert_value& input(int index) const;
  View tensor(int index) const;
  std::vector<View> tensors() const;

  // Of kind OPCERT_VALUE_NONE if the call lacks it.
  const opcert_value& attr(const char* name) const;
  bool given(const char* name) const;
  std::int64_t integer(const char* name, std::int64_t otherwise) const;
  // A single integer is a list of one. Nothing for None.
  std::optional<std::span<const std::int64_t>> integers(const char* name) const;

  // The tensor that an `out` or in-place call writes.
  bool has_out() const { return call_->out_count > 0; }
  View out(int index = 0) const;
  // Where a result goes: new memory, or `out` once it is checked against the dtype and shape.
  View result(DType dtype, const Dims& shape, OutDType rule = OutDType::same, int index = 0) const;

  void* stream() const { return call_->stream; }
  void* scratch(std::uint64_t bytes) const;
  void note_path(const char* path) const;

 private:
  const opcert_attr* find_attr(const char* name) const;

  const opcert_call* call_;
  std::span<const opcert_value> inputs_;
};

}  // namespace opcert::kernels
