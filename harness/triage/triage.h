// From a failing case to the smallest one that fails the same way, and the reason why it does.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/specs/traits/traits.h>

#include <functional>
#include <string>

namespace opcert {

struct Diagnosis {
  Scope scope;           // the cases that the fault is taken to affect
  std::string text;      // "fails only when out is not contiguous"
  DTypeSet fails_in;     // the other dtypes in which the smallest case was tried, and failed too
  bool finished = true;  // if not, `scope` says nothing of where the fault does not lie
};

// "fails when ..." for "fails only when ...".
std::string without_only(std::string text);

// How triage runs cases. Given the same answers from these, it asks the same questions in the same
// order: a process that dies in the middle can be replaced by one that replays the answers so far.
struct Prober {
  std::function<Outcome(const Case&)> run;
  // In a process that has run no case yet. Empty where there is none to be had.
  std::function<Outcome(const Case&)> run_fresh;
  // True once shrinking should stop with what it has, and once diagnosing should too.
  std::function<bool()> shrink_expired;
  std::function<bool()> expired;
};

// The cases that the failing process ran before the failing one, oldest first.
struct History {
  std::int64_t size = 0;
  std::function<Case(std::int64_t)> at;
};

struct Triage {
  Case smallest;
  Outcome outcome;  // of `smallest`; unstable if it needs an earlier call or fails only at times
  Diagnosis diagnosis;
  bool reproduced = true;  // if not, `smallest` is the original case, which still counts as failed
};

Triage triage(const OpSpec& op, const Domain& domain, const Case& failing, const Outcome& outcome,
              const History& history, const Prober& prober);

}  // namespace opcert
