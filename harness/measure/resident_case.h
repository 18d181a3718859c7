// One case that stays on the device, to be called many times. The executor builds a case anew for
// every call, which costs far more than a kernel does.
#pragma once

#include <opcert/harness/execution/backend.h>
#include <opcert/harness/execution/backend_caller.h>
#include <opcert/harness/execution/device_context.h>
#include <opcert/harness/process/channel.h>
#include <opcert/harness/support/thread_pool.h>

#include <memory>
#include <vector>

namespace opcert::measure {

// A backend's device in a worker, and the memory that resident cases take turns with.
class MeasureDevice {
 public:
  MeasureDevice(const Backend& backend, workers::StatusPage& page);

  detail::Runtime& runtime() { return *context_.runtime; }
  bool has_own_memory() const { return context_.own != nullptr; }

  // Starts the timeout's clock. If the process dies, the parent is told `label`.
  void begin_call(std::int64_t label, std::int64_t elements);
  void wait() const { context_.wait_all(); }  // for all that the device has queued
  void end_call();
  // Lets the process hold this many elements without being taken for one that leaks.
  void allow_elements(std::int64_t elements);
  // For building, fetching and inspecting; one at first. No resident case may exist.
  void use_threads(int threads);

 private:
  friend class ResidentCase;

  struct CaseMemory {
    std::unique_ptr<detail::Workspace> workspace;
    std::unique_ptr<detail::Mapping> pinned;  // for the images of a small case
  };
  CaseMemory take_memory();

  std::unique_ptr<detail::ThreadPool> pool_;
  detail::DeviceContext context_;
  workers::StatusPage& page_;
  std::vector<CaseMemory> idle_;  // pinned memory is slow to get
  std::unique_ptr<detail::Mapping> relay_room_;
  detail::Workspace::Relay relay_;
};

// Functions throw detail::NoRoom and detail::DeviceFault. The const ones and `input_image` may be
// used on another thread, while the device is not at work on this resident case.
class ResidentCase {
 public:
  // Builds the operands. `test` is a valid call.
  ResidentCase(MeasureDevice& measure_device, const Op& op, Case test, Accuracy accuracy);
  ResidentCase(const ResidentCase&) = delete;
  ResidentCase& operator=(const ResidentCase&) = delete;
  ~ResidentCase();

  const detail::PreparedCase& prepared() const { return prepared_; }

  // The first input's storage in host memory. `send_input` poisons the results and queues its
  // upload; `rebuild` restores all operands, and waits.
  std::byte* input_image() { return workspace_[prepared_.block_of[0]].image; }
  void send_input();
  void rebuild();
  // Poisons the results once more after a delay, so that what a call writes to them from another
  // stream is lost.
  void poison_late(std::int64_t microseconds);
  // Whether that alone makes the operands as `rebuild` does, while it keeps any stray write.
  bool late_poison_suffices() const;

  // Queues the call. The outcome is what the backend's answer alone shows.
  Outcome call(detail::CallPurpose purpose);
  // Queues the download of the results on the service stream, once the call is done.
  void fetch_results();
  void fetch_all();  // the inputs too, and the bands of scratch memory that the call was given anew

  // After `fetch_all`: what the executor would say of the operands and their surroundings, or of
  // those and the results. Both spoil the operands until `rebuild`.
  Outcome inspect_memory();
  Outcome inspect();

  // These look at what was fetched.
  const std::byte* dense_result() const;  // the first, which must be row-major
  Array poison(int index) const;          // empty if the result held values before the call
  std::uint64_t digest() const;  // of the results' bits, and of the accuracy that they must have
  bool has_stray_write() const;  // around the first result

 private:
  struct Relay;
  struct Scratch {
    void* memory;
    std::uint64_t bytes;
  };

  const detail::Block& block_of_result(int index) const {
    return workspace_[prepared_.slots[index].block];
  }
  void pin_images();
  bool holds_input(int block) const;
  void fetch(const detail::Block& block, bool with_elements = true);
  void write_own(const detail::Block& block) const;
  Outcome answer() const;

  MeasureDevice& device_;
  Case test_;
  detail::PreparedCase prepared_;
  MeasureDevice::CaseMemory memory_;
  detail::Workspace& workspace_;
  opcert_backend relay_;  // stands between the caller and the backend
  detail::BackendCaller caller_;
  detail::CallRecord record_;
  std::vector<Scratch> scratch_;  // by the order of a call's requests
};

}  // namespace opcert::measure
