// An op that lists its own cases, in place of the plan that its spec would give.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/specs/plan/plan.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace opcert::workers {

struct CaseList {
  std::vector<Case> cases;
  std::int64_t needed = 0;  // how many of them, at the start, a pass needs
};

struct ListedOp {
  bool has_plan = false;  // else it takes no calls but the listed ones, so none can be shrunk
  // Making it may take seconds, so a run asks one worker and hands the cases to the others.
  std::function<CaseList(const Domain&, Profile, std::uint64_t seed)> list;
  std::function<std::vector<Case>()> examples;
  // For a listed case that failed. It may `run` others, and put one of them in its place.
  std::function<void(Case&, Outcome&, const std::function<Outcome(const Case&)>& run)> confirm;
  // Optional. It gets the outcomes of a batch, and gives for each a case to run in its place, if
  // any.
  std::function<std::vector<std::optional<Case>>(std::span<const Case>, std::span<const Outcome>)>
      stand_ins;
  // Why a case that has passed, and those before it, say too little; empty if they do not.
  std::function<std::string(const Case&)> shortfall;
};

}  // namespace opcert::workers
