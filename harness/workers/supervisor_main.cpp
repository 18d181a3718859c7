// The process between the parent and a backend. It runs none of the backend's code, so it is always
// able to clean up.
#include <opcert/harness/process/channel.h>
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
#include <fstream>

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

}  // namespace

bool supervise(const std::function<int()>& fork_child) {
  if (fcntl(page_fd, F_SETFD, FD_CLOEXEC) < 0 ||
      !send_control(socket_fd, {Word::ready, protocol_version})) {
    throw Error("a worker is started by opcert itself, not by hand");
  }
  fcntl(socket_fd, F_SETFD, FD_CLOEXEC);
  // What a child started comes here when it dies, and so is not left as a zombie.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t self = getpid();
  Descriptor requests;
  while (const std::optional<Control> order = receive_control(socket_fd, &requests)) {
    if (order->word != Word::start) continue;
    std::fflush(nullptr);
    const pid_t child = fork_child();
    if (child == 0) {
      become_child(self, requests);
      return true;
    }
    const int answer = child < 0 ? -errno : child;
    requests.close();
    if (child > 0) setpgid(child, child);
    send_control(socket_fd, {Word::started, answer});
    if (child < 0) continue;
    await_end(child);
    send_control(socket_fd, {Word::ended, end_group(child)});
  }
  return false;
}

}  // namespace opcert::workers
