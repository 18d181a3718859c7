// Tells whether a backend's failure is one that it inherits from another, such as the PyTorch that
// it wraps: by running the case there.
#pragma once

#include <opcert/harness/workers/worker_handle.h>

#include <map>
#include <span>

namespace opcert::detail {

class Inheritance {
 public:
  // Another backend is loaded when it is first needed, and stops when `worker` does.
  Inheritance(const RunOptions& options, const workers::Worker& worker)
      : options_(options), worker_(worker) {}

  // Fills in `shared_with` of those that match another backend's known failure. They are of one op.
  // Throws Error and workers::Cancelled.
  void look_up(std::span<ObservedFailure> failures);

 private:
  struct Other {
    explicit Other(RunOptions its) : options(std::move(its)) {}
    RunOptions options;
    workers::WorkerHandle worker{options, 0};
  };

  workers::Worker& worker_of(const std::string& backend, const std::vector<std::string>& imports);
  std::vector<Outcome> run_on(workers::Worker& worker, std::vector<Case> cases) const;
  bool is_racy_fault_of(workers::Worker& other, const Failure& ours, const Outcome& theirs);
  void compare(const KnownFailure& entry, std::span<ObservedFailure* const> failures);

  const RunOptions& options_;
  const workers::Worker& worker_;
  std::map<std::pair<std::string, std::vector<std::string>>, Other> others_;
};

}  // namespace opcert::detail
