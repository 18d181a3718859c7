#include <opcert/harness/execution/pass.h>

#include <new>
#include <utility>

namespace opcert::detail {
namespace {

constexpr std::int64_t most_calls = 512;
constexpr std::int64_t most_bytes = batch_bytes - 64 * kib;
constexpr int most_mappings = 64;

// Of results whose expected values are worked out before the call.
constexpr std::int64_t most_foreseen = std::int64_t{1} << 20;
constexpr std::int64_t most_foreseen_for_one_call = std::int64_t{1} << 16;

// Another core has made the trial, and building it would wait for one line after another.
void prefetch(const Trial& trial) {
  const auto fetch = [](const auto& items) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(items));
    for (std::size_t at = 0; at < std::min<std::size_t>(bytes.size(), 1024); at += 64) {
      __builtin_prefetch(&bytes[at]);
    }
  };
  fetch(trial.blocks);
  fetch(trial.block_of);
  fetch(trial.slots);
  fetch(trial.values);
  fetch(trial.inference.results);
  fetch(trial.test->inputs);
  fetch(trial.test->outs);
  if (trial.attrs.begin() != trial.attrs.end()) __builtin_prefetch(&*trial.attrs.begin());
}

}  // namespace

Pass::Pass(Rig& rig, Admission& admission, std::span<const Case> cases, Crew* crew)
    : rig_(rig),
      admission_(admission),
      scrutiny_(rig, admission),
      cases_(cases),
      crew_(crew),
      packs_(crew != nullptr && !rig.target().runtime.is_host()),
      outcomes_(cases.size()),
      trials_(cases.size()),
      lookahead_(cases, crew, packs_, [this](std::int64_t index) { admit(index); }) {
  rig_.use(crew);
}

std::vector<Outcome> Pass::run() && {
  rig_.report(Activity::Phase::harness, 0, std::ssize(cases_));
  for (const Case& test : cases_) admission_.learn(test);
  for (std::int64_t index = 0; index < std::ssize(cases_); ++index) {
    lookahead_.await(index);
    if (trials_[index]) place(*trials_[index]);
  }
  launch();
  conclude(true);
  return std::move(outcomes_);
}

// On any thread. The reference is asked now if the backend's thread would else have to wait for it,
// or if the answer serves several calls.
void Pass::admit(std::int64_t index) {
  std::unique_ptr<Trial> trial = admission_.admit(cases_[index], index, outcomes_[index]);
  if (!trial) return;
  const Case& test = *trial->test;
  const bool ahead = has_helpers(crew_) && cases_.size() > 1;
  if (test.repeats > 1 || scrutiny_.wants_stream_rounds(test) || (ahead && !test.before.empty())) {
    trial->foresee(most_foreseen);
  } else if (ahead && !packs_) {
    trial->foresee(most_foreseen_for_one_call);
  }
  // More of them, as triage makes, are not held all at once.
  if (ahead && test.before.size() <= 2) {
    for (const Case& earlier : test.before) {
      Trial::Earlier& call = trial->before.emplace_back();
      call.trial = admission_.admit(earlier, index, call.outcome);
      if (call.trial) call.trial->foresee(most_foreseen);
    }
  }
  trials_[index] = std::move(trial);
}

bool Pass::is_plain(const Trial& trial) const {
  return cases_.size() > 1 && trial.test->before.empty() &&
         !scrutiny_.wants_stream_rounds(*trial.test);
}

bool Pass::fits_a_batch(const Trial& trial) const {
  const int repeats = trial.test->repeats;
  if (!is_plain(trial) || trial.sparse || trial.weight > batch_bytes / 2 / repeats) return false;
  if (!packs_) return repeats == 1 && trial.own_mappings == 0;
  return repeats <= most_calls && repeats * trial.own_mappings <= most_mappings;
}

void Pass::place(Trial& trial) {
  const int repeats = trial.test->repeats;
  if (has_helpers(crew_)) prefetch(trial);
  const bool fits = fits_a_batch(trial);
  if (!fits || std::ssize(open_.calls) + repeats > most_calls ||
      open_bytes_ + repeats * trial.weight > most_bytes ||
      open_mappings_ + repeats * trial.own_mappings > most_mappings) {
    launch();
  }
  if (fits) {
    open_.calls.insert(open_.calls.end(), repeats, &trial);
    open_bytes_ += repeats * trial.weight;
    open_mappings_ += repeats * trial.own_mappings;
  } else if (is_plain(trial) && repeats == 1) {
    open_ = {.calls = {&trial}, .lone = true};
    launch();
  } else {
    // A lone case is being replayed or shrunk, and must show all that it showed among others.
    const Round round = cases_.size() == 1 ? Round::watchful : Round::plain;
    settle(outcomes_[trial.index], scrutiny_.run_sequence(trial, round));
    discard(trial.index);
  }
}

// Usually in one round. All rounds but the last are judged at once, since they lacked memory.
void Pass::launch() {
  if (open_.calls.empty()) return;
  Batch& batch = launched_.emplace_back(std::exchange(open_, {}));
  open_bytes_ = 0;
  open_mappings_ = 0;
  for (std::size_t most = batch.calls.size(); batch.verdicts.size() < batch.calls.size();) {
    const Trials rest = Trials(batch.calls).subspan(batch.verdicts.size());
    try {
      batch.flight = rig_.launch(rest.first(std::min(most, rest.size())));
    } catch (const NoRoom& error) {
      if (most == 1) batch.verdicts.push_back({not_run(error.what())});
      most = std::max<std::size_t>(most / 2, 1);
      continue;
    } catch (const std::bad_alloc&) {
      if (!batch.lone) throw;
      batch.verdicts.push_back({not_run("the host ran out of memory")});
      break;
    }
    if (batch.flight->verdicts.size() == rest.size()) break;
    land(batch);
  }
  conclude(false);
}

void Pass::land(Batch& batch) {
  const std::shared_ptr<Flight> flight = std::exchange(batch.flight, nullptr);
  if (!flight) return;
  std::vector<Verdict>& verdicts = flight->verdicts;
  try {
    flight->judging.finish();
  } catch (const std::bad_alloc&) {
    if (!batch.lone) throw;
    verdicts = {{not_run("the host ran out of memory")}};
  }
  const Trials calls = Trials(batch.calls).subspan(batch.verdicts.size(), verdicts.size());
  if (batch.lone) {
    scrutiny_.rule_out_building(*calls.front(), verdicts.front());
    scrutiny_.rule_out_chance(*calls.front(), verdicts.front());
  } else {
    scrutiny_.assign_blame(calls, verdicts);
  }
  if (batch.verdicts.empty()) return batch.verdicts.swap(verdicts);
  std::ranges::move(verdicts, std::back_inserter(batch.verdicts));
}

// The oldest batches: all, or as far as they are judged.
void Pass::conclude(bool all) {
  for (; !launched_.empty(); launched_.pop_front()) {
    Batch& batch = launched_.front();
    if (!all && batch.flight && !batch.flight->judging.is_done()) return;
    land(batch);
    for (std::size_t call = 0; call < batch.calls.size();) {
      const Trial& trial = *batch.calls[call];
      const int repeats = trial.test->repeats;
      settle(outcomes_[trial.index], of_repeats(std::span(batch.verdicts).subspan(call, repeats)));
      call += repeats;
      discard(trial.index);
    }
  }
}

// Freeing what other threads have made is slow enough to hold up the device.
void Pass::discard(std::int64_t index) {
  if (!rig_.overlaps() || cases_.size() == 1) return trials_[index].reset();
  spent_.push_back(index);
  spent_bytes_ += trials_[index]->weight;
  if (spent_.size() < 128 && spent_bytes_ < 2 * batch_bytes) return;
  spent_bytes_ = 0;
  discarding_.push_back(crew_->start(1, 0, [this, spent = std::exchange(spent_, {})](auto) {
    for (const std::int64_t one : spent) trials_[one].reset();
  }));
  // The crew may be far behind, and memory must not grow meanwhile.
  if (discarding_.size() <= 32) return;
  discarding_.front().join();
  discarding_.pop_front();
}

}  // namespace opcert::detail
