// A worker's side of a benchmark: holds one workload at a time, and times calls of it.
#pragma once

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/measure/jobs.h>
#include <opcert/harness/measure/stopwatch.h>

#include <memory>

namespace opcert::bench {

// Functions throw what a ResidentCase does.
class Sampler {
 public:
  Sampler(measure::MeasureDevice& measure_device, const Executor& executor)
      : device_(measure_device), executor_(executor) {}

  measure::Timed mount(const measure::Mount& job);
  measure::Timed sample(std::int64_t calls);
  measure::Timed dismount();

 private:
  Outcome queue();
  Outcome build(const measure::Mount& job);
  Outcome check(detail::CallPurpose purpose);
  Outcome check_again();
  void release();

  measure::MeasureDevice& device_;
  const Executor& executor_;
  std::unique_ptr<Stopwatch> stopwatch_;

  // One of these is mounted.
  std::unique_ptr<measure::ResidentCase> resident_;
  std::unique_ptr<detail::Mapping> halves_;  // of the plain copy
  std::int64_t bytes_ = 0;
  std::int64_t elements_ = 0;
  double lead_ = 0;
  std::optional<std::uint64_t> cleared_;
};

}  // namespace opcert::bench
