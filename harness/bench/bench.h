// A benchmark from start to end: each workload is checked, timed, and looked at again.
#pragma once

#include <opcert/harness/bench/timer.h>
#include <opcert/harness/measure/campaign.h>

#include <deque>
#include <optional>
#include <vector>

namespace opcert::bench {

struct Timing {
  measure::Standing standing = measure::Standing::not_run;
  std::string reason = "interrupted";  // why it has no time

  // Only if passed:
  std::int64_t bytes = 0;
  int samples = 0;
  Timer::Statistics seconds;
  std::vector<std::string> paths;  // that the kernel said it took

  bool is_timed() const { return standing == measure::Standing::passed; }
  double gigabytes_per_second() const { return static_cast<double>(bytes) / seconds.median / 1e9; }
};

// Of one backend.
struct Timings {
  Timing plain_copy;  // not timed in a backend's own memory
  std::vector<Timing> workloads;
};

// The workloads that come with opcert.
ReplayWork builtin_workloads();

// Keeps those of the chosen ops and dtypes, gives each a name, and draws their data anew with a
// seed.
ReplayWork choose_workloads(ReplayWork work, const RunOptions& options,
                            std::optional<std::uint64_t> seed);

// For each backend, a timing per workload. After a stop, those that are left are not_run. Throws
// Error.
std::vector<Timings> run_bench(std::deque<measure::Campaign>& backends, const ReplayWork& work,
                               Timer& timer);

}  // namespace opcert::bench
