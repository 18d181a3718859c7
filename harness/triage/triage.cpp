// First finds out how a failure comes back: at once, at times, or only after other calls. Then
// shrinks and diagnoses it under those terms.
#include <opcert/harness/triage/triage.h>

#include <opcert/harness/triage/diagnoser.h>
#include <opcert/specs/simplify/simplify.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <bit>
#include <iterator>
#include <utility>

namespace opcert {
namespace {

// How often a call is repeated to bring back a failure that comes only at times.
constexpr int first_repeats = 64;
constexpr int most_repeats = 2048;
constexpr std::int64_t most_history = 4096;
constexpr std::int64_t most_saved_values = 140000;

std::int64_t elements_of(const Case& test) {
  std::int64_t total = 0;
  for (const InputSpec& input : test.inputs) total += input.layout.numel();
  return total;
}

bool is_fatal(Kind kind) { return kind == Kind::crash || kind == Kind::hang; }

// A fault of state or timing gives garbage, which is judged as one kind or another by chance.
bool is_garbage(Kind kind) {
  return severity(kind) == Severity::value || kind > Kind::refused_valid;
}

// An earlier call of another op may have a fault of its own, to which shrinking would drift.
std::function<Outcome(const Case&)> blind_to_other_ops(std::function<Outcome(const Case&)> run) {
  return [run = std::move(run)](const Case& test) {
    Outcome outcome = run(test);
    const bool foreign =
        outcome.earlier_call >= 0 && test.before.at(outcome.earlier_call).op != test.op;
    return foreign ? Outcome{} : outcome;
  };
}

Case without_guard_pages(Case test) {
  for (int i = 0; i < test.operand_count(); ++i) test.operand(i).placement = {};
  return test;
}

int guarded_operand(const Case& test) {
  for (int i = 0; i < test.operand_count(); ++i) {
    if (test.operand(i).placement.edge != Placement::Edge::none) return i;
  }
  return -1;
}

class Triager {
 public:
  Triager(const OpSpec& op, const Domain& domain, const Prober& prober)
      : op_(op),
        domain_(domain),
        prober_(prober),
        fresh_(prober.run_fresh ? prober.run_fresh : prober.run) {}

  Triage run(Case failing, const Outcome& outcome, const History& history) {
    if (outcome.kind == Kind::reference_mismatch) {
      return {failing, outcome, {{}, "the reference does not admit the expected results"}};
    }
    failing.expect.reset();
    Case alone = failing;
    alone.before.clear();
    alone.repeats = 1;
    const Outcome again = fresh_(alone);
    if (again.failed() && again.kind != Kind::unstable && is_steady(alone, again)) {
      return steady({alone, again});
    }
    if (!again.failed() && !failing.before.empty() && prober_.run_fresh) {
      // A process that dies does not say in which of the calls.
      for (const Case& earlier : failing.before) {
        if (!is_fatal(outcome.kind) || earlier.op != failing.op) continue;
        if (const Outcome own = fresh_(earlier); own.failed()) return steady({earlier, own});
      }
      if (const Outcome after = fresh_(failing); after.failed())
        return after_others({failing, after});
    }
    if (auto repeated = by_repeating(alone, first_repeats)) return at_times(*repeated);
    if (auto sequence = from_history(alone, history)) return after_others(*sequence);
    if (auto repeated = by_repeating(alone, most_repeats)) return at_times(*repeated);
    return {std::move(failing),
            as_unstable(outcome),
            {.text = "failed once, and did not fail again", .finished = false},
            false};
  }

 private:
  bool is_steady(const Case& test, const Outcome& outcome) const {
    // Each of these would cost a process, a timeout or gigabytes.
    if (is_fatal(outcome.kind) || elements_of(test) > most_frozen) return true;
    for (int i = 0; i < 3; ++i) {
      if (!prober_.run(test).failed()) return false;
    }
    return true;
  }

  static Outcome as_unstable(Outcome outcome) {
    if (is_garbage(outcome.kind)) outcome.kind = Kind::unstable;
    return outcome;
  }

  Triage study(Experiment& experiment, const Failing& failing) const {
    Shrunk smallest = shrink(experiment, failing, prober_.shrink_expired);
    Diagnosis diagnosis = diagnose(experiment, smallest, failing.test, prober_.expired);
    // The finding has to fit in a case file, or it could not be replayed.
    if (compact_data(smallest.test) > most_saved_values) smallest = {failing};
    return {std::move(smallest.test), std::move(smallest.outcome), std::move(diagnosis)};
  }

  Triage steady(Failing failing) const {
    // A GPU says only that some address was illegal. If the call is clean without its guard pages,
    // bands and all, it read from one.
    bool read_guard_page = false;
    if (failing.outcome.kind == Kind::crash && guarded_operand(failing.test) >= 0) {
      Failing banded{without_guard_pages(failing.test), {}};
      banded.outcome = prober_.run(banded.test);
      read_guard_page = banded.outcome.passed() && passes_when_misaligned(failing.test);
      if (banded.outcome.failed()) failing = std::move(banded);
    }
    const auto same = [kind = failing.outcome.kind](const Outcome& one) {
      return one.kind == kind;
    };
    Experiment experiment(op_, domain_, prober_.run, same);
    Triage result = study(experiment, failing);
    if (prober_.run_fresh && !is_fatal(failing.outcome.kind) && !fresh_(result.smallest).failed()) {
      // Earlier probes left state behind, on which the shrinking came to depend.
      Experiment isolated(op_, domain_, fresh_, same);
      result = study(isolated, failing);
    }
    if (read_guard_page) name_stray_read(result);
    return result;
  }

  // A storage at the end of a page is also misaligned, which may be all that the kernel dies of.
  bool passes_when_misaligned(Case test) const {
    constexpr std::int64_t far = 1 << 20;
    for (int i = 0; i < test.operand_count(); ++i) test.operand(i).placement.slack += far;
    return !prober_.run(test).failed();
  }

  // Moves the page away until the read no longer reaches it.
  void name_stray_read(Triage& result) const {
    const int operand = guarded_operand(result.smallest);
    if (operand < 0) return;
    Case test = result.smallest;
    Placement& placement = test.operand(operand).placement;
    const std::int64_t slack = placement.slack;
    // In steps of 16 bytes, which keep the alignment; from far away, since passing is cheap.
    std::int64_t reach = std::int64_t{1} << 20;
    for (; reach > 16 && !prober_.expired(); reach /= 2) {
      placement.slack = slack + reach / 2;
      if (prober_.run(test).failed()) break;
    }
    result.outcome.kind = Kind::stray_read;
    result.outcome.operand = operand;
    result.outcome.message =
        strfmt("read up to {} bytes {} of {} ({})", slack + reach,
               placement.edge == Placement::Edge::end ? "past the end" : "before the start",
               operand_name(op_, test, operand), result.outcome.message);
  }

  std::optional<Failing> by_repeating(Case test, int repeats) const {
    constexpr std::int64_t most_work = std::int64_t{1} << 24;
    test.repeats =
        static_cast<int>(std::clamp<std::int64_t>(most_work / (elements_of(test) + 1), 1, repeats));
    if (test.repeats == 1 || prober_.expired()) return std::nullopt;
    Outcome outcome = fresh_(test);
    if (!outcome.failed()) return std::nullopt;
    return Failing{std::move(test), std::move(outcome)};
  }

  Triage at_times(const Failing& failing) const {
    Experiment experiment(op_, domain_, prober_.run, alike(failing.outcome.kind));
    Triage result = study(experiment, failing);
    // Shrinking favours cases that only just failed; the saved one has to fail every time.
    result.smallest.repeats = std::min(4 * failing.test.repeats, 4 * most_repeats);
    result.outcome = as_unstable(result.outcome);
    qualify(result.diagnosis, "at times");
    return result;
  }

  static std::function<bool(const Outcome&)> alike(Kind kind) {
    return [kind](const Outcome& one) {
      return is_garbage(kind) ? is_garbage(one.kind) : one.kind == kind;
    };
  }

  static void qualify(Diagnosis& diagnosis, const std::string& when) {
    constexpr std::string_view opening = "fails ";
    diagnosis.text = without_only(diagnosis.text).starts_with("fails when")
                         ? strfmt("fails {}, and {}", when, diagnosis.text.substr(opening.size()))
                         : "fails " + when;
  }

  // Halves the earlier calls for as long as one half brings the failure back.
  std::optional<Failing> from_history(const Case& test, const History& history) const {
    if (!prober_.run_fresh) return std::nullopt;
    std::vector<Case> all;
    std::vector<Case> similar;  // most caches are keyed by size
    for (std::int64_t i = 0; i < history.size; ++i) {
      Case earlier = history.at(i);
      const bool is_similar = earlier.op == test.op && elements_of(earlier) == elements_of(test);
      if (!is_similar && i < history.size - most_history) continue;
      std::vector<Case> calls = std::exchange(earlier.before, {});
      calls.push_back(std::move(earlier));
      for (Case& call : calls) {
        if (is_similar) similar.push_back(call);
        if (elements_of(call) <= most_frozen) all.push_back(std::move(call));
      }
    }
    std::optional<Failing> best;
    const auto fails_after = [&](std::span<const Case> calls) {
      if (calls.empty() || prober_.expired()) return false;
      Case sequence = test;
      sequence.before.assign(calls.begin(), calls.end());
      Outcome outcome = fresh_(sequence);
      // An earlier call that fails was a case too, and has its own finding.
      if (outcome.failed() && outcome.earlier_call < 0) {
        best = {std::move(sequence), std::move(outcome)};
      }
      return best && best->test.before.size() == calls.size();
    };
    // Calls of other ops come last: they would make the finding depend on those ops' faults.
    std::vector<Case> own;
    std::ranges::copy_if(all, std::back_inserter(own),
                         [&](const Case& call) { return call.op == test.op; });
    if (!fails_after(similar) && !fails_after(own) &&
        (own.size() == all.size() || !fails_after(all))) {
      return std::nullopt;
    }
    while (best && best->test.before.size() > 1) {
      const std::vector<Case> calls = best->test.before;
      const std::span<const Case> whole(calls);
      const std::size_t half = calls.size() / 2;
      if (!fails_after(whole.first(half)) && !fails_after(whole.subspan(half))) break;
    }
    return best;
  }

  Triage after_others(const Failing& failing) const {
    const auto is_alike = alike(failing.outcome.kind);
    const bool in_last_call = failing.outcome.earlier_call < 0;
    Experiment experiment(op_, domain_, fresh_, [&](const Outcome& one) {
      return is_alike(one) && (!in_last_call || one.earlier_call < 0);
    });
    Shrunk smallest = shrink(experiment, failing, prober_.shrink_expired);
    // What matters is how the calls differ, which no feature of the last one says.
    return {std::move(smallest.test),
            as_unstable(smallest.outcome),
            {{}, "fails only after an earlier call"}};
  }

  const OpSpec& op_;
  const Domain& domain_;
  const Prober& prober_;
  std::function<Outcome(const Case&)> fresh_;
};

}  // namespace

std::string without_only(std::string text) {
  constexpr std::string_view only = "only ";
  const std::size_t place = text.find("only when");
  return place == std::string::npos ? text : text.erase(place, only.size());
}

Triage triage(const OpSpec& op, const Domain& domain, const Case& failing, const Outcome& outcome,
              const History& history, const Prober& prober) {
  Prober own = prober;
  own.run = blind_to_other_ops(prober.run);
  if (prober.run_fresh) own.run_fresh = blind_to_other_ops(prober.run_fresh);
  return Triager(op, domain, own).run(failing, outcome, history);
}

}  // namespace opcert
