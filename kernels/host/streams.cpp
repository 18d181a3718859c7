// Streams and events. Work runs at once, so they only keep count of what a GPU would wait for.
#include <opcert/kernels/host/call.h>
#include <opcert/kernels/host/device_api.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <stdexcept>
#include <utility>

namespace opcert {
namespace {

using host_cuda::cudaError_t;
using host_cuda::cudaStream_t;

// The latest work that is known to be done, on each stream. The null stream stands for the blocking
// ones too, since they wait for each other.
using Progress = std::map<cudaStream_t, std::uint64_t>;

struct Streams {
  const opcert_call* call = nullptr;
  std::uint64_t work_count = 0;
  std::map<cudaStream_t, Progress> of_stream;  // what its next work comes after
  Progress of_host;
};

Streams& streams() {
  thread_local Streams instance;
  return instance;
}

// The `wait` of a stream that the program has made. Its context is null if it is a blocking one.
void own_stream(opcert_host_stream* /*stream*/) {}

cudaStream_t queue_of(cudaStream_t stream) {
  return stream != nullptr && stream->wait == own_stream && stream->context == nullptr ? nullptr
                                                                                       : stream;
}

cudaStream_t stream_of_call() {
  return streams().call != nullptr ? static_cast<cudaStream_t>(streams().call->stream) : nullptr;
}

void merge(Progress& into, const Progress& from) {
  for (const auto& [stream, work] : from) into[stream] = std::max(into[stream], work);
}

// The inputs of the call arrive once something waits that comes after its stream.
void wait_for(const Progress& progress) {
  cudaStream_t given = stream_of_call();
  if (given != nullptr && progress.contains(given)) given->wait(given);
}

// Outside a call nothing is counted, so that a long program does not pile up its streams.
Progress after(cudaStream_t stream) {
  if (streams().call == nullptr) return {};
  Progress progress = streams().of_stream[queue_of(stream)];
  progress.try_emplace(queue_of(stream));
  return progress;
}

void wait_in_order(cudaStream_t stream) {
  if (stream != nullptr && stream->wait != nullptr) stream->wait(stream);
  wait_for(after(stream));
}

}  // namespace

namespace host {

struct Event {
  Progress progress;
  std::chrono::steady_clock::time_point time;
};

ScopedCall::ScopedCall(const opcert_call& call) : call_(call), previous_(streams().call) {
  streams() = {.call = &call};
  take_fault();  // what an earlier call has left behind
}

ScopedCall::~ScopedCall() { streams() = {.call = previous_}; }

void ScopedCall::finish() const {
  if (const std::optional<std::string> fault = take_fault()) throw std::runtime_error(*fault);
  // A stream without a context is not late, and opcert then waits for the whole device.
  auto* const given = static_cast<cudaStream_t>(call_.stream);
  if (given == nullptr || given->context == nullptr) return;
  Progress done = after(given);
  merge(done, streams().of_host);
  for (auto& [stream, progress] : streams().of_stream) {
    if (progress[stream] <= done[stream]) continue;
    throw std::runtime_error(std::string("nothing waits for the work on ") +
                             (stream == nullptr ? "the default stream" : "a stream of its own"));
  }
}

const opcert_call* current_call() { return streams().call; }

void begin_work(cudaStream_t stream) {
  wait_in_order(stream);
  if (streams().call == nullptr) return;
  streams().of_stream[queue_of(stream)][queue_of(stream)] = ++streams().work_count;
}

}  // namespace host

namespace host_cuda {

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  wait_in_order(stream);
  merge(streams().of_host, after(stream));
  return host::error_after_waiting();
}

cudaError_t cudaDeviceSynchronize() {
  for (const auto& entry : streams().of_stream) merge(streams().of_host, entry.second);
  return cudaStreamSynchronize(stream_of_call());
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  *stream = new opcert_host_stream{own_stream};
  if (flags == cudaStreamNonBlocking) (*stream)->context = *stream;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (stream == nullptr || stream->wait != own_stream) {
    return host::set_error(cudaErrorInvalidResourceHandle, "the stream is not the program's own");
  }
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (streams().call != nullptr) merge(streams().of_stream[queue_of(stream)], event->progress);
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new host::Event;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *event = {after(stream), std::chrono::steady_clock::now()};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  wait_for(event->progress);
  merge(streams().of_host, event->progress);
  return host::error_after_waiting();
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return cudaSuccess;
}

}  // namespace host_cuda
}  // namespace opcert
