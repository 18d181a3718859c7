// Runs cases on a backend in this process: builds guarded operands, calls, reads back and judges.
#pragma once

#include <opcert/harness/execution/backend.h>
#include <opcert/harness/judge/catalogue.h>
#include <opcert/harness/judge/outcome.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace opcert {

namespace detail {
class ThreadPool;
}

// What the process is doing, for one that watches it and has to say who crashed or hung.
struct Activity {
  enum class Phase : std::uint8_t {
    harness,  // generating, building or judging: no timeout applies
    backend,  // inside `run`
    waiting,  // for the device to finish what the backend queued
    paused,   // inside `run`, with the clock stopped
  };
  Phase phase = Phase::harness;
  // The cases of the batch that a crash could now be due to: [first, first + count).
  std::int64_t first = 0;
  std::int64_t count = 0;
};

struct ExecutorOptions {
  Accuracy accuracy = Accuracy::strict;
  std::map<std::string, Accuracy> op_accuracy;  // overrides `accuracy`
  // Host memory that one case may take; 0 for what the machine has free. More is not_run.
  std::int64_t memory_limit = 0;
  bool ignore_domain = false;  // run cases outside the backend's domain too
  std::function<void(const Activity&)> watch;
};

// The device can run nothing more in this process, as after a CUDA fault. One of cases
// [first, first + count) of the batch did it, and `outcome` is what it earns.
struct DeviceLost : std::runtime_error {
  DeviceLost(Outcome what, std::int64_t first_case, std::int64_t case_count)
      : std::runtime_error(what.message),
        outcome(std::move(what)),
        first(first_case),
        count(case_count) {}
  Outcome outcome;
  std::int64_t first;
  std::int64_t count;
};

class Executor {
 public:
  // `catalogue` must outlive the executor.
  Executor(const Catalogue& catalogue, Backend backend, ExecutorOptions options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  // One outcome per case. The backend sees the cases in order. Any number may be given: as many as
  // fit share one upload, one launch that builds their inputs, and one read-back.
  //
  // Throws DeviceLost; and Error for a malformed case, a backend's set-up error, or a fault in
  // opcert's own building of inputs, which is never blamed on the backend.
  std::vector<Outcome> run(std::span<const Case> cases);
  Outcome run(const Case& test);
  // For opcert's own workers, which can afford to run the suspects of a lost device again. The
  // pool generates and judges, so the ops' rules must be safe on any thread.
  std::vector<Outcome> run(std::span<const Case> cases, detail::ThreadPool& pool);

  // Builds the case and makes its calls, but reads nothing back. Throws as `run` does.
  void rehearse(const Case& test);

  const Backend& backend() const;
  const Catalogue& catalogue() const;

  // The op's domain within the backend's; nothing if the backend lacks the op.
  std::optional<Domain> domain(const OpSpec& op) const;

  // Checks that cannot be made on this backend's memory, such as "stray_read".
  std::vector<std::string> checks_not_made() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace opcert
