// What a run is asked to do.
#pragma once

#include <opcert/harness/execution/backend.h>
#include <opcert/harness/records/known_failure.h>
#include <opcert/reference/expected.h>
#include <opcert/specs/plan/plan.h>

#include <atomic>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace opcert {

namespace detail {
class Journal;
}

struct PlanWork {
  Profile profile = Profile::standard;
  int shard = 0;
  int shards = 1;
  std::vector<std::string> addresses;  // only these cases, by their addresses; empty for all
};

struct FuzzWork {
  std::optional<std::int64_t> cases;  // over all ops; without it, until `seconds` or a stop
  bool small = false;
};

struct ReplayWork {
  std::vector<Case> cases;
  std::vector<std::string> places;  // of each, for messages: "a.json: cases[3]"
};

struct Progress {
  std::int64_t done = 0;
  std::int64_t total = 0;  // 0 if not known
  std::int64_t failed = 0;
  std::string activity;  // "round", "shrinking round wrong_value"
};

inline constexpr std::string_view gradient_suffix = ".grad";

struct RunOptions {
  std::variant<PlanWork, FuzzWork, ReplayWork> work;
  std::string backend;               // as after --backend; "" for the default
  std::vector<std::string> imports;  // modules that a Python worker loads before the backend
  std::vector<std::string> ops;      // empty for all that the backend has
  bool gradients = false;            // with each op of the catalogue, its NAME.grad
  DTypeSet dtypes = known_dtypes;
  Accuracy accuracy = Accuracy::strict;
  std::map<std::string, Accuracy> op_accuracy;
  std::uint64_t seed = suite_seed;
  int jobs = 0;                   // 0 chooses by the machine and the backend
  double timeout = 10;            // seconds that a backend may spend on one case
  std::optional<double> seconds;  // for the whole run, triage included
  std::vector<KnownFailure> known;
  ReplayWork saved;  // the findings of earlier runs, which are tried first
  // If set, the run ends at the first fault that is so grave and not pedantic, and shrinks only
  // one.
  std::optional<Severity> first_fault;
  bool in_process = false;     // the backend is in the caller's process, and gets no verdicts
  bool probe_outside = false;  // also try calls outside the backend's domain
  double load_timeout = 120;   // seconds that loading the backend may take
  // Bytes that a backend may take beyond what its cases need; 0 chooses by the machine.
  std::int64_t backend_memory = 0;

  // The command that starts a worker for a built-in or plug-in backend: a program that calls
  // worker_main.
  std::vector<std::string> worker_command;
  // In place of any command; see Launch::start.
  std::function<int(const std::map<int, int>& descriptors)> start_worker;

  // Takes down the results of plans as they come, and knows those of the run that this one resumes.
  detail::Journal* journal = nullptr;

  // Called on one thread at a time.
  std::function<void(const BackendInfo&)> on_start;
  std::function<void(const Progress&)> on_progress;
  // Once true, the run ends soon with an incomplete report. A signal handler may set it.
  const std::atomic<bool>* stop = nullptr;
};

// Whether a backend is the answer to a problem, which `imports` name: answer:FILE, or the same with
// answer-reduced or answer-beyond.
inline bool is_answer(std::string_view backend) {
  return backend.starts_with("answer:") || backend.starts_with("answer-reduced:") ||
         backend.starts_with("answer-beyond:");
}

// Whether a backend is torch:DEVICE, python:FILE or an answer.
inline bool is_python(std::string_view backend) {
  return backend.starts_with("torch:") || backend.starts_with("python:") || is_answer(backend);
}

// The accuracy at which an op is judged.
inline Accuracy accuracy_of(const RunOptions& options, const std::string& op) {
  const auto own = options.op_accuracy.find(op);
  return own == options.op_accuracy.end() ? options.accuracy : own->second;
}

// Whether the entry is about another backend than the run's, such as the one that it wraps.
inline bool is_inherited(const KnownFailure& known, const RunOptions& options) {
  return !known.backend.empty() && (known.backend != options.backend || !options.imports.empty());
}

}  // namespace opcert
