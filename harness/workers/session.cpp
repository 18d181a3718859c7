#include <opcert/harness/workers/session.h>

#include <opcert/harness/certificate/plan_summary.h>
#include <opcert/harness/execution/prepared_case.h>
#include <opcert/harness/workers/outside.h>
#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>
#include <opcert/specs/values.h>

#include <algorithm>
#include <set>
#include <utility>

namespace opcert::workers {
namespace {

using Phase = Activity::Phase;

// The executor holds no more of a batch at a time, beside its largest case.
constexpr std::int64_t most_elements_in_flight = std::int64_t{1} << 26;

void check_case(const Catalogue& catalogue, const Case& test) {
  const OpSpec& op = catalogue.at(test.op).spec;
  validate(test);
  const Inference inference = infer(op, test);
  // Larger data is generated, and so cannot contradict itself.
  constexpr std::int64_t most_elements = 1 << 22;
  if (element_count(test) <= most_elements) materialise(test);
  if (inference.validity != Validity::invalid) validate_indices(op, test);
  for (const Case& earlier : test.before) check_case(catalogue, earlier);
}

template <class Action>
void at_place(const std::string& place, Action action) {
  try {
    action();
  } catch (const Error& error) {
    throw Error(place.empty() ? error.what() : place + ": " + error.what());
  }
}

void count(OpReport& tally, const Case& test, const Outcome& outcome) {
  for (const Note& note : outcome.notes) ++tally.notes[note];
  const bool judged = outcome.failed() ? outcome.kind != Kind::accepted_invalid : outcome.judged;
  tally.judged += judged ? 1 : 0;
  if (outcome.failed()) return;
  Counts one;
  if (outcome.passed()) {
    one.passed = 1;
  } else {
    (outcome.status == Status::unsupported ? one.unsupported : one.not_run) = 1;
    ++tally.skipped[outcome.message];
  }
  tally.counts += one;
  tally.dtypes[main_dtype(test)] += one;
}

// A small call may have a huge result, which needs its time and memory too.
std::int64_t elements_with_results(const Catalogue& catalogue, const Case& test) {
  constexpr double most = 0x1p44;
  auto elements = static_cast<double>(element_count(test));
  if (test.call == CallForm::fresh) {
    validate(test);
    for (const ResultSpec& result : infer(catalogue.at(test.op).spec, test).results) {
      elements += static_cast<double>(result.shape.product());
    }
  }
  std::int64_t count = static_cast<std::int64_t>(std::min(elements, most));
  for (const Case& earlier : test.before)
    count = std::max(count, elements_with_results(catalogue, earlier));
  return count;
}

Case as_sequence(std::vector<Case> cases) {
  std::vector<Case> calls;
  for (Case& test : cases) {
    for (Case& earlier : std::exchange(test.before, {})) calls.push_back(std::move(earlier));
    calls.push_back(std::move(test));
  }
  Case last = std::move(calls.back());
  calls.pop_back();
  last.before = std::move(calls);
  return last;
}

}  // namespace

Session::Session(Setup setup, LoadedBackend loaded_backend, StatusPage& page)
    : setup_(std::move(setup)),
      catalogue_(std::move(loaded_backend.catalogue)),
      listed_(std::move(loaded_backend.listed)),
      page_(page),
      executor_(catalogue_, std::move(loaded_backend.backend),
                {.accuracy = setup_.accuracy,
                 .op_accuracy = setup_.op_accuracy,
                 .ignore_domain = setup_.probe_outside,
                 .watch = [this](const Activity& activity) { publish(activity); }}),
      rehearsal_(std::move(loaded_backend.rehearsal)) {
  if (rehearsal_) rehearsal_->watch_misses(page_.compiled);
}

Loaded Session::summary() const {
  Loaded loaded{{executor_.backend().info(), {}}, executor_.checks_not_made()};
  for (const Op& op : catalogue_.ops()) {
    const OpSpec& one = op.spec;
    loaded.summary.ops.push_back(
        {one.name, one.family, one.torch_path, one.dtypes, one.forms, executor_.domain(one)});
  }
  return loaded;
}

Reply Session::answer(Request request) {
  if (auto* batch = std::get_if<Batch>(&request)) return run(std::move(*batch), nullptr);
  if (auto* one = std::get_if<Describe>(&request)) return run(std::move(one->batch), &one->outcome);
  if (const auto* input = std::get_if<Check>(&request)) return check(*input);
  if (const auto* op = std::get_if<Prepare>(&request)) return prepare(*op);
  if (auto* ahead = std::get_if<Rehearse>(&request)) return rehearse(std::move(*ahead));
  return share(std::get<Share>(std::move(request)));
}

Checked Session::check(const Check& request) const {
  for (const KnownFailure& known : request.known) {
    at_place(known.place, [&] {
      const OpSpec& op = catalogue_.at(known.op).spec;
      for (const std::string& condition : known.scope.conditions) validate_condition(op, condition);
    });
  }
  for (std::size_t i = 0; i < request.cases.size(); ++i) {
    at_place(request.places.at(i), [&] { check_case(catalogue_, request.cases[i]); });
  }
  return {};
}

Domain Session::declared(int op) const {
  return executor_.domain(spec(op)).value_or(spec(op).domain);
}

Domain Session::domain(int op, bool wide) const {
  return (wide ? spec(op).domain.offered_to(declared(op)) : declared(op)).within(setup_.dtypes);
}

Domain Session::domain_around(int op, const Case& test) const {
  const Domain chosen = domain(op, why_outside(test).has_value());
  // A case from a file may mix one of the run's dtypes with others.
  return excludes(chosen, spec(op), test) ? declared(op) : chosen;
}

bool Session::probes(int op) const {
  return setup_.probe_outside && domain(op) != domain(op, true);
}

std::optional<std::string> Session::why_outside(const Case& test) const {
  if (!setup_.probe_outside) return std::nullopt;
  const OpSpec& op = catalogue_.at(test.op).spec;
  const std::optional<Domain> limits = executor_.domain(op);
  return limits ? excludes(*limits, op, test) : std::nullopt;
}

Outcome Session::counted(const Case& test, Outcome outcome) const {
  const std::optional<std::string> why = outcome.failed() ? why_outside(test) : std::nullopt;
  return why ? judged_outside(std::move(outcome), *why) : std::move(outcome);
}

const Plan& Session::plan(int op, bool wide) {
  if (const auto made = plans_.find({op, wide}); made != plans_.end()) return made->second;
  const Profile profile = wide ? std::min(setup_.profile, Profile::standard) : setup_.profile;
  return plans_.try_emplace({op, wide}, spec(op), domain(op, wide), profile, setup_.seed)
      .first->second;
}

const Fuzzer& Session::fuzzer(int op, bool wide) {
  if (const auto made = fuzzers_.find({op, wide}); made != fuzzers_.end()) return made->second;
  return fuzzers_.try_emplace({op, wide}, spec(op), domain(op, wide), setup_.seed, setup_.small)
      .first->second;
}

std::int64_t Session::small_cases(int op, bool wide) {
  if (wide && !probes(op)) return 0;
  return plan(op, wide).size(std::min(setup_.profile, Profile::standard));
}

std::optional<Case> Session::case_at(int op, std::int64_t index) {
  if (setup_.source != Source::plan) {
    std::optional<Case> test =
        probes(op) ? fuzzer(op, index % 2 == 1).at(index / 2) : fuzzer(op, false).at(index);
    if (test && (test->name.empty() || probes(op))) {
      test->name = strfmt("{}/fuzz/{}", test->op, index);
    }
    return test;
  }
  const std::int64_t past = index - small_cases(op, false);
  if (past < 0) return plan(op).at(index);
  if (past >= small_cases(op, true)) return plan(op).at(index - small_cases(op, true));
  Case test = plan(op, true).at(past);
  test.name.insert(test.op.size(), "/outside");
  return test;
}

// Probes lie between a plan's small cases and its large ones.
std::int64_t Session::index_of(int op, std::string_view address) {
  const bool is_probe = address.starts_with("outside/");
  const std::string_view place = address.substr(is_probe ? address.find('/') + 1 : 0);
  const std::int64_t small = small_cases(op, false);
  const std::int64_t outside = small_cases(op, true);
  const std::optional<std::int64_t> index = plan(op, is_probe).find(place);
  if (index && !is_probe) return *index < small ? *index : *index + outside;
  if (index && *index < outside) return small + *index;
  throw Error(strfmt("there is no case {}/{} for this backend, in suite {}", spec(op).name, address,
                     suite_number));
}

std::vector<std::optional<Case>> Session::cases_at(int op, std::span<const std::int64_t> indices) {
  std::vector<std::optional<Case>> cases(indices.size());
  if (indices.empty()) return cases;
  if (setup_.source == Source::plan && indices.size() > 1) plan_ahead(op, nullptr);
  // The first makes the plan or the fuzzer. Probes ask the backend, which has one thread.
  cases[0] = case_at(op, indices[0]);
  const std::int64_t rest = std::ssize(indices) - 1;
  detail::for_each(setup_.probe_outside ? nullptr : &pool(op), rest, rest * detail::cost_of_a_case,
                   [&](std::int64_t i) { cases[i + 1] = case_at(op, indices[i + 1]); });
  return cases;
}

void Session::discard(int op, std::vector<Case> cases) {
  if (pool(op).threads() == 1 || cases.size() < 64) return;
  discarding_.join();
  discarding_ =
      pool(op).start(1, 0, [spent = std::move(cases)](std::int64_t) mutable { spent.clear(); });
}

Checked Session::share(Share request) {
  discarding_.join();
  pool_ = std::make_unique<detail::ThreadPool>(request.threads);
  own_ops_ = std::move(request.ops);
  const std::vector<OpSpec> builtin = builtin_specs();
  const std::size_t most = std::min(builtin.size(), catalogue_.ops().size());
  while (std::cmp_less(builtin_ops_, most) &&
         spec(builtin_ops_).name == builtin[builtin_ops_].name) {
    ++builtin_ops_;
  }
  return {};
}

PlanSummary Session::plan_summary(int op, const Domain& limits, const Plan& made,
                                  bool for_verdicts) const {
  return for_verdicts ? summarise_for_verdicts(spec(op), limits, setup_.profile, made)
                      : summarise_plan(made);
}

// A run starts by asking for every summary. A later life may be short, and plans one op per thread.
void Session::plan_ahead(int op, const Prepare* summarised) {
  detail::ThreadPool& planners = pool(op);
  if (planners.threads() == 1 || plans_.contains({op, false})) return;
  struct Task {
    int op;
    Domain limits;
    std::optional<Plan> plan;
    std::optional<PlanSummary> plan_summary;
  };
  std::vector<Task> tasks;
  for (const int next : own_ops_) {
    if (next < op || next >= builtin_ops_ || plans_.contains({next, false})) continue;
    if (summarised != nullptr || std::ssize(tasks) < planners.threads())
      tasks.push_back({next, domain(next)});
  }
  planners.run(std::ssize(tasks), std::int64_t{1} << 30, [&](std::int64_t i) {
    Task& task = tasks[i];
    const Plan& made = task.plan.emplace(spec(task.op), task.limits, setup_.profile, setup_.seed);
    if (summarised != nullptr)
      task.plan_summary = plan_summary(task.op, task.limits, made, summarised->for_verdicts);
  });
  for (Task& task : tasks) {
    if (task.plan) plans_.try_emplace({task.op, false}, std::move(*task.plan));
    if (task.plan_summary) plan_summaries_[task.op] = std::move(*task.plan_summary);
  }
}

Prepared Session::prepare(const Prepare& request) {
  const int op = request.op;
  if (is_listed(op)) return prepare_listed(request);
  if (request.examples) return {};
  plan_ahead(op, &request);
  auto ready = plan_summaries_.extract(op);
  const std::int64_t first_probe = small_cases(op, false);
  Prepared prepared{
      .first_large = first_probe + small_cases(op, true),
      .single_features = plan(op).single_features(),
      .feature_pairs = plan(op).feature_pairs(),
      .first_probe = first_probe,
      .plan_summary = ready ? std::move(ready.mapped())
                            : plan_summary(op, domain(op), plan(op), request.for_verdicts)};
  std::vector<CaseClass>& cases = prepared.plan_summary.cases;
  cases.insert(cases.begin() + first_probe, prepared.first_large - first_probe, {});
  std::set<std::int64_t> chosen;
  for (const std::string& address : request.addresses) chosen.insert(index_of(op, address));
  for (std::int64_t index = 0; index < std::ssize(cases); ++index) {
    if (!chosen.empty() && !chosen.contains(index)) continue;
    if (index >= first_probe && index < prepared.first_large) {
      const Case test = *case_at(op, index);
      cases[index].dtype = main_dtype(test);
      if (!why_outside(test) && chosen.empty()) continue;
    }
    prepared.indices.push_back(index);
  }
  return prepared;
}

const KnownFailure* Session::skipped_by(int op, const Case& test) const {
  for (const KnownFailure& known : setup_.skipped) {
    const auto covers = [&](const Case& call) {
      return call.op == known.op && call.op == test.op &&
             known.scope.covers(traits_of(spec(op), call));
    };
    if (covers(test) || std::ranges::any_of(test.before, covers)) return &known;
  }
  return nullptr;
}

Results Session::run(Batch batch, const Outcome* given) {
  Results results{.marks = std::string(batch.indices.size(), mark::left_out)};
  std::vector<Case> cases;
  std::vector<std::int64_t> positions;
  cases.reserve(batch.indices.size());
  std::vector<std::optional<Case>> drawn;
  if (batch.cases.empty()) drawn = cases_at(batch.op, batch.indices);
  for (std::int64_t i = 0; i < std::ssize(batch.indices); ++i) {
    std::optional<Case> test =
        batch.cases.empty() ? std::move(drawn[i]) : std::move(batch.cases.at(i));
    if (!test) continue;
    if (const KnownFailure* known = skipped_by(batch.op, *test)) {
      const char* why = known->skip ? "a known failure that is not to be run" : "known to hang";
      count(results.tally, *test, {.status = Status::not_run, .message = why});
      ++results.tally.excused;
      results.marks[i] = mark::not_run;
      continue;
    }
    cases.push_back(std::move(*test));
    positions.push_back(i);
  }
  if (given != nullptr && cases.size() > 1) {
    cases = {as_sequence(std::move(cases))};
    positions = {positions.back()};
  }
  std::vector<Outcome> outcomes = given != nullptr ? std::vector(cases.size(), *given)
                                                   : execute(cases, positions, pool(batch.op));
  std::vector<std::optional<Case>> stand_ins;
  if (given == nullptr && is_listed(batch.op)) {
    stand_ins = review(batch.op, cases, positions, outcomes);
    results.stand_ins = {.op = batch.op, .failed_before = batch.failed_before};
  }
  const OpSpec& op = spec(batch.op);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (i < stand_ins.size() && stand_ins[i]) {
      results.stand_ins.indices.push_back(batch.indices[positions[i]]);
      results.stand_ins.cases.push_back(*std::move(stand_ins[i]));
      continue;
    }
    outcomes[i] = counted(cases[i], std::move(outcomes[i]));
    const auto before = batch.failed_before.find(batch.indices[positions[i]]);
    if (before == batch.failed_before.end()) {
      count(results.tally, cases[i], outcomes[i]);
    } else if (!outcomes[i].failed()) {
      outcomes[i] = Outcome::failure(
          before->second, "it failed before the run was resumed, and not when it ran again");
    }
    results.marks[positions[i]] = mark::of(outcomes[i]);
    if (!outcomes[i].failed()) continue;
    if (outcomes[i].earlier_call >= 0) cases[i] = up_to(cases[i], outcomes[i].earlier_call);
    detail::Failure& failure = results.failures.emplace_back();
    failure.index = batch.indices[positions[i]];
    failure.traits = traits_of(op, cases[i]);
    failure.operand_names = detail::names_in_finding(op, cases[i]);
    failure.test = std::move(cases[i]);
    failure.outcome = std::move(outcomes[i]);
  }
  discard(batch.op, std::move(cases));
  return results;
}

Outcome Session::run(const Case& test) {
  const auto is_its = [&](const Op& op) { return op.spec.name == test.op; };
  const auto op =
      static_cast<int>(std::ranges::find_if(catalogue_.ops(), is_its) - catalogue_.ops().begin());
  return std::move(execute({&test, 1}, {0}, pool(op)).front());
}

std::vector<Outcome> Session::execute(std::span<const Case> cases,
                                      std::vector<std::int64_t> positions,
                                      detail::ThreadPool& pool) {
  positions_ = std::move(positions);
  std::vector<std::int64_t> sizes(cases.size());
  detail::for_each(&pool, std::ssize(cases), std::ssize(cases) * detail::cost_of_a_case,
                   [&](std::int64_t i) { sizes[i] = elements_with_results(catalogue_, cases[i]); });
  elements_before_.assign(1, 0);
  std::int64_t largest = 0;
  for (const std::int64_t elements : sizes) {
    elements_before_.push_back(elements_before_.back() + elements);
    largest = std::max(largest, elements);
  }
  const std::int64_t held = std::min(elements_before_.back(), largest + most_elements_in_flight);
  page_.elements = elements_before_.back();
  page_.most_elements = std::max(page_.most_elements.load(), held);
  has_run_a_case_ = true;
  page_.executing = true;
  try {
    std::vector<Outcome> outcomes = executor_.run(cases, pool);
    publish({});
    page_.executing = false;
    return outcomes;
  } catch (const DeviceLost& lost) {
    publish({Phase::waiting, lost.first, lost.count});
    throw;
  } catch (const Error&) {
    publish({});
    page_.executing = false;
    throw;
  }
}

void Session::publish(const Activity& activity) {
  constexpr auto relaxed = std::memory_order_relaxed;
  const bool same_call = last_.phase != Phase::harness && activity.phase != Phase::harness &&
                         last_.first == activity.first && last_.count == activity.count;
  if (!same_call) page_.call.store(page_.call.load(relaxed) + 1, relaxed);
  last_ = activity;
  const std::int64_t end = std::min(activity.first + activity.count, std::ssize(positions_));
  if (activity.phase != Phase::harness && activity.first < end) {
    page_.first.store(positions_[activity.first], relaxed);
    page_.count.store(positions_[end - 1] + 1 - positions_[activity.first], relaxed);
    page_.elements.store(elements_before_[end] - elements_before_[activity.first], relaxed);
  }
  if (activity.phase == Phase::backend) page_.backend_ran.store(true, relaxed);
  page_.phase.store(activity.phase, std::memory_order_release);
}

}  // namespace opcert::workers
