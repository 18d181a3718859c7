// Starts a program in a process group of its own.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace opcert::workers {

// Lets a backend choose among several devices.
inline constexpr const char* slot_variable = "OPCERT_WORKER";

struct Launch {
  std::vector<std::string> command;
  std::vector<std::string> environment;  // "NAME=value"
  // If set, this starts the process instead, and gives its id or -1.
  std::function<pid_t(const std::map<int, int>& descriptors)> start;
  int slot = -1;  // what a fork server's copy gets as `slot_variable`, unless this is negative
};

// This process's environment.
std::vector<std::string> own_environment();

// `descriptors` gives, for each number in the new process, the descriptor of this one that it gets.
// Its input is otherwise empty. Throws Error with the cause.
pid_t spawn(Launch launch, const std::map<int, int>& descriptors);

// Kills its group, and returns its wait status. With `grace`, it first gets a moment to end.
int end_process(pid_t pid, bool grace);

}  // namespace opcert::workers
