// One job slot as the parent sees it: a loaded backend that answers requests, or dies trying and is
// replaced.
#pragma once

#include <opcert/harness/process/supervisor_handle.h>
#include <opcert/harness/process/watchdog.h>
#include <opcert/harness/workers/protocol.h>
#include <opcert/specs/error.h>

#include <functional>
#include <memory>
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

class Worker {
 public:
  // Starts nothing yet. `options` must outlive the worker. For `gpu`, see launch_for.
  Worker(const RunOptions& options, int slot, std::string gpu = "");

  void cancel_when(std::function<bool()> cancelled) { cancelled_ = std::move(cancelled); }

  // Makes sure that there is a child with the backend loaded. Throws LoadError.
  const Loaded& start();
  // Holds for this child and for later ones.
  void share(const Share& share);
  // Ends the child if it has run a case, so that the next request meets a fresh one.
  void refresh();
  bool is_fresh() const { return !alive_ || !used_; }

  // Starts a child if need be. `timeout` is for one small case. Never gives a Lost.
  // `leeway` multiplies the memory that the backend may take.
  std::variant<Reply, Death> ask(const Request& request, double timeout, int leeway = 1);
  // For a request that runs no case. Throws Error on a Refusal or a death.
  Reply require(const Request& request);

  // What was printed during the last request.
  const std::string& output() const { return output_; }

 private:
  void launch();
  void fork_child();
  Control await_word();
  std::variant<Reply, Death> exchange(const Request& request, const Limits& limits);
  int end_child();
  Death bury(std::optional<int> status);
  void check_cancelled();
  [[noreturn]] void fail_to_load(const std::string& cause);

  const RunOptions& options_;
  int slot_;
  std::string gpu_;
  Share share_;
  std::function<bool()> cancelled_;
  std::unique_ptr<Supervisor> supervisor_;
  Channel channel_;
  int child_ = 0;
  bool alive_ = false;
  bool used_ = false;
  std::int64_t loaded_bytes_ = 0;
  Loaded loaded_;
  std::string output_;
};

}  // namespace opcert::workers
