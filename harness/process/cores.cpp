#include <opcert/harness/process/cores.h>

#include <opcert/harness/process/cluster.h>

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <thread>

namespace opcert::workers {

int usable_cores() {
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                  ? CPU_COUNT(&allowed)
                  : static_cast<int>(std::thread::hardware_concurrency());
  // Ranks that are not bound to cores of their own share the machine's.
  cores =
      std::min(cores, static_cast<int>(std::thread::hardware_concurrency()) / node_rank().count);
  // A container sees all of its machine's cores, and has the time of a few.
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = static_cast<int>(std::min<std::int64_t>(cores, (quota + period - 1) / period));
  }
  return std::max(cores, 1);
}

}  // namespace opcert::workers
