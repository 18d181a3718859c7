#include <opcert/harness/execution/rechecker.h>

#include <opcert/specs/random.h>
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
bool may_be_bad_building(const Outcome& outcome, const PreparedCase& prepared) {
  if (!may_be_damage(outcome)) return false;
  if (outcome.kind == Kind::stray_write || outcome.kind == Kind::input_modified) return true;
  return std::ranges::any_of(prepared.slots, [&](const PreparedCase::Slot& slot) {
    return std::ranges::find(prepared.block_of, slot.block) - prepared.block_of.begin() <
           std::ssize(prepared.test->inputs);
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

Outcome of_repeats(std::span<CallOutcome> call_outcomes) {
  Outcome outcome = std::move(call_outcomes.front().outcome);
  if (!outcome.passed() && !outcome.failed()) return outcome;
  int passes = outcome.passed() ? 1 : 0;
  for (CallOutcome& next : call_outcomes.subspan(1)) {
    passes += next.outcome.passed() ? 1 : 0;
    if (outcome.passed() || &graver(outcome, next.outcome) != &outcome) {
      outcome = std::move(next.outcome);
    }
  }
  if (!outcome.failed() || passes == 0 || outcome.kind == Kind::unstable) return outcome;
  return relabelled(outcome, Kind::unstable,
                    strfmt("passed only {} of {} times", passes, call_outcomes.size()));
}

void Rechecker::rule_out_building(const PreparedCase& prepared, const CallOutcome& call_outcome) {
  if (may_be_bad_building(call_outcome.outcome, prepared)) runner_.check_building(prepared);
}

void Rechecker::redraw(const PreparedCase& prepared, Outcome& outcome) {
  constexpr int fresh_draws = 2;
  Case test = *prepared.test;
  test.before.clear();
  test.expect.reset();
  for (int draw = 0; draw < fresh_draws && outcome.is_statistical; ++draw) {
    bool changed = false;
    for (std::size_t i = 0; i < prepared.values.size(); ++i) {
      if (prepared.values[i].random_count() == 0) continue;
      test.inputs[i].data.seed = derive_seed(test.inputs[i].data.seed, i);
      changed = true;
    }
    Outcome unused;
    const std::unique_ptr<PreparedCase> fresh =
        changed ? preparer_.prepare(test, prepared.index, unused) : nullptr;
    if (!fresh) return;
    Outcome again = run_once(*fresh, CallMode::plain).outcome;
    if (again.failed() && again.kind == Kind::inaccurate) outcome.kind = Kind::inaccurate;
    if (again.passed()) outcome = std::move(again);
  }
}

void Rechecker::rule_out_chance(const PreparedCase& prepared, CallOutcome& call_outcome) {
  if (call_outcome.outcome.is_statistical) return redraw(prepared, call_outcome.outcome);
  bool moved = false;
  for (const int step : {1, 2}) {
    const Outcome& first = call_outcome.outcome;
    if (!first.failed() || first.kind != Kind::unwritten_output || !first.mismatch) return;
    if (size_of(first.mismatch->window_got.dtype()) > 2) return;
    Outcome unused;
    const std::unique_ptr<PreparedCase> repoisoned =
        preparer_.prepare(*prepared.test, prepared.index, unused, step);
    if (!repoisoned) return;
    Outcome second = run_once(*repoisoned, CallMode::plain).outcome;
    if (!second.failed() || !second.mismatch) continue;
    if (second.kind > first.kind) {
      call_outcome.outcome = std::move(second);
    } else if (second.kind == first.kind && second.mismatch->first != first.mismatch->first) {
      // The first may also move because a wide bound admits one poison and not another.
      if (follows_poison(*first.mismatch, *second.mismatch)) return;
      moved = true;
    }
  }
  // Among many wrong values, one or another equals each poison.
  if (moved && call_outcome.outcome.kind == Kind::unwritten_output)
    call_wrong(call_outcome.outcome);
}

CallOutcome Rechecker::run_once(const PreparedCase& prepared, CallMode mode) {
  try {
    const PreparedCase* const only = &prepared;
    return std::move(runner_.run({&only, 1}, mode).front());
  } catch (const NoRoom& error) {
    return {not_run(error.what())};
  } catch (const std::bad_alloc&) {
    return {not_run("the host ran out of memory")};
  }
}

CallOutcome Rechecker::run_alone(const PreparedCase& prepared, CallMode mode) {
  CallOutcome call_outcome = run_once(prepared, mode);
  rule_out_building(prepared, call_outcome);
  rule_out_chance(prepared, call_outcome);
  return call_outcome;
}

Outcome Rechecker::run_repeats(const PreparedCase& prepared, CallMode mode) {
  CallOutcome first = run_alone(prepared, mode);
  const bool judged = first.outcome.passed() || first.outcome.failed();
  if (!judged || prepared.test->repeats <= 1) return std::move(first.outcome);
  std::vector<CallOutcome> call_outcomes{std::move(first)};
  while (std::ssize(call_outcomes) < prepared.test->repeats)
    call_outcomes.push_back(run_alone(prepared, mode));
  return of_repeats(call_outcomes);
}

Outcome Rechecker::run_checks(const PreparedCase& prepared, CallMode mode) {
  Outcome outcome = run_repeats(prepared, mode);
  // A pedantic fault, such as the sign of a zero, must not hide a wrong stream.
  const auto is_grave = [](const Outcome& it) {
    return it.failed() && severity(it.kind) != Severity::pedantic;
  };
  if (!wants_stream_modes(*prepared.test) || is_grave(outcome)) return outcome;
  if (!outcome.passed() && !outcome.failed()) return outcome;
  for (const CallMode late : runner_.stream_modes()) {
    const Outcome on_stream = run_alone(prepared, late).outcome;
    if (!is_grave(on_stream)) continue;
    // A kernel that fails at times would do so here too.
    if (const Outcome again = run_alone(prepared, mode).outcome; is_grave(again)) {
      return relabelled(again, Kind::unstable, "passed at first and failed later");
    }
    return relabelled(on_stream, Kind::wrong_stream,
                      late == CallMode::late_inputs
                          ? "fails when its inputs are still being written on the given stream"
                          : "fails when the default stream is busy");
  }
  return outcome;
}

Outcome Rechecker::run_sequence(PreparedCase& prepared, CallMode mode) {
  Outcome earlier;
  for (int number = 1; number <= std::ssize(prepared.test->before); ++number) {
    PreparedCase::Earlier before;
    if (prepared.before.empty()) {
      before.prepared =
          preparer_.prepare(prepared.test->before[number - 1], prepared.index, before.outcome);
    } else {
      before = std::move(prepared.before[number - 1]);
    }
    Outcome& outcome = before.outcome;
    if (before.prepared) settle(outcome, run_checks(*before.prepared, mode));
    if (earlier.failed() || outcome.passed() || outcome.status == Status::unsupported) continue;
    // Its operand and its mismatch would be taken for the main call's.
    earlier = {.status = outcome.status,
               .kind = outcome.kind,
               .message = strfmt("in earlier call {}, of {}: {}", number,
                                 prepared.test->before[number - 1].op, outcome.message),
               .earlier_call = number - 1};
  }
  Outcome outcome = run_checks(prepared, mode);
  const bool stands =
      outcome.failed() || earlier.passed() || (!outcome.passed() && !earlier.failed());
  return stands ? outcome : earlier;
}

void Rechecker::assign_blame(PreparedCases prepared_cases,
                             std::vector<CallOutcome>& call_outcomes) {
  std::vector<std::pair<std::size_t, Outcome>> unconfirmed;
  std::vector<std::size_t> others;
  bool has_culprit = false;
  if (std::ranges::none_of(call_outcomes, may_be_damage, &CallOutcome::outcome)) return;
  for (std::size_t i = 0; i < prepared_cases.size(); ++i) {
    if (!may_be_damage(call_outcomes[i].outcome)) {
      others.push_back(i);
      continue;
    }
    const Outcome& batched = call_outcomes[i].outcome;
    CallOutcome alone = run_once(*prepared_cases[i], CallMode::watchful);
    // Compared now, since with other poison the same failure may turn out milder.
    const bool confirmed = batched.is_statistical || confirms(alone.outcome, batched);
    rule_out_building(*prepared_cases[i], alone);
    rule_out_chance(*prepared_cases[i], alone);
    has_culprit = has_culprit || alone.reaches_far;
    if (confirmed) {
      call_outcomes[i] = std::move(alone);
    } else {
      unconfirmed.emplace_back(i, std::move(alone.outcome));
    }
  }
  if (unconfirmed.empty()) return;
  for (const std::size_t i : others) {
    const CallOutcome alone = run_alone(*prepared_cases[i], CallMode::watchful);
    has_culprit = has_culprit || alone.reaches_far;
    call_outcomes[i].outcome = graver(call_outcomes[i].outcome, alone.outcome);
  }
  for (auto& [i, alone] : unconfirmed) {
    Outcome& outcome = call_outcomes[i].outcome;
    outcome = has_culprit ? std::move(alone)
                          : relabelled(std::move(outcome), Kind::unstable,
                                       "failed among other cases, but not when run again");
  }
}

}  // namespace opcert::detail
