// A loaded backend: makes the cases that a run names, runs them, and says on a page where it is.
#pragma once

#include <opcert/harness/execution/executor.h>
#include <opcert/harness/process/channel.h>
#include <opcert/harness/support/thread_pool.h>
#include <opcert/harness/workers/protocol.h>
#include <opcert/harness/workers/worker_process.h>

#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

namespace opcert::workers {

class Session {
 public:
  Session(Setup setup, LoadedBackend loaded_backend, StatusPage& page);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // These throw Error, and those that run cases also DeviceLost.
  Loaded summary() const;
  // To a Check, Share, Prepare, Batch, Describe or Rehearse.
  Reply answer(Request request);
  Outcome run(const Case& test);

  const OpSpec& spec(int op) const { return catalogue_.ops().at(op).spec; }
  bool is_listed(int op) const { return listed_.contains(spec(op).name); }
  bool has_plan(int op) const { return !is_listed(op) || listed_.at(spec(op).name).has_plan; }
  const Executor& executor() const { return executor_; }
  // With no helpers for a plug-in's own op, whose rules need not be safe on other threads.
  detail::ThreadPool& pool(int op) { return op < builtin_ops_ ? *pool_ : solo_; }
  // The cases that shrinking may turn this one into.
  Domain domain_around(int op, const Case& test) const;
  // Why the case is a probe outside the backend's domain; nothing if it is none.
  std::optional<std::string> why_outside(const Case& test) const;
  // The outcome as it counts, which for such a probe may be milder.
  Outcome counted(const Case& test, Outcome outcome) const;
  // Of the run's plan or fuzzer; nothing where the fuzzer has no case.
  std::optional<Case> case_at(int op, std::int64_t index);
  bool has_run_a_case() const { return has_run_a_case_; }

 private:
  Checked check(const Check& request) const;
  Checked share(Share request);
  Prepared prepare(const Prepare& request);
  Prepared prepare_listed(const Prepare& request) const;
  // What a listed op has to say on the outcomes of a batch. Gives each case's stand-in, if any.
  std::vector<std::optional<Case>> review(int op, std::span<Case> cases,
                                          std::span<const std::int64_t> positions,
                                          std::span<Outcome> outcomes);
  // With `given`, that is the outcome, and nothing runs.
  Results run(Batch batch, const Outcome* given);
  const KnownFailure* skipped_by(int op, const Case& test) const;
  Domain declared(int op) const;
  // With `wide`, as if the backend had no limits. The wide plan's cases follow the plan's small
  // ones, and the two fuzzers take turns.
  Domain domain(int op, bool wide = false) const;  // within the run's dtypes
  const Plan& plan(int op, bool wide = false);
  std::int64_t index_of(int op, std::string_view address);  // throws Error if there is none
  const Fuzzer& fuzzer(int op, bool wide);
  PlanSummary plan_summary(int op, const Domain& limits, const Plan& made, bool for_verdicts) const;
  void plan_ahead(int op, const Prepare* summarised);
  // As case_at for each index, on the pool.
  std::vector<std::optional<Case>> cases_at(int op, std::span<const std::int64_t> indices);
  void discard(int op, std::vector<Case> cases);
  bool probes(int op) const;
  std::int64_t small_cases(int op, bool wide);
  std::vector<Outcome> execute(std::span<const Case> cases, std::vector<std::int64_t> positions,
                               detail::ThreadPool& pool);
  Rehearsed rehearse(Rehearse request);
  void rehearse(std::int64_t ticket, Rehearsed& reply);
  void publish(const Activity& activity);

  Setup setup_;
  Catalogue catalogue_;
  std::map<std::string, ListedOp> listed_;

  StatusPage& page_;
  detail::ThreadPool solo_{1};
  std::unique_ptr<detail::ThreadPool> pool_;
  int builtin_ops_ = 0;  // how many the catalogue starts with; counted when there is a pool
  detail::ThreadPool::Loop discarding_;  // frees the last batch's cases while the parent answers
  Executor executor_;
  std::map<std::pair<int, bool>, Plan> plans_;
  std::vector<int> own_ops_;
  std::map<int, PlanSummary> plan_summaries_;  // made before they were asked for
  std::map<std::pair<int, bool>, Fuzzer> fuzzers_;
  bool has_run_a_case_ = false;

  // Of the cases with the executor: where each is in its batch, and the elements of those before.
  std::vector<std::int64_t> positions_;
  std::vector<std::int64_t> elements_before_;
  Activity last_;

  struct Awaited {
    CasePlace place;
    bool keeps_place = false;
    std::optional<Case> listed;  // if no plan makes it
  };
  std::optional<Rehearsal> rehearsal_;
  std::map<std::int64_t, Awaited> awaited_;       // by ticket
  std::set<std::pair<int, std::int64_t>> woken_;  // the op and ticket of those to rehearse again
  int last_woken_op_ = 0;
  std::int64_t next_ticket_ = 0;
};

// Replays the job's answers, and then runs probes, each of which `ask` turns into an answer. Gives
// Triaged; or, if the process `can_restart`, WantsFresh.
Reply triage_in_session(Session& session, const TriageJob& job, bool can_restart,
                        const std::function<Answer(Outcome)>& ask);

}  // namespace opcert::workers
