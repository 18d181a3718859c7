// A loaded backend as a run sees it: it answers requests, or dies trying. It lives in a process of
// its own (WorkerHandle) or in this one (InProcessWorker).
#pragma once

#include <opcert/harness/workers/protocol.h>
#include <opcert/specs/error.h>

#include <functional>
#include <variant>

namespace opcert::workers {

struct LoadError : Error {
  using Error::Error;
};

// Thrown out of any wait once the caller has no more use for it. The child is then gone.
struct Cancelled : std::exception {};

struct Death {
  enum class Cause : std::uint8_t {
    fault,   // a signal, an exit, a lost device
    time,    // we stopped it
    memory,  // we stopped it
    killed,  // by someone else's SIGKILL, most likely for want of memory
  };
  Cause cause = Cause::fault;
  Outcome outcome;
  bool executing = false;    // cases were with the executor
  bool in_backend = false;   // and the backend or its device had the turn
  bool backend_ran = false;  // at any time in that life
  std::int64_t first = 0;    // if in the backend, the suspects, as positions in the batch
  std::int64_t count = 0;
};

struct CallLimits {
  double timeout = 10;    // for one small case
  int memory_factor = 1;  // multiplies the memory that the backend may take
};

// Keeps the time and the answers of a triage, outside the process that a probe may kill.
class Referee {
 public:
  virtual ~Referee() = default;
  virtual CallLimits begin_probe() = 0;
  virtual Answer end_probe(Outcome outcome) = 0;
};

class Worker {
 public:
  // `options` must outlive the worker.
  explicit Worker(const RunOptions& options) : options_(options) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  virtual ~Worker() = default;

  // In place of the options' `stop`.
  void cancel_when(std::function<bool()> cancelled) { cancelled_ = std::move(cancelled); }
  bool is_cancelled() const {
    return cancelled_ ? cancelled_() : options_.stop != nullptr && *options_.stop;
  }

  // Makes sure that the backend is loaded and alive. Throws LoadError.
  virtual const Loaded& start() = 0;
  // Holds for this life and for later ones.
  virtual void share(const Share& share) = 0;

  // Whether a new life can follow a death or a `refresh`.
  virtual bool can_restart() const = 0;
  // Ends this life if it has run a case, so that the next request meets a fresh one.
  virtual void refresh() = 0;
  virtual bool is_fresh() const = 0;

  // These start a life if need be, and never give a Lost. `timeout` is for one small case.
  virtual std::variant<Reply, Death> ask(const Request& request, double timeout) = 0;
  virtual std::variant<Reply, Death> triage(const TriageJob& job, Referee& referee) = 0;
  // For a request that runs no case. Throws Error on a Refusal or a death.
  Reply require(const Request& request);

  // What was printed during the last request.
  virtual std::string output() const = 0;
  // For how long the backend has stopped the clock so far, as it does to compile.
  virtual double paused_seconds() const { return 0; }
  // What this life took to start, even if nobody had to wait for that.
  virtual double load_seconds() const { return 0; }

 protected:
  const RunOptions& options() const { return options_; }

 private:
  const RunOptions& options_;
  std::function<bool()> cancelled_;
};

Setup setup_for(const RunOptions& options);
bool runs_cases(const Request& request);
// The message, and then what a process printed, if anything.
std::string with_output(const std::string& message, const std::string& output);

}  // namespace opcert::workers
