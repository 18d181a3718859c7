// A worker's side of sweeps and benchmarks: it keeps their memory from one job to the next.
#pragma once

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/measure/jobs.h>
#include <opcert/harness/process/channel.h>

#include <memory>
#include <string>
#include <string_view>

namespace opcert::measure {

class Service {
 public:
  Service(const Executor& executor, workers::StatusPage& page);
  ~Service();

  // Throws Error and DeviceLost.
  Result answer(const Job& job);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace opcert::measure
