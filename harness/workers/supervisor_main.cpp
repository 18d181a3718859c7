// The process between the parent and a backend. It runs none of the backend's code, so it is always
// able to clean up.
#include <opcert/harness/process/channel.h>
#include <opcert/harness/process/spawn.h>
#include <opcert/harness/workers/worker_process.h>
#include <opcert/specs/error.h>

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <utility>
#include <vector>

namespace opcert::workers {
namespace {

using Word = Control::Word;

void become_child(pid_t supervisor, const Descriptor& requests) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != supervisor) _exit(1);
  dup2(requests.get(), socket_fd);
  // Writing a core file would take most of the time that a crash costs.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  // What a backend prints just before it crashes matters most.
  setvbuf(stdout, nullptr, _IONBF, 0);
}

// Leaves the child unreaped, so that its id still names its group and nothing else.
bool has_ended(pid_t child) {
  siginfo_t info{};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == child;
}

// Until the child ends, the parent wants it ended, or the parent is gone.
void await_end(pid_t child) {
  // The parent notices most deaths at once, by the child's socket. This is for the others.
  constexpr int interval_ms = 50;
  pollfd control{socket_fd, POLLIN, 0};
  while (poll(&control, 1, interval_ms) <= 0 && !has_ended(child)) {
  }
}

int end_group(pid_t child) {
  kill(-child, SIGKILL);
  kill(child, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
  while (TEMP_FAILURE_RETRY(waitpid(-child, nullptr, 0)) > 0) {
  }
  return status;
}

bool greet() {
  // What a child started comes here when it dies, and so is not left as a zombie.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  return fcntl(page_fd, F_SETFD, FD_CLOEXEC) == 0 && fcntl(socket_fd, F_SETFD, FD_CLOEXEC) == 0 &&
         send_control(socket_fd, {Word::ready, protocol_version});
}

void become_copy(const std::map<int, Descriptor>& descriptors, int slot) {
  setpgid(0, 0);
  for (const auto& [number, descriptor] : descriptors) dup2(descriptor.get(), number);
  if (slot >= 0) setenv(slot_variable, std::to_string(slot).c_str(), 1);
  if (!send_control(socket_fd, {Word::copied, getpid()}) || !greet()) _exit(0);
}

}  // namespace

bool supervise(const std::function<int()>& fork_child) {
  if (!greet()) throw Error("a worker is started by opcert itself, not by hand");
  Descriptor passed;
  std::map<int, Descriptor> for_copy;
  std::vector<pid_t> copies;
  while (const std::optional<Control> order = receive_control(socket_fd, &passed)) {
    std::fflush(nullptr);
    if (order->word == Word::descriptor) for_copy[order->value] = std::exchange(passed, {});
    if (order->word == Word::copy) {
      const pid_t copy = fork_child();
      if (copy > 0) copies.push_back(copy);
      if (copy == 0) {
        copies.clear();
        become_copy(for_copy, order->value);
      }
      for_copy.clear();
    }
    if (order->word != Word::start) continue;
    const pid_t self = getpid();
    const pid_t child = fork_child();
    if (child == 0) {
      become_child(self, passed);
      return true;
    }
    const int answer = child < 0 ? -errno : child;
    passed.close();
    if (child > 0) setpgid(child, child);
    send_control(socket_fd, {Word::started, answer});
    if (child < 0) continue;
    await_end(child);
    send_control(socket_fd, {Word::ended, end_group(child)});
  }
  // Each ends by itself, after its child, once the parent has closed its socket.
  for (const pid_t copy : copies) TEMP_FAILURE_RETRY(waitpid(copy, nullptr, 0));
  return false;
}

}  // namespace opcert::workers
