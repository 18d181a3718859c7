// Turns cases into prepared cases: all that happens to a case before the backend sees it.
#pragma once

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/execution/prepared_case.h>
#include <opcert/harness/support/thread_pool.h>

#include <deque>
#include <unordered_map>

namespace opcert::detail {

Outcome not_run(const char* why);

class Preparer {
 public:
  Preparer(const Catalogue& catalogue, const Backend& backend, const ExecutorOptions& options,
           const Target& target);

  std::optional<Domain> domain(const OpSpec& op) const;

  // Asks the backend about the case's op, so it belongs on the backend's thread. Throws Error.
  void learn(const Case& test);

  // The prepared case, if the backend is to see it. Leaves in `outcome` what is known without the
  // backend. Once `learn` has seen the case, any thread may call this. The device is not asked for
  // room. Each `poison_step` gives other poison.
  std::unique_ptr<PreparedCase> prepare(const Case& test, std::int64_t index, Outcome& outcome,
                                        int poison_step = 0) const;

 private:
  struct Known {
    const Op* op;
    std::optional<Domain> domain;
    Accuracy accuracy;
  };

  std::optional<std::string> why_unsupported(const PreparedCase& prepared, const Known& op) const;

  const Catalogue& catalogue_;
  const Backend& backend_;
  const ExecutorOptions& options_;
  Target target_;
  std::unordered_map<std::string, Known> known_;
};

// Calls prepare(index) for each case, on the pool and ahead of need, within a bound on memory.
class Lookahead {
 public:
  // Unless `in_background`, the pool works only during `await`.
  Lookahead(std::span<const Case> cases, ThreadPool* pool, bool in_background,
            ThreadPool::Body prepare);

  // Indices must rise by one. Throws what `prepare` has thrown.
  void await(std::int64_t index);

 private:
  struct Window {
    std::int64_t end;
    std::int64_t cost;
    ThreadPool::Loop loop;
  };

  bool open_window();

  std::span<const Case> cases_;
  ThreadPool* pool_;
  bool in_background_;
  ThreadPool::Body prepare_;
  std::int64_t ready_ = 0;    // the cases before this are prepared,
  std::int64_t started_ = 0;  // and those before this are in a window
  std::int64_t cost_ = 0;     // of the open windows
  std::deque<Window> windows_;
};

}  // namespace opcert::detail
