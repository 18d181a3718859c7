#include <opcert/harness/workers/launch.h>

#include <opcert/harness/workers/python_interpreter.h>
#include <opcert/specs/error.h>

#include <unistd.h>

#include <algorithm>

namespace opcert::workers {
namespace {

void set_unless_set(Launch& launch, const std::string& name, const std::string& value) {
  const auto sets_it = [&](const std::string& entry) { return entry.starts_with(name + "="); };
  if (std::ranges::none_of(launch.environment, sets_it)) {
    launch.environment.push_back(name + "=" + value);
  }
}

}  // namespace

Launch launch_for(const RunOptions& options, int slot, const std::string& gpu) {
  Launch launch{.command = options.worker_command};
  if (is_python(options.backend)) {
    launch.command = python::worker_command(options.backend, options.imports);
  } else if (!options.imports.empty()) {
    throw Error("--import is for the backends torch:DEVICE and python:FILE");
  }
  if (launch.command.empty()) throw Error("no command to start a worker with was given");
  launch.environment = own_environment();
  // The cores are shared out among workers, and small cases gain nothing from threads.
  set_unless_set(launch, "OMP_NUM_THREADS", "1");
  // Lets a backend choose among several devices.
  set_unless_set(launch, "OPCERT_WORKER", std::to_string(slot));
  if (!gpu.empty()) {
    const std::string start = "CUDA_VISIBLE_DEVICES=";
    std::erase_if(launch.environment, [&](const auto& entry) { return entry.starts_with(start); });
    launch.environment.push_back(start + gpu);
  }
  return launch;
}

}  // namespace opcert::workers
