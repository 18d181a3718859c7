#include <opcert/harness/run/inheritance.h>

#include <opcert/harness/run/batch_runner.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert::detail {
namespace {

bool fail_alike(const Outcome& ours, const Outcome& theirs) {
  if (!ours.failed() || !theirs.failed() || ours.kind != theirs.kind) return false;
  if (!ours.mismatch || !theirs.mismatch) return true;
  const Mismatch& one = *ours.mismatch;
  const Mismatch& other = *theirs.mismatch;
  // What was never written holds whatever was there.
  return one.result == other.result && one.count == other.count && one.first == other.first &&
         (ours.kind == Kind::unwritten_output || one.got == other.got);
}

}  // namespace

workers::Worker& Inheritance::worker_of(const std::string& backend,
                                        const std::vector<std::string>& imports) {
  const auto [other, is_new] = others_.try_emplace(
      {backend, imports}, RunOptions{.work = FuzzWork{},  // it is given all its cases
                                     .backend = backend,
                                     .imports = imports,
                                     .accuracy = options_.accuracy,
                                     .op_accuracy = options_.op_accuracy,
                                     .timeout = options_.timeout,
                                     .worker_command = options_.worker_command});
  workers::Worker& worker = other->second.worker;
  if (is_new) worker.cancel_when([this] { return worker_.is_cancelled(); });
  return worker;
}

// The cases are of one op. All that do not fail count as passed.
std::vector<Outcome> Inheritance::run_on(workers::Worker& worker, std::vector<Case> cases) const {
  std::vector<Outcome> outcomes(cases.size());
  const std::vector<OpSummary>& ops = worker.start().summary.ops;
  const auto op = std::ranges::find(ops, cases.front().op, &OpSummary::name);
  if (op == ops.end()) return outcomes;
  BatchResult result = BatchRunner(worker, options_.timeout)
                           .run(static_cast<int>(op - ops.begin()), std::move(cases));
  for (ObservedFailure& one : result.failures) {
    outcomes.at(one.failure.index) = std::move(one.failure.outcome);
  }
  return outcomes;
}

// A race fails in another way each time. Either the other backend does not even agree with itself,
// or the two agree on one thread.
bool Inheritance::is_racy_fault_of(workers::Worker& other, const Failure& ours,
                                   const Outcome& theirs) {
  constexpr int repeats = 3;
  for (const Outcome& again : run_on(other, std::vector(repeats, ours.test))) {
    if (again.failed() && !fail_alike(again, theirs)) return true;
  }
  if (ours.test.threads == 1) return false;
  Case serial = ours.test;
  serial.threads = 1;
  const Outcome on_other = run_on(other, {serial}).front();
  return on_other.failed() &&
         fail_alike(run_on(worker_of(options_.backend, options_.imports), {serial}).front(),
                    on_other);
}

void Inheritance::compare(const KnownFailure& entry, std::span<ObservedFailure* const> failures) {
  workers::Worker& other = worker_of(entry.backend, {});
  std::vector<Case> cases;
  cases.reserve(failures.size());
  for (const ObservedFailure* observed : failures) cases.push_back(observed->failure.test);
  try {
    const std::vector<Outcome> theirs = run_on(other, std::move(cases));
    for (std::size_t i = 0; i < theirs.size(); ++i) {
      const Failure& ours = failures[i]->failure;
      if (fail_alike(ours.outcome, theirs[i]) || is_racy_fault_of(other, ours, theirs[i])) {
        failures[i]->shared_with.insert(entry.backend);
      }
    }
  } catch (const workers::LoadError& error) {
    throw Error(strfmt("{}: this known failure is that of {}, which has to run its cases too: {}",
                       entry.place, entry.backend, error.what()));
  }
}

void Inheritance::look_up(std::span<ObservedFailure> failures) {
  // Only the program can start workers. Elsewhere nothing counts as inherited.
  if (options_.in_process) return;
  for (const KnownFailure& entry : options_.known) {
    if (!is_inherited(entry, options_)) continue;
    std::vector<ObservedFailure*> matching;
    for (ObservedFailure& observed : failures) {
      const Failure& failure = observed.failure;
      if (entry.matches(failure.test.op, failure.outcome.kind, failure.traits) &&
          !observed.shared_with.contains(entry.backend)) {
        matching.push_back(&observed);
      }
    }
    if (!matching.empty()) compare(entry, matching);
  }
}

}  // namespace opcert::detail
