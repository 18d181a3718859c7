#include <opcert/harness/execution/pipeline.h>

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

// Another core has made the prepared case, and building it would wait for one line after another.
void prefetch(const PreparedCase& prepared) {
  const auto fetch = [](const auto& items) {
    const std::span<const std::byte> bytes = std::as_bytes(std::span(items));
    for (std::size_t at = 0; at < std::min<std::size_t>(bytes.size(), 1024); at += 64) {
      __builtin_prefetch(&bytes[at]);
    }
  };
  fetch(prepared.blocks);
  fetch(prepared.block_of);
  fetch(prepared.slots);
  fetch(prepared.values);
  fetch(prepared.inference.results);
  fetch(prepared.test->inputs);
  fetch(prepared.test->outs);
  if (prepared.attrs.begin() != prepared.attrs.end()) __builtin_prefetch(&*prepared.attrs.begin());
}

}  // namespace

Pipeline::Pipeline(DeviceRunner& runner, Preparer& preparer, std::span<const Case> cases,
                   ThreadPool* pool)
    : runner_(runner),
      preparer_(preparer),
      rechecker_(runner, preparer),
      cases_(cases),
      pool_(pool),
      packs_(pool != nullptr && !runner.target().runtime.is_host()),
      outcomes_(cases.size()),
      prepared_cases_(cases.size()),
      lookahead_(cases, pool, packs_, [this](std::int64_t index) { prepare(index); }) {
  runner_.use(pool);
}

std::vector<Outcome> Pipeline::run() && {
  runner_.report(Activity::Phase::harness, 0, std::ssize(cases_));
  for (const Case& test : cases_) preparer_.learn(test);
  for (std::int64_t index = 0; index < std::ssize(cases_); ++index) {
    lookahead_.await(index);
    if (prepared_cases_[index]) place(*prepared_cases_[index]);
  }
  launch();
  conclude(true);
  return std::move(outcomes_);
}

// On any thread. The reference is asked now if the backend's thread would else have to wait for it,
// or if the answer serves several calls.
void Pipeline::prepare(std::int64_t index) {
  std::unique_ptr<PreparedCase> prepared =
      preparer_.prepare(cases_[index], index, outcomes_[index]);
  if (!prepared) return;
  const Case& test = *prepared->test;
  const bool ahead = has_helpers(pool_) && cases_.size() > 1;
  if (test.repeats > 1 || rechecker_.wants_stream_modes(test) || (ahead && !test.before.empty())) {
    prepared->foresee(most_foreseen);
  } else if (ahead && !packs_) {
    prepared->foresee(most_foreseen_for_one_call);
  }
  // More of them, as triage makes, are not held all at once.
  if (ahead && test.before.size() <= 2) {
    for (const Case& earlier : test.before) {
      PreparedCase::Earlier& call = prepared->before.emplace_back();
      call.prepared = preparer_.prepare(earlier, index, call.outcome);
      if (call.prepared) call.prepared->foresee(most_foreseen);
    }
  }
  prepared_cases_[index] = std::move(prepared);
}

bool Pipeline::is_plain(const PreparedCase& prepared) const {
  return cases_.size() > 1 && prepared.test->before.empty() &&
         !rechecker_.wants_stream_modes(*prepared.test);
}

bool Pipeline::fits_a_batch(const PreparedCase& prepared) const {
  const int repeats = prepared.test->repeats;
  if (!is_plain(prepared) || prepared.sparse || prepared.weight > batch_bytes / 2 / repeats)
    return false;
  if (!packs_) return repeats == 1 && prepared.own_mappings == 0;
  return repeats <= most_calls && repeats * prepared.own_mappings <= most_mappings;
}

void Pipeline::place(PreparedCase& prepared) {
  const int repeats = prepared.test->repeats;
  if (has_helpers(pool_)) prefetch(prepared);
  const bool fits = fits_a_batch(prepared);
  if (!fits || std::ssize(open_.calls) + repeats > most_calls ||
      open_bytes_ + repeats * prepared.weight > most_bytes ||
      open_mappings_ + repeats * prepared.own_mappings > most_mappings) {
    launch();
  }
  if (fits) {
    open_.calls.insert(open_.calls.end(), repeats, &prepared);
    open_bytes_ += repeats * prepared.weight;
    open_mappings_ += repeats * prepared.own_mappings;
  } else if (is_plain(prepared) && repeats == 1) {
    open_ = {.calls = {&prepared}, .lone = true};
    launch();
  } else {
    // A lone case is being replayed or shrunk, and must show all that it showed among others.
    const CallMode mode = cases_.size() == 1 ? CallMode::watchful : CallMode::plain;
    settle(outcomes_[prepared.index], rechecker_.run_sequence(prepared, mode));
    discard(prepared.index);
  }
}

// Usually in one round. All rounds but the last are judged at once, since they lacked memory.
void Pipeline::launch() {
  if (open_.calls.empty()) return;
  Batch& batch = launched_.emplace_back(std::exchange(open_, {}));
  open_bytes_ = 0;
  open_mappings_ = 0;
  for (std::size_t most = batch.calls.size(); batch.call_outcomes.size() < batch.calls.size();) {
    const PreparedCases rest = PreparedCases(batch.calls).subspan(batch.call_outcomes.size());
    try {
      batch.pending = runner_.launch(rest.first(std::min(most, rest.size())));
    } catch (const NoRoom& error) {
      if (most == 1) batch.call_outcomes.push_back({not_run(error.what())});
      most = std::max<std::size_t>(most / 2, 1);
      continue;
    } catch (const std::bad_alloc&) {
      if (!batch.lone) throw;
      batch.call_outcomes.push_back({not_run("the host ran out of memory")});
      break;
    }
    if (batch.pending->call_outcomes.size() == rest.size()) break;
    land(batch);
  }
  conclude(false);
}

void Pipeline::land(Batch& batch) {
  const std::shared_ptr<PendingBatch> pending = std::exchange(batch.pending, nullptr);
  if (!pending) return;
  std::vector<CallOutcome>& call_outcomes = pending->call_outcomes;
  try {
    pending->judging.finish();
  } catch (const std::bad_alloc&) {
    if (!batch.lone) throw;
    call_outcomes = {{not_run("the host ran out of memory")}};
  }
  const PreparedCases calls =
      PreparedCases(batch.calls).subspan(batch.call_outcomes.size(), call_outcomes.size());
  if (batch.lone) {
    rechecker_.rule_out_building(*calls.front(), call_outcomes.front());
    rechecker_.rule_out_chance(*calls.front(), call_outcomes.front());
  } else {
    rechecker_.assign_blame(calls, call_outcomes);
  }
  if (batch.call_outcomes.empty()) return batch.call_outcomes.swap(call_outcomes);
  std::ranges::move(call_outcomes, std::back_inserter(batch.call_outcomes));
}

// The oldest batches: all, or as far as they are judged.
void Pipeline::conclude(bool all) {
  for (; !launched_.empty(); launched_.pop_front()) {
    Batch& batch = launched_.front();
    if (!all && batch.pending && !batch.pending->judging.is_done()) return;
    land(batch);
    for (std::size_t call = 0; call < batch.calls.size();) {
      const PreparedCase& prepared = *batch.calls[call];
      const int repeats = prepared.test->repeats;
      settle(outcomes_[prepared.index],
             of_repeats(std::span(batch.call_outcomes).subspan(call, repeats)));
      call += repeats;
      discard(prepared.index);
    }
  }
}

// Freeing what other threads have made is slow enough to hold up the device.
void Pipeline::discard(std::int64_t index) {
  if (!runner_.overlaps() || cases_.size() == 1) return prepared_cases_[index].reset();
  spent_.push_back(index);
  spent_bytes_ += prepared_cases_[index]->weight;
  if (spent_.size() < 128 && spent_bytes_ < 2 * batch_bytes) return;
  spent_bytes_ = 0;
  discarding_.push_back(pool_->start(1, 0, [this, spent = std::exchange(spent_, {})](auto) {
    for (const std::int64_t one : spent) prepared_cases_[one].reset();
  }));
  // The pool may be far behind, and memory must not grow meanwhile.
  if (discarding_.size() <= 32) return;
  discarding_.front().join();
  discarding_.pop_front();
}

}  // namespace opcert::detail
