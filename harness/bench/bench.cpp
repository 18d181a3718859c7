#include <opcert/harness/bench/bench.h>

#include <opcert/harness/policy/decision.h>
#include <opcert/harness/process/cores.h>
#include <opcert/specs/files/case_file.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>

namespace opcert::bench {
namespace {

using measure::MeasuredBackend;
using measure::MeasureStatus;
using measure::Timed;

constexpr std::string_view device_case_file =
#include "device_workloads.inc"
    ;
constexpr std::string_view host_case_file =
#include "host_workloads.inc"
    ;

constexpr std::int64_t small_elements = std::int64_t{1} << 22;
constexpr int most_threads = 32;
constexpr int least_samples = 3;
constexpr int most_samples = 25;
constexpr double sampling_seconds = 0.5;

bool is_small(const Case& test) { return element_count(test) <= small_elements; }

int judging_threads(const RunOptions& options) {
  return std::min(options.jobs > 0 ? options.jobs : workers::usable_cores(), most_threads);
}

// Work on another stream would escape the clock.
Case with_stream_check(Case test) {
  test.stream = StreamMode::delayed;
  return test;
}

Timed ask(MeasuredBackend& measured, const measure::Job& job) {
  auto answer = measured.ask(job);
  if (const auto* death = std::get_if<workers::Death>(&answer)) return {death->outcome};
  return std::get<Timed>(std::get<measure::Result>(std::move(answer)));
}

// Fills in the timing, unless it gives an outcome that is no pass.
Outcome take_time(MeasuredBackend& measured, Timer& timer, const measure::Mount& mount,
                  const std::string& name, Timing& timing) {
  const Timed warm = ask(measured, mount);
  if (!warm.outcome.passed()) return warm.outcome;
  const int samples = static_cast<int>(
      std::clamp<double>(sampling_seconds / warm.seconds, least_samples, most_samples));
  Outcome outcome;
  const Timer::Statistics seconds =
      timer.run(measured.backend().info.name + '/' + name, samples, warm.bytes, [&] {
        const Timed sample = ask(measured, measure::Sample{});
        outcome = sample.outcome;
        return outcome.passed() ? std::max(sample.seconds, 1e-9) : 0;
      });
  if (!outcome.passed()) return outcome;
  const Timed last = ask(measured, measure::Dismount{});
  if (!last.outcome.passed()) return last.outcome;

  timer.keep();
  timing = {MeasureStatus::passed, "", warm.bytes, warm.operations, samples, seconds, {},
            last.cleared};
  for (const Note& note : warm.outcome.notes) {
    if (note.kind == NoteKind::path) timing.paths.push_back(note.text);
  }
  return {};
}

void leave_untimed(MeasuredBackend& measured, const Case& test, const Outcome& outcome,
                   Timing& timing) {
  if (outcome.failed()) {
    timing = {measured.record(test, outcome), std::string(name(outcome.kind))};
    measured.worker().refresh();  // a wrong kernel may have damaged the process
  } else {
    timing = {
        outcome.status == Status::unsupported ? MeasureStatus::unsupported : MeasureStatus::not_run,
        outcome.message};
  }
}

// For a failure of the resident case. The executor can say more, and its case replays.
void explain_failure(MeasuredBackend& measured, const Case& test, const Outcome& outcome,
                     Timing& timing) {
  Case repeated = with_stream_check(test);
  repeated.repeats = std::max(test.repeats, is_small(test) ? 2 * most_samples : 1);
  measured.worker().refresh();
  const Outcome again = measured.try_case(repeated);
  if (again.failed()) return leave_untimed(measured, repeated, again, timing);
  // Known failures are matched with the case that did fail.
  leave_untimed(measured, test, outcome, timing);
}

// Whether one judged call is all the check that it gets, which then needs no operands of its own.
// The call after the timing shows work on a wrong stream too.
bool is_checked_in_place(const Case& test) {
  return !is_small(test) && !test.expect && test.before.empty() && test.repeats == 1 &&
         test.stream == StreamMode::plain;
}

// `cleared` is the digest of another backend's results, if they were right.
void check_and_time(MeasuredBackend& measured, Timer& timer, const Case& test,
                    std::optional<std::uint64_t> cleared, Timing& timing) {
  if (measured.find_op(test.op) == nullptr) {
    timing = {MeasureStatus::unsupported, "the backend has no " + test.op};  // the other's own op
    return;
  }
  const std::string title = strfmt("{}/{}", test.name, name(main_dtype(test)));
  measure::Mount mount{.test = test,
                       .accuracy = accuracy_of(measured.options(), test.op),
                       .threads = judging_threads(measured.options()),
                       .checks = is_checked_in_place(test) && !measured.why_skipped(test),
                       .cleared = cleared};
  Outcome outcome;
  if (mount.checks) outcome = take_time(measured, timer, mount, title, timing);
  // The executor has the last word on what a backend does not take.
  if (!mount.checks || outcome.status == Status::unsupported) {
    const Case checked = is_small(test) ? with_stream_check(test) : test;
    outcome = measured.try_case(checked);
    if (!outcome.passed()) return leave_untimed(measured, checked, outcome, timing);
    mount.checks = false;
    outcome = take_time(measured, timer, mount, title, timing);
  }
  if (outcome.failed()) return explain_failure(measured, test, outcome, timing);
  if (!outcome.passed()) leave_untimed(measured, test, outcome, timing);
}

void run_all(std::deque<MeasuredBackend>& backends, const std::vector<Case>& cases, Timer& timer,
             std::vector<Timings>& timings) {
  const RunOptions& options = backends[0].options();
  for (MeasuredBackend& backend : backends) backend.worker().share({judging_threads(options)});
  // The backends take turns, so that a change in the machine's speed meets both.
  for (std::int64_t i = 0; i < std::ssize(cases); ++i) {
    if (options.on_progress) options.on_progress({i, std::ssize(cases), 0, cases[i].name});
    const bool has_time = backends[0].seconds_left() > 0;
    for (std::size_t side = 0; side < backends.size(); ++side) {
      Timing& timing = timings[side].workloads[i];
      if (!has_time) {
        timing.reason = "the time was up";
        backends[side].mark_out_of_time();
        continue;
      }
      const OpSummary* const op = backends[side].find_op(cases[i].op);
      if (op != nullptr && op->domain && !timings[side].plain_copy.is_timed() &&
          backends[side].backend().info.memory != OPCERT_MEMORY_OWN) {
        take_time(backends[side], timer, {}, "a plain copy", timings[side].plain_copy);
      }
      check_and_time(backends[side], timer, cases[i], timings[0].workloads[i].digest, timing);
    }
  }
}

std::string shapes_text(const Case& test) {
  constexpr std::size_t most_shown = 3;
  std::vector<std::string> shapes;
  for (const InputSpec& input : test.inputs) {
    if (input.is_tensor()) shapes.push_back('[' + to_string(input.shape()) + ']');
  }
  if (shapes.size() > most_shown) {
    shapes.resize(most_shown);
    shapes.emplace_back("...");
  }
  return join(shapes, " ");
}

// At a GPU's sizes, the host would take an hour.
ReplayWork builtin_workloads(MeasuredBackend& measured) {
  const BackendSummary backend = measured.backend();
  const bool on_host = backend.info.memory == OPCERT_MEMORY_HOST;
  ReplayWork work{
      parse_cases(on_host ? host_case_file : device_case_file, "the built-in workloads")};
  // An op that is defined by an example has that for its workload.
  for (int op = 0; op < std::ssize(backend.ops); ++op) {
    if (!backend.ops[op].domain) continue;
    const workers::Reply reply =
        measured.worker().require(workers::Prepare{.op = op, .examples = true});
    for (const Case& test : std::get<workers::Prepared>(reply).cases) {
      work.cases.emplace_back(test).name.clear();
    }
  }
  for (const Case& test : work.cases) work.places.push_back(test.name);
  return work;
}

// Keeps those of the chosen ops and dtypes, names them, and draws their data anew with a seed.
ReplayWork choose_workloads(ReplayWork work, const RunOptions& options,
                            std::optional<std::uint64_t> seed) {
  ReplayWork chosen;
  for (std::size_t i = 0; i < work.cases.size(); ++i) {
    Case& test = work.cases[i];
    if (!options.ops.empty() && std::ranges::count(options.ops, test.op) == 0) continue;
    if (!options.dtypes.contains(main_dtype(test))) continue;
    if (test.name.empty()) test.name = test.op + ' ' + shapes_text(test);
    // Results from outside hold for the data as it is.
    if (seed && !test.expect) {
      for (InputSpec& input : test.inputs) {
        if (info(input.data.kind).seeded) input.data.seed += *seed;
      }
    }
    chosen.cases.push_back(std::move(test));
    chosen.places.push_back(work.places.at(i));
  }
  return chosen;
}

}  // namespace

Results run_bench(std::deque<MeasuredBackend>& backends, const Options& options, Timer& timer) {
  Results results{.timings = std::vector<Timings>(backends.size())};
  try {
    for (MeasuredBackend& backend : backends) backend.start();
    const ReplayWork work =
        choose_workloads(options.workloads ? *options.workloads : builtin_workloads(backends[0]),
                         backends[0].options(), options.seed);
    if (work.cases.empty()) throw Error("there is no workload of these ops and dtypes");
    backends[0].worker().require(workers::Check{{}, work.cases, work.places});
    results.workloads = work.cases;
    for (Timings& side : results.timings) side.workloads.resize(work.cases.size());
    run_all(backends, work.cases, timer, results.timings);
  } catch (const workers::Cancelled&) {
    for (MeasuredBackend& backend : backends) backend.mark_incomplete("interrupted");
  }
  for (std::size_t side = 0; side < backends.size(); ++side) {
    for (std::size_t i = 0; i < results.workloads.size(); ++i) {
      const Case& test = results.workloads[i];
      const Timing& timing = results.timings[side].workloads[i];
      backends[side].count(test.op, main_dtype(test), timing.state, timing.reason);
    }
  }
  return results;
}

}  // namespace opcert::bench
