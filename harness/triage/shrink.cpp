#include <opcert/harness/triage/shrink.h>

#include <opcert/specs/fingerprint.h>
#include <opcert/specs/simplify/simplify.h>

#include <unordered_set>
#include <utility>

namespace opcert {
namespace {

class Shrinker {
 public:
  Shrinker(Experiment& experiment, Failing failing, const std::function<bool()>& expired)
      : experiment_(experiment), best_(std::move(failing)), expired_(expired) {}

  Shrunk run() {
    tried_.insert(fingerprint(best_.test));
    for (bool progress = true; progress && !stopped_;) {
      progress = false;
      for (const Simplifier simplifier : simplifiers()) {
        while (step(simplifier)) progress = true;
      }
    }
    return {std::move(best_), !stopped_};
  }

 private:
  bool step(Simplifier simplifier) {
    for (const Edit& edit : simplifier(experiment_.op(), best_.test)) {
      // A stale cache needs the calls to stay alike, so they shrink together first.
      if (!best_.test.before.empty() && take(edit, true)) return true;
      if (take(edit, false)) return true;
    }
    return false;
  }

  bool take(const Edit& edit, bool earlier_too) {
    if (stopped_) return false;
    std::optional<Case> next =
        simplified(experiment_.op(), experiment_.domain(), best_.test, edit, earlier_too);
    // Never twice the same case: that also rules out going round in a circle.
    if (!next || !tried_.insert(fingerprint(*next)).second) return false;
    stopped_ = expired_();
    if (stopped_ || !experiment_.shows_fault(*next)) return false;
    best_.outcome = experiment_.outcome(*next);
    best_.test = std::move(*next);
    return true;
  }

  Experiment& experiment_;
  Failing best_;
  const std::function<bool()>& expired_;
  std::unordered_set<std::uint64_t> tried_;
  bool stopped_ = false;
};

}  // namespace

const Outcome& Experiment::outcome(const Case& test) {
  const std::uint64_t key = fingerprint(test);
  const auto known = seen_.find(key);
  return known != seen_.end() ? known->second : seen_.emplace(key, run_(test)).first->second;
}

bool Experiment::shows_fault(const Case& test) {
  const Outcome& result = outcome(test);
  return result.failed() && same_fault_(result);
}

Shrunk shrink(Experiment& experiment, Failing failing, const std::function<bool()>& expired) {
  return Shrinker(experiment, std::move(failing), expired).run();
}

}  // namespace opcert
