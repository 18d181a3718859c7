#include <opcert/harness/process/fork_server.h>

#include <poll.h>
#include <sys/socket.h>

#include <utility>

namespace opcert::workers {

void ForkServer::copy(const Launch& launch, const std::map<int, int>& descriptors) {
  const std::scoped_lock lock(mutex_);
  if (!started_) {
    auto [ours, theirs] = socket_pair(SOCK_SEQPACKET);
    const Descriptor socket = std::move(theirs).moved_up();
    std::map<int, int> own = descriptors;
    own[socket_fd] = socket.get();
    pid_ = spawn(launch, own);
    control_ = std::move(ours);
    started_ = true;
  }
  for (const auto& [theirs, ours] : descriptors) {
    send_control(control_.get(), {Control::Word::descriptor, theirs}, ours);
  }
  send_control(control_.get(), {Control::Word::copy, launch.slot});
}

int ForkServer::dismiss() {
  const std::scoped_lock lock(mutex_);
  if (pid_ < 0) return status_;
  pollfd hello{control_.get(), POLLIN, 0};
  const bool has_spoken = poll(&hello, 1, 0) > 0;
  control_.close();
  status_ = end_process(std::exchange(pid_, -1), has_spoken);
  return status_;
}

}  // namespace opcert::workers
