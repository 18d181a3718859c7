#include <opcert/harness/executor.h>

#include <opcert/harness/device/traps.h>
#include <opcert/harness/execution/rig.h>
#include <opcert/harness/judge.h>
#include <opcert/specs/strfmt.h>

#include <new>
#include <unordered_map>

namespace opcert {
namespace {

using detail::NoRoom;
using detail::Round;
using detail::Trial;
using detail::Verdict;

constexpr std::size_t most_batched = 512;

Outcome not_run(const char* why) { return {.status = Status::not_run, .message = why}; }
Outcome unsupported(std::string why) {
  return {.status = Status::unsupported, .message = std::move(why)};
}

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

}  // namespace

class Executor::Impl {
 public:
  Impl(const Catalogue& ops, Backend kernels, ExecutorOptions options)
      : catalogue(ops),
        backend(std::move(kernels)),
        options_(std::move(options)),
        rig_(backend, options_) {}

  std::vector<Outcome> run(std::span<const Case> cases) {
    const detail::TrapScope traps;
    std::vector<Outcome> outcomes(cases.size());
    // A lone case is being replayed or shrunk, and must show all that it showed among others.
    const Round lone_round = cases.size() == 1 ? Round::watchful : Round::plain;
    batch_.clear();
    std::int64_t bytes = 0;
    for (std::int64_t index = 0; index < std::ssize(cases); ++index) {
      const Case& test = cases[index];
      rig_.report(Activity::Phase::harness, index, 1);
      std::optional<Trial> trial = admit(test, index, outcomes[index]);
      if (!trial) continue;
      const bool alone = cases.size() == 1 || !trial->batchable || test.repeats > 1 ||
                         !test.before.empty() || wants_stream_rounds(test);
      if (alone || batch_.size() == most_batched ||
          bytes + trial->weight > detail::batch_bytes - 64 * detail::kib) {
        run_batch(outcomes);
        bytes = 0;
      }
      if (alone) {
        settle(outcomes[index], run_sequence(*trial, lone_round));
      } else {
        bytes += trial->weight;
        batch_.push_back(std::move(*trial));
      }
    }
    run_batch(outcomes);
    return outcomes;
  }

  std::optional<Domain> domain(const OpSpec& op) const {
    const std::optional<Domain> own = backend.domain(op.name);
    return own ? std::optional(intersect(op.domain, *own)) : std::nullopt;
  }

  std::vector<std::string> checks_not_made() const {
    std::vector<std::string> checks;
    if (!rig_.target().guard_pages) checks.emplace_back(name(Kind::stray_read));
    if (rig_.stream_rounds().empty()) checks.emplace_back(name(Kind::wrong_stream));
    return checks;
  }

  const Catalogue& catalogue;
  const Backend backend;

 private:
  struct Known {
    const Op* op;
    std::optional<Domain> domain;
    Accuracy accuracy;
  };

  const Known& known(const std::string& name) {
    if (const auto it = known_.find(name); it != known_.end()) return it->second;
    const Op& op = catalogue.at(name);
    const auto own = options_.op_accuracy.find(name);
    const Accuracy accuracy = own == options_.op_accuracy.end() ? options_.accuracy : own->second;
    return known_.emplace(name, Known{&op, domain(op.spec), accuracy}).first->second;
  }

  bool wants_stream_rounds(const Case& test) const {
    return test.stream == StreamMode::delayed && !rig_.stream_rounds().empty();
  }

  std::optional<std::string> why_unsupported(const Trial& trial, const Known& op) const {
    if (!op.domain) return strfmt("the backend has no {}", trial.test->op);
    if ((backend.table().flags & OPCERT_PREALLOCATED) != 0 && trial.test->call == CallForm::fresh &&
        trial.inference.validity == Validity::invalid) {
      return "an invalid call has no results to preallocate";
    }
    if (options_.ignore_domain) return std::nullopt;
    const auto why = excludes(*op.domain, op.op->spec, *trial.test);
    return why ? std::optional("outside the domain: " + *why) : std::nullopt;
  }

  // The trial, if the backend is to see it. Leaves in `outcome` what is known without the backend.
  std::optional<Trial> admit(const Case& test, std::int64_t index, Outcome& outcome) {
    const Known& op = known(test.op);
    std::optional<Trial> trial(std::in_place, test, index, *op.op, op.accuracy);
    const std::optional<std::string> excluded = why_unsupported(*trial, op);
    if (excluded) outcome = unsupported(*excluded);
    if (excluded && !test.expect) return std::nullopt;
    try {
      const bool inside =
          op.domain && !(options_.ignore_domain && excludes(*op.domain, op.op->spec, test));
      trial->prepare(rig_.target(), inside ? op.domain->alignment : 1);
      if (test.expect) {
        outcome = detail::graver(outcome, check_claim(*test.expect, trial->inference,
                                                      op.op->reference, trial->reference_call()));
      }
      if (!excluded) return trial;
    } catch (const NoRoom& error) {
      if (!excluded) outcome = not_run(error.what());
    } catch (const std::bad_alloc&) {
      if (!excluded) outcome = not_run("the host ran out of memory");
    }
    return std::nullopt;
  }

  // Joins the backend's outcome with the claim's.
  static void settle(Outcome& outcome, Outcome&& backends) {
    if (&detail::graver(backends, outcome) == &backends) outcome = std::move(backends);
  }

  Verdict run_alone(const Trial& trial, Round round) {
    Verdict verdict;
    try {
      verdict = std::move(rig_.run({&trial, 1}, round).front());
    } catch (const NoRoom& error) {
      return {not_run(error.what())};
    } catch (const std::bad_alloc&) {
      return {not_run("the host ran out of memory")};
    }
    if (may_be_bad_building(verdict.outcome, trial)) rig_.check_building(trial);
    return verdict;
  }

  Outcome run_repeats(const Trial& trial, Round round) {
    Outcome outcome = run_alone(trial, round).outcome;
    int passes = outcome.passed() ? 1 : 0;
    const int repeats = outcome.passed() || outcome.failed() ? trial.test->repeats : 1;
    for (int repeat = 1; repeat < repeats; ++repeat) {
      const Outcome next = run_alone(trial, round).outcome;
      passes += next.passed() ? 1 : 0;
      outcome = outcome.passed() ? next : detail::graver(outcome, next);
    }
    if (!outcome.failed() || passes == 0) return outcome;
    return relabelled(outcome, Kind::unstable,
                      strfmt("passed only {} of {} times", passes, repeats));
  }

  Outcome run_checks(const Trial& trial, Round round) {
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

  // The case, after its earlier calls.
  Outcome run_sequence(const Trial& trial, Round round) {
    Outcome earlier;
    int number = 0;
    for (const Case& test : trial.test->before) {
      ++number;
      Outcome outcome;
      if (const auto before = admit(test, trial.index, outcome)) {
        settle(outcome, run_checks(*before, round));
      }
      if (earlier.failed() || outcome.passed() || outcome.status == Status::unsupported) continue;
      // Its operand and its mismatch would be taken for the main call's.
      earlier = {.status = outcome.status,
                 .kind = outcome.kind,
                 .message = strfmt("in earlier call {}: {}", number, outcome.message),
                 .earlier_call = number - 1};
    }
    Outcome outcome = run_checks(trial, round);
    const bool stands =
        outcome.failed() || earlier.passed() || (!outcome.passed() && !earlier.failed());
    return stands ? outcome : earlier;
  }

  void run_batch(std::vector<Outcome>& outcomes) {
    std::size_t most = batch_.size();
    for (std::span<const Trial> rest = batch_; !rest.empty();) {
      std::vector<Verdict> verdicts;
      try {
        verdicts = rig_.run(rest.first(std::min(most, rest.size())), Round::plain);
      } catch (const NoRoom& error) {
        if (most > 1) {
          most /= 2;
          continue;
        }
        verdicts.push_back({not_run(error.what())});
      }
      assign_blame(rest.first(verdicts.size()), verdicts);
      for (std::size_t i = 0; i < verdicts.size(); ++i) {
        settle(outcomes[rest[i].index], std::move(verdicts[i].outcome));
      }
      rest = rest.subspan(verdicts.size());
    }
    batch_.clear();
  }

  // Runs alone each case whose failure may be a neighbour's doing. One that then passes is cleared
  // only if some case of the batch is seen to write beyond its guard bands.
  void assign_blame(std::span<const Trial> trials, std::vector<Verdict>& verdicts) {
    std::vector<std::pair<std::size_t, Outcome>> unconfirmed;
    std::vector<std::size_t> others;
    bool has_culprit = false;
    if (std::ranges::none_of(verdicts, may_be_damage, &Verdict::outcome)) return;
    for (std::size_t i = 0; i < trials.size(); ++i) {
      if (!may_be_damage(verdicts[i].outcome)) {
        others.push_back(i);
        continue;
      }
      Verdict alone = run_alone(trials[i], Round::watchful);
      has_culprit = has_culprit || alone.reaches_far;
      if (confirms(alone.outcome, verdicts[i].outcome)) {
        verdicts[i] = std::move(alone);
      } else {
        unconfirmed.emplace_back(i, std::move(alone.outcome));
      }
    }
    if (unconfirmed.empty()) return;
    for (const std::size_t i : others) {
      const Verdict alone = run_alone(trials[i], Round::watchful);
      has_culprit = has_culprit || alone.reaches_far;
      verdicts[i].outcome = detail::graver(verdicts[i].outcome, alone.outcome);
    }
    for (auto& [i, alone] : unconfirmed) {
      Outcome& outcome = verdicts[i].outcome;
      outcome = has_culprit ? std::move(alone)
                            : relabelled(std::move(outcome), Kind::unstable,
                                         "failed among other cases, but not when run again");
    }
  }

  ExecutorOptions options_;
  detail::Rig rig_;
  std::unordered_map<std::string, Known> known_;
  std::vector<Trial> batch_;
};

Executor::Executor(const Catalogue& catalogue, Backend backend, ExecutorOptions options)
    : impl_(std::make_unique<Impl>(catalogue, std::move(backend), std::move(options))) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

std::vector<Outcome> Executor::run(std::span<const Case> cases) { return impl_->run(cases); }
Outcome Executor::run(const Case& test) { return std::move(impl_->run({&test, 1}).front()); }

const Backend& Executor::backend() const { return impl_->backend; }
const Catalogue& Executor::catalogue() const { return impl_->catalogue; }
std::optional<Domain> Executor::domain(const OpSpec& op) const { return impl_->domain(op); }
std::vector<std::string> Executor::checks_not_made() const { return impl_->checks_not_made(); }

}  // namespace opcert
