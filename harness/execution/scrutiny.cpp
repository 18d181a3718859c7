#include <opcert/harness/execution/scrutiny.h>

#include <opcert/specs/strfmt.h>

#include <array>
#include <new>

namespace opcert::detail {
namespace {

// The same failure, as a sign of another kind of fault.
Outcome relabelled(Outcome outcome, Kind kind, const std::string& circumstance) {
  const std::string detail = outcome.message.empty() ? "" : ": " + outcome.message;
  outcome.message = strfmt("{} ({}{})", circumstance, name(outcome.kind), detail);
  outcome.kind = kind;
  return outcome;
}

// Whether a neighbour's wild write can bring this about.
bool may_be_damage(const Outcome& outcome) {
  constexpr std::array kinds{Kind::stray_write,      Kind::stray_read,  Kind::input_modified,
                             Kind::unwritten_output, Kind::wrong_value, Kind::inaccurate,
                             Kind::wrong_zero_sign};
  return outcome.failed() && std::ranges::find(kinds, outcome.kind) != kinds.end();
}

// Inputs that were built wrongly show as changed, or as a wrong result if the call overwrites them.
bool may_be_bad_building(const Outcome& outcome, const Trial& trial) {
  if (!may_be_damage(outcome)) return false;
  if (outcome.kind == Kind::stray_write || outcome.kind == Kind::input_modified) return true;
  return std::ranges::any_of(trial.slots, [&](const Trial::Slot& slot) {
    return std::ranges::find(trial.block_of, slot.block) - trial.block_of.begin() <
           std::ssize(trial.test->inputs);
  });
}

// Whether running alone showed at least as grave a fault as the batch did.
bool confirms(const Outcome& alone, const Outcome& batched) {
  return alone.failed() && (severity(alone.kind) != Severity::pedantic ||
                            severity(batched.kind) == Severity::pedantic);
}

// The index in the window of the result's element at `position`; -1 if it lies outside.
std::int64_t window_index(const Mismatch& mismatch, const Dims& position) {
  std::int64_t at = 0;
  for (int dim = 0; dim < mismatch.shape.size(); ++dim) {
    const std::int64_t along = position[dim] - mismatch.window_origin[dim];
    if (along < 0 || along >= mismatch.window_shape[dim]) return -1;
    at = at * mismatch.window_shape[dim] + along;
  }
  return at;
}

// Whether the element that one run took for unwritten changed with the poison in another.
bool follows_poison(const Mismatch& one, const Mismatch& other) {
  if (one.result != other.result) return false;
  const std::int64_t there = window_index(other, one.first);
  return there >= 0 &&
         one.window_got.slice(window_index(one, one.first), 1) != other.window_got.slice(there, 1);
}

// For an outcome that points at an element as unwritten.
void call_wrong(Outcome& outcome) {
  if (!outcome.mismatch) return;
  Mismatch& mismatch = *outcome.mismatch;
  const std::int64_t at = window_index(mismatch, mismatch.first);
  mismatch.got = to_string(mismatch.window_got.get(at), mismatch.window_got.dtype());
  outcome.kind = Kind::wrong_value;
  outcome.message = strfmt("{} of {} elements are wrong", mismatch.count, mismatch.shape.product());
}

}  // namespace

void settle(Outcome& outcome, Outcome&& backends) {
  if (&graver(backends, outcome) == &backends) outcome = std::move(backends);
}

Outcome of_repeats(std::span<Verdict> verdicts) {
  Outcome outcome = std::move(verdicts.front().outcome);
  if (!outcome.passed() && !outcome.failed()) return outcome;
  int passes = outcome.passed() ? 1 : 0;
  for (Verdict& next : verdicts.subspan(1)) {
    passes += next.outcome.passed() ? 1 : 0;
    if (outcome.passed() || &graver(outcome, next.outcome) != &outcome) {
      outcome = std::move(next.outcome);
    }
  }
  if (!outcome.failed() || passes == 0 || outcome.kind == Kind::unstable) return outcome;
  return relabelled(outcome, Kind::unstable,
                    strfmt("passed only {} of {} times", passes, verdicts.size()));
}

void Scrutiny::rule_out_building(const Trial& trial, const Verdict& verdict) {
  if (may_be_bad_building(verdict.outcome, trial)) rig_.check_building(trial);
}

void Scrutiny::rule_out_chance(const Trial& trial, Verdict& verdict) {
  bool moved = false;
  for (const int step : {1, 2}) {
    const Outcome& first = verdict.outcome;
    if (!first.failed() || first.kind != Kind::unwritten_output || !first.mismatch) return;
    if (size_of(first.mismatch->window_got.dtype()) > 2) return;
    Outcome unused;
    const std::unique_ptr<Trial> repoisoned =
        admission_.admit(*trial.test, trial.index, unused, step);
    if (!repoisoned) return;
    Outcome second = run_once(*repoisoned, Round::plain).outcome;
    if (!second.failed() || !second.mismatch) continue;
    if (second.kind > first.kind) {
      verdict.outcome = std::move(second);
    } else if (second.kind == first.kind && second.mismatch->first != first.mismatch->first) {
      // The first may also move because a wide bound admits one poison and not another.
      if (follows_poison(*first.mismatch, *second.mismatch)) return;
      moved = true;
    }
  }
  // Among many wrong values, one or another equals each poison.
  if (moved && verdict.outcome.kind == Kind::unwritten_output) call_wrong(verdict.outcome);
}

Verdict Scrutiny::run_once(const Trial& trial, Round round) {
  try {
    const Trial* const only = &trial;
    return std::move(rig_.run({&only, 1}, round).front());
  } catch (const NoRoom& error) {
    return {not_run(error.what())};
  } catch (const std::bad_alloc&) {
    return {not_run("the host ran out of memory")};
  }
}

Verdict Scrutiny::run_alone(const Trial& trial, Round round) {
  Verdict verdict = run_once(trial, round);
  rule_out_building(trial, verdict);
  rule_out_chance(trial, verdict);
  return verdict;
}

Outcome Scrutiny::run_repeats(const Trial& trial, Round round) {
  Verdict first = run_alone(trial, round);
  const bool judged = first.outcome.passed() || first.outcome.failed();
  if (!judged || trial.test->repeats <= 1) return std::move(first.outcome);
  std::vector<Verdict> verdicts{std::move(first)};
  while (std::ssize(verdicts) < trial.test->repeats) verdicts.push_back(run_alone(trial, round));
  return of_repeats(verdicts);
}

Outcome Scrutiny::run_checks(const Trial& trial, Round round) {
  Outcome outcome = run_repeats(trial, round);
  // A pedantic fault, such as the sign of a zero, must not hide a wrong stream.
  const auto is_grave = [](const Outcome& it) {
    return it.failed() && severity(it.kind) != Severity::pedantic;
  };
  if (!wants_stream_rounds(*trial.test) || is_grave(outcome)) return outcome;
  if (!outcome.passed() && !outcome.failed()) return outcome;
  for (const Round late : rig_.stream_rounds()) {
    const Outcome on_stream = run_alone(trial, late).outcome;
    if (!is_grave(on_stream)) continue;
    // A kernel that fails at times would do so here too.
    if (const Outcome again = run_alone(trial, round).outcome; is_grave(again)) {
      return relabelled(again, Kind::unstable, "passed at first and failed later");
    }
    return relabelled(on_stream, Kind::wrong_stream,
                      late == Round::late_inputs
                          ? "fails when its inputs are still being written on the given stream"
                          : "fails when the default stream is busy");
  }
  return outcome;
}

Outcome Scrutiny::run_sequence(Trial& trial, Round round) {
  Outcome earlier;
  for (int number = 1; number <= std::ssize(trial.test->before); ++number) {
    Trial::Earlier before;
    if (trial.before.empty()) {
      before.trial = admission_.admit(trial.test->before[number - 1], trial.index, before.outcome);
    } else {
      before = std::move(trial.before[number - 1]);
    }
    Outcome& outcome = before.outcome;
    if (before.trial) settle(outcome, run_checks(*before.trial, round));
    if (earlier.failed() || outcome.passed() || outcome.status == Status::unsupported) continue;
    // Its operand and its mismatch would be taken for the main call's.
    earlier = {.status = outcome.status,
               .kind = outcome.kind,
               .message = strfmt("in earlier call {}, of {}: {}", number,
                                 trial.test->before[number - 1].op, outcome.message),
               .earlier_call = number - 1};
  }
  Outcome outcome = run_checks(trial, round);
  const bool stands =
      outcome.failed() || earlier.passed() || (!outcome.passed() && !earlier.failed());
  return stands ? outcome : earlier;
}

void Scrutiny::assign_blame(Trials trials, std::vector<Verdict>& verdicts) {
  std::vector<std::pair<std::size_t, Outcome>> unconfirmed;
  std::vector<std::size_t> others;
  bool has_culprit = false;
  if (std::ranges::none_of(verdicts, may_be_damage, &Verdict::outcome)) return;
  for (std::size_t i = 0; i < trials.size(); ++i) {
    if (!may_be_damage(verdicts[i].outcome)) {
      others.push_back(i);
      continue;
    }
    Verdict alone = run_alone(*trials[i], Round::watchful);
    has_culprit = has_culprit || alone.reaches_far;
    if (confirms(alone.outcome, verdicts[i].outcome)) {
      verdicts[i] = std::move(alone);
    } else {
      unconfirmed.emplace_back(i, std::move(alone.outcome));
    }
  }
  if (unconfirmed.empty()) return;
  for (const std::size_t i : others) {
    const Verdict alone = run_alone(*trials[i], Round::watchful);
    has_culprit = has_culprit || alone.reaches_far;
    verdicts[i].outcome = graver(verdicts[i].outcome, alone.outcome);
  }
  for (auto& [i, alone] : unconfirmed) {
    Outcome& outcome = verdicts[i].outcome;
    outcome = has_culprit ? std::move(alone)
                          : relabelled(std::move(outcome), Kind::unstable,
                                       "failed among other cases, but not when run again");
  }
}

}  // namespace opcert::detail
