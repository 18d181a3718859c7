// A supervisor that runs no backend, and copies itself for each worker. What takes long to start,
// such as an interpreter with its libraries, then starts once in a run.
#pragma once

#include <opcert/harness/process/channel.h>
#include <opcert/harness/process/spawn.h>

#include <mutex>

namespace opcert::workers {

// Every member may be called from any thread.
class ForkServer {
 public:
  ForkServer() = default;
  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;
  ~ForkServer() { dismiss(); }

  // As spawn, but it does not wait: the copy names itself on its control socket, which closes if
  // the server has ended. The first call starts the server, which prints where that copy does.
  void copy(const Launch& launch, const std::map<int, int>& descriptors);

  // Ends it, and returns its wait status.
  int dismiss();

 private:
  std::mutex mutex_;
  bool started_ = false;
  pid_t pid_ = -1;
  int status_ = 0;
  Descriptor control_;
};

}  // namespace opcert::workers
