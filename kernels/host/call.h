// What the host runtime knows of the call of a plug-in that it is working for.
#pragma once

#include <opcert/kernels/host/errors.h>

namespace opcert::host {

// While it lives, cudaDeviceSynchronize waits for the call's stream, and a long launch that still
// finishes blocks stops the call's clock: what a GPU does at once can take seconds here.
class ScopedCall {
 public:
  explicit ScopedCall(const opcert_call& call);
  ~ScopedCall();
  ScopedCall(const ScopedCall&) = delete;
  ScopedCall& operator=(const ScopedCall&) = delete;

  // Throws std::runtime_error if a kernel has faulted, or if the results are needed on the call's
  // stream and may not be there.
  void finish() const;

 private:
  const opcert_call& call_;
  const opcert_call* previous_;
};

// Null outside a ScopedCall.
const opcert_call* current_call();

// Comes before any work on a stream.
void begin_work(host_cuda::cudaStream_t stream);

}  // namespace opcert::host
