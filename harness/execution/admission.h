// Turns cases into trials: all that happens to a case before the backend sees it.
#pragma once

#include <opcert/harness/execution/crew.h>
#include <opcert/harness/execution/trial.h>
#include <opcert/harness/executor.h>

#include <deque>
#include <unordered_map>

namespace opcert::detail {

Outcome not_run(const char* why);

class Admission {
 public:
  Admission(const Catalogue& catalogue, const Backend& backend, const ExecutorOptions& options,
            const Target& target);

  std::optional<Domain> domain(const OpSpec& op) const;

  // Asks the backend about the case's op, so it belongs on the backend's thread. Throws Error.
  void learn(const Case& test);

  // The trial, if the backend is to see it. Leaves in `outcome` what is known without the backend.
  // Once `learn` has seen the case, any thread may call this. The device is not asked for room.
  // Each `poison_step` gives other poison.
  std::unique_ptr<Trial> admit(const Case& test, std::int64_t index, Outcome& outcome,
                               int poison_step = 0) const;

 private:
  struct Known {
    const Op* op;
    std::optional<Domain> domain;
    Accuracy accuracy;
  };

  std::optional<std::string> why_unsupported(const Trial& trial, const Known& op) const;

  const Catalogue& catalogue_;
  const Backend& backend_;
  const ExecutorOptions& options_;
  Target target_;
  std::unordered_map<std::string, Known> known_;
};

// Calls admit(index) for each case, on the crew and ahead of need, within a bound on memory.
class Lookahead {
 public:
  // Unless `in_background`, the crew works only during `await`.
  Lookahead(std::span<const Case> cases, Crew* crew, bool in_background, Crew::Body admit);

  // Indices must rise by one. Throws what `admit` has thrown.
  void await(std::int64_t index);

 private:
  struct Window {
    std::int64_t end;
    std::int64_t cost;
    Crew::Loop loop;
  };

  bool open_window();

  std::span<const Case> cases_;
  Crew* crew_;
  bool in_background_;
  Crew::Body admit_;
  std::int64_t ready_ = 0;    // the cases before this are admitted,
  std::int64_t started_ = 0;  // and those before this are in a window
  std::int64_t cost_ = 0;     // of the open windows
  std::deque<Window> windows_;
};

}  // namespace opcert::detail
