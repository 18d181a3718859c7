// One call across the C interface: builds the opcert_call, and answers its callbacks.
#pragma once

#include <opcert/harness/device/openmp.h>
#include <opcert/harness/execution/call_record.h>
#include <opcert/harness/memory/loader.h>

#include <deque>
#include <exception>
#include <functional>
#include <list>

namespace opcert::detail {

// What the callbacks need of whoever makes the call.
struct CallHooks {
  std::function<void()> wait;  // until the work that the backend has queued is done
  std::function<void(bool paused)> pause;
  Workspace::Relay relay;  // for long results that the backend returns
};

// Keeps its buffers from call to call.
class BackendCaller {
 public:
  BackendCaller(const opcert_backend& backend, const Target& target, const OwnMemory* own,
                Workspace& workspace, CallHooks hooks);

  // Calls the backend on blocks that are built, and records in `record` what it does. Throws Error
  // for a set-up error, and DeviceFault.
  void call(CallRecord& record, void* stream);

  // What backends have asked for since the last `clear`, which goes with the workspace's.
  std::int64_t extra_bytes() const { return extra_bytes_; }
  // Gives the plans of those blocks, for one who still needs them.
  std::list<BlockPlan> clear();

  // For a backend inside opcert, which can say more than the C interface lets it.
  static BackendCaller& of(const opcert_call& call) {
    return *static_cast<BackendCaller*>(call.context);
  }
  CallRecord& record() { return *record_; }
  void reject(Kind kind, std::string message);
  // As return_result, for memory that started as `poison`. The result may overlap itself.
  void adopt_result(int index, const opcert_tensor& result, const Array& poison);

 private:
  struct View {
    Layout layout;  // a copy, since DLTensor's pointers are not const
    opcert_tensor tensor;
  };

  template <auto member, class... Arguments>
  static auto callback(const opcert_call* call, Arguments... arguments) noexcept;

  const opcert_tensor* add_view(int block, const Layout& layout);
  void describe_operands(opcert_call& call);
  void describe_attrs(opcert_call& call);
  int add_extra(BlockPlan plan);
  bool is_owed(int index, const char* verb);
  bool matches(int index, DType dtype, const Dims& shape, const char* verb);
  Array poison_at(const opcert_tensor& result, DType dtype) const;
  int aliased_input(const opcert_tensor& result, const Layout& layout, DType dtype) const;

  const opcert_tensor* request_result(std::int32_t index, DLDataType type, std::int32_t rank,
                                      const std::int64_t* shape);
  void return_result(std::int32_t index, const opcert_tensor* result);
  void take_result(int index, const opcert_tensor* result, bool may_overlap);
  void* scratch(std::uint64_t bytes);
  void set_message(const char* message);
  void note_path(const char* path);
  void pause_clock(std::int32_t paused);

  const opcert_backend& backend_;
  const Target& target_;
  const OwnMemory* own_;
  Workspace& workspace_;
  CallHooks hooks_;
  Loader loader_;  // the round's own may still be in use by the device
  OpenMpRuntimes openmp_;

  CallRecord* record_ = nullptr;
  std::exception_ptr error_;  // from a callback, which must not throw through C
  bool paused_ = false;
  std::deque<View> views_;
  std::size_t views_used_ = 0;
  std::vector<opcert_value> inputs_;
  std::vector<opcert_tensor> outs_;
  std::vector<opcert_attr> attrs_;
  std::list<BlockPlan> extras_;
  std::int64_t extra_bytes_ = 0;
};

}  // namespace opcert::detail
