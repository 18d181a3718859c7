// Asks a backend about cases near a failing one, remembering the answers.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/specs/simplify/edit.h>

#include <functional>
#include <unordered_map>

namespace opcert {

struct Failing {
  Case test;
  Outcome outcome;
};

class Experiment {
 public:
  // `same_fault` says whether a failure is the one under study.
  Experiment(const OpSpec& op, const Domain& domain, std::function<Outcome(const Case&)> run,
             std::function<bool(const Outcome&)> same_fault)
      : op_(op), domain_(domain), run_(std::move(run)), same_fault_(std::move(same_fault)) {}

  const OpSpec& op() const { return op_; }
  const Domain& domain() const { return domain_; }

  const Outcome& outcome(const Case& test);
  bool shows_fault(const Case& test);

 private:
  const OpSpec& op_;
  const Domain& domain_;
  std::function<Outcome(const Case&)> run_;
  std::function<bool(const Outcome&)> same_fault_;
  std::unordered_map<std::uint64_t, Outcome> seen_;
};

struct Shrunk : Failing {
  bool minimal = true;  // if not, time ran out while simpler neighbours were left to try
};

// Takes simpler neighbours that show the fault until none does, or `expired` says to stop.
Shrunk shrink(Experiment& experiment, Failing failing, const std::function<bool()>& expired);

}  // namespace opcert
