#include <opcert/harness/process/spawn.h>

#include <opcert/harness/process/channel.h>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <thread>

namespace opcert::workers {
namespace {

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& one : strings) pointers.push_back(one.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::vector<std::string> own_environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

pid_t spawn(Launch launch, const std::map<int, int>& descriptors) {
  if (launch.start) return checked(launch.start(descriptors), "start a worker");
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (const auto& [theirs, ours] : descriptors) {
    posix_spawn_file_actions_adddup2(&files, ours, theirs);
  }

  // In a group of its own, the terminal's Ctrl-C does not reach it and look like a crash.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);

  pid_t pid = -1;
  const int error =
      posix_spawnp(&pid, launch.command.front().c_str(), &files, &attributes,
                   c_strings(launch.command).data(), c_strings(launch.environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  const std::string what = "start " + launch.command.front();
  errno = error;
  return checked(error == 0 ? pid : -1, what);
}

int end_process(pid_t pid, bool grace) {
  using namespace std::chrono_literals;
  const auto limit = std::chrono::steady_clock::now() + (grace ? 500ms : 0ms);
  siginfo_t info{};
  while (waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid == 0 &&
         std::chrono::steady_clock::now() < limit) {
    std::this_thread::sleep_for(1ms);
  }
  kill(-pid, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  return status;
}

}  // namespace opcert::workers
