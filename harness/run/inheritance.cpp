#include <opcert/harness/run/inheritance.h>

#include <opcert/harness/run/batch_runner.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert::detail {
namespace {

bool fail_alike(const Outcome& ours, const Outcome& theirs) {
  if (ours.kind != theirs.kind) return false;
  if (!ours.mismatch || !theirs.mismatch) return true;
  const Mismatch& one = *ours.mismatch;
  const Mismatch& other = *theirs.mismatch;
  // What was never written holds whatever was there.
  return one.result == other.result && one.count == other.count && one.first == other.first &&
         (ours.kind == Kind::unwritten_output || one.got == other.got);
}

}  // namespace

workers::Worker& Inheritance::worker_of(const KnownFailure& entry) {
  const auto [other, is_new] = others_.try_emplace(
      entry.backend, RunOptions{.work = FuzzWork{},  // it is given all its cases
                                .backend = entry.backend,
                                .accuracy = options_.accuracy,
                                .op_accuracy = options_.op_accuracy,
                                .timeout = options_.timeout,
                                .worker_command = options_.worker_command});
  workers::Worker& worker = other->second.worker;
  if (is_new) worker.cancel_when([this] { return worker_.is_cancelled(); });
  try {
    worker.start();
  } catch (const Error& error) {
    throw Error(strfmt("{}: this known failure is that of {}, which has to run its cases too: {}",
                       entry.place, entry.backend, error.what()));
  }
  return worker;
}

void Inheritance::compare(const KnownFailure& entry, std::span<ObservedFailure* const> failures) {
  workers::Worker& worker = worker_of(entry);
  const std::vector<OpSummary>& ops = worker.start().summary.ops;
  const auto op = std::ranges::find(ops, entry.op, &OpSummary::name);
  if (op == ops.end()) return;
  std::vector<Case> cases;
  cases.reserve(failures.size());
  for (const ObservedFailure* observed : failures) cases.push_back(observed->failure.test);
  const BatchResult result = BatchRunner(worker, options_.timeout)
                                 .run(static_cast<int>(op - ops.begin()), std::move(cases));
  for (const ObservedFailure& theirs : result.failures) {
    ObservedFailure& ours = *failures[theirs.failure.index];
    if (fail_alike(ours.failure.outcome, theirs.failure.outcome)) {
      ours.shared_with.insert(entry.backend);
    }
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
