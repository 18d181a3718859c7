// A backend in C++: a function for each op, behind the C interface. Link opcert::plugin.
//
//   opcert::Plugin my_kernels() {
//     return opcert::Plugin("mine").add("neg", {.dtypes = {opcert::f32}}, [](const auto& call) {
//       my_neg(call.input(0), call.output(0));
//     });
//   }
//   OPCERT_EXPORT_PLUGIN(my_kernels())
#pragma once

#include <opcert/backend.h>
#include <opcert/harness/device/stream.h>
#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/plugin/view.h>

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace opcert {

// What a kernel's function throws for a call whose arguments are invalid, and for a valid one that
// it does not implement. Any other exception is a finding.
struct Refused : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// For the members of Domain that have these names.
constexpr std::uint32_t ranks(std::initializer_list<int> list) {
  std::uint32_t bits = 0;
  for (const int rank : list) bits |= 1U << static_cast<unsigned>(rank);
  return bits;
}
constexpr std::uint32_t forms(std::initializer_list<CallForm> list) {
  std::uint32_t bits = 0;
  for (const CallForm form : list) bits |= 1U << static_cast<unsigned>(form);
  return bits;
}

DType dtype_of(const opcert_tensor& tensor);
Dims shape_of(const opcert_tensor& tensor);

// One call. Its tensors convert to a View. Asking for what it does not have throws.
class KernelCall {
 public:
  explicit KernelCall(const opcert_call& call) : call_(call) {}

  const opcert_call& raw() const { return call_; }
  CallForm form() const { return static_cast<CallForm>(call_.form); }
  AnyStream stream() const { return {call_.stream}; }
  DType dtype() const;  // of the first tensor

  // Tensor arguments in order, a list flattened.
  int input_count() const { return call_.input_count; }
  bool is_tensor(int index) const;  // and neither left out nor a plain number
  const opcert_tensor& input(int index) const;
  const opcert_value& scalar(int index) const;  // a plain number in a tensor's place

  // Where result `index` goes, in every call form.
  const opcert_tensor& output(int index = 0) const;
  // For a plug-in that infers its results: a `new` call gets one of this dtype and shape. In other
  // forms it is the caller's tensor, as that is.
  const opcert_tensor& output(int index, DType dtype, const Dims& shape) const;

  // Attributes, with defaults filled in.
  bool has(const char* attr) const;  // it is not None
  bool flag(const char* attr) const;
  std::int64_t integer(const char* attr) const;
  double number(const char* attr) const;
  std::string text(const char* attr) const;
  Integers integers(const char* attr) const;  // one integer too; empty for None

  // Poisoned device memory that lasts until the stream's work is done.
  void* scratch(std::uint64_t bytes) const;
  // The report counts the cases that took each path.
  void note_path(const char* path) const { call_.note_path(&call_, path); }

 private:
  const opcert_call& call_;
};

using Kernel = std::function<void(const KernelCall&)>;

// Copies are the same plug-in. It works on host memory unless told otherwise.
class Plugin {
 public:
  explicit Plugin(std::string name, std::string version = "");

  // An op of opcert's catalogue, or a custom one. Throws Error if it was added before.
  Plugin& add(std::string op, const Domain& domain, Kernel kernel);
  Plugin& add(Op op, const Domain& domain, Kernel kernel);

  // A `new` call then arrives without outputs, and the kernel asks for each by dtype and shape.
  Plugin& infers_results();
  Plugin& device(std::string description);
  Plugin& cuda_memory();
  Plugin& host_streams();
  // `state` is what the functions of `memory` are called with.
  Plugin& own_memory(const opcert_memory& memory, void* state);
  // Runs once before the first call; an exception says why the backend cannot run here.
  Plugin& on_start(std::function<void(Plugin&)> start);
  // Runs in place of each kernel, which it has to call: for what all kernels have in common.
  Plugin& around(std::function<void(const Kernel&, const KernelCall&)> wrapper);

  // These last as long as any copy of the plug-in.
  const opcert_backend* table() const;
  std::span<const Op> custom_ops() const;
  std::vector<std::string> op_names() const;

 private:
  struct State;
  explicit Plugin(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// How a shared library hands its custom ops to the opcert program. They are C++ objects, so the
// program reads past `build` only if that is its own. This struct is frozen.
struct CustomOpList {
  const char* build;
  const Op* ops;
  std::size_t count;
};

// opcert's version, a digest of the headers that define an Op, and the C++ library's ABI.
const char* build_id();

}  // namespace opcert

extern "C" __attribute__((visibility("default"))) const opcert::CustomOpList*
opcert_custom_ops_v1();

// Makes the shared library that this file goes into a plug-in. Takes an expression of type Plugin.
#define OPCERT_EXPORT_PLUGIN(...)                                                           \
  static const ::opcert::Plugin& opcert_exported_plugin() {                                 \
    static const ::opcert::Plugin plugin = (__VA_ARGS__);                                   \
    return plugin;                                                                          \
  }                                                                                         \
  const opcert_backend* opcert_backend_v1() { return opcert_exported_plugin().table(); }    \
  const ::opcert::CustomOpList* opcert_custom_ops_v1() {                                    \
    static const auto ops = opcert_exported_plugin().custom_ops();                          \
    static const ::opcert::CustomOpList list{::opcert::build_id(), ops.data(), ops.size()}; \
    return &list;                                                                           \
  }
