// A benchmark from start to end: each workload is checked, timed, and looked at again.
#pragma once

#include <opcert/harness/bench/timer.h>
#include <opcert/harness/run/measured_backend.h>

#include <deque>
#include <optional>
#include <vector>

namespace opcert::bench {

struct Timing {
  measure::MeasureStatus state = measure::MeasureStatus::not_run;
  std::string reason = "interrupted";  // why it has no time

  // Only if passed:
  std::int64_t bytes = 0;
  double operations = 0;  // if the op counts them
  int samples = 0;
  Timer::Statistics seconds;
  std::vector<std::string> paths;       // that the kernel said it took
  std::optional<std::uint64_t> digest;  // of its results

  bool is_timed() const { return state == measure::MeasureStatus::passed; }
  double gigabytes_per_second() const { return static_cast<double>(bytes) / seconds.median / 1e9; }
  double teraflops() const { return operations / seconds.median / 1e12; }
};

// Of one backend.
struct Timings {
  Timing plain_copy;  // not timed in a backend's own memory
  std::vector<Timing> workloads;
};

struct Options {
  std::optional<ReplayWork> workloads;  // else the built-in ones
  std::optional<std::uint64_t> seed;    // added to those of generated data
};

struct Results {
  std::vector<Case> workloads;   // of the chosen ops and dtypes, each with a name
  std::vector<Timings> timings;  // by backend
};

// After a stop, the workloads that are left are not_run. Throws Error.
Results run_bench(std::deque<measure::MeasuredBackend>& backends, const Options& options,
                  Timer& timer);

}  // namespace opcert::bench
