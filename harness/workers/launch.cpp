#include <opcert/harness/workers/launch.h>

#include <opcert/harness/workers/python_interpreter.h>
#include <opcert/specs/error.h>

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace opcert::workers {
namespace {

void set_unless_set(Launch& launch, const std::string& name, const std::string& value) {
  const auto sets_it = [&](const std::string& entry) { return entry.starts_with(name + "="); };
  if (std::ranges::none_of(launch.environment, sets_it)) {
    launch.environment.push_back(name + "=" + value);
  }
}

void unset(Launch& launch, const std::string& name) {
  std::erase_if(launch.environment, [&](const auto& one) { return one.starts_with(name + "="); });
}

// The executor sets OpenMP's threads for each call. This is for the pools that it cannot reach,
// which read the variable once and must not be tested on one thread alone.
void allow_threads(Launch& launch) {
  const char* const given = std::getenv("OMP_NUM_THREADS");
  if (given == nullptr || std::strtol(given, nullptr, 10) < 2) unset(launch, "OMP_NUM_THREADS");
  set_unless_set(launch, "OMP_NUM_THREADS", std::to_string(usual_threads));
  for (const char* cap : {"OMP_THREAD_LIMIT", "OMP_DYNAMIC", "OMP_MAX_ACTIVE_LEVELS"}) {
    unset(launch, cap);
  }
  // The workers' threads outnumber the cores, so one that spins keeps another from working.
  set_unless_set(launch, "OMP_WAIT_POLICY", "passive");
}

// A sweep or a benchmark starts its worker with no cases. Timed calls keep the variable's number.
bool only_measures(const RunOptions& options) {
  const auto* replay = std::get_if<ReplayWork>(&options.work);
  return replay != nullptr && replay->cases.empty();
}

}  // namespace

Launch launch_for(const RunOptions& options, int slot, const std::string& gpu) {
  if (options.start_worker) return {.start = options.start_worker};
  Launch launch{.command = options.worker_command};
  if (is_python(options.backend)) {
    launch.command = python::worker_command(options);
  } else if (!options.imports.empty()) {
    throw Error("--import is for the backends torch:DEVICE and python:FILE");
  }
  if (launch.command.empty()) throw Error("no command to start a worker with was given");
  launch.environment = own_environment();
  if (only_measures(options)) {
    set_unless_set(launch, "OMP_NUM_THREADS", "1");
  } else {
    allow_threads(launch);
  }
  if (std::getenv(slot_variable) == nullptr) launch.slot = slot;
  set_unless_set(launch, slot_variable, std::to_string(slot));
  if (!gpu.empty()) {
    unset(launch, "CUDA_VISIBLE_DEVICES");
    launch.environment.push_back("CUDA_VISIBLE_DEVICES=" + gpu);
  }
  return launch;
}

}  // namespace opcert::workers
