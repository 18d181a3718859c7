#include <opcert/harness/sweep/sweep.h>

#include <opcert/harness/judge/compare.h>
#include <opcert/harness/policy/decision.h>
#include <opcert/harness/process/cores.h>
#include <opcert/harness/support/clock.h>
#include <opcert/harness/sweep/calls.h>
#include <opcert/specs/op_spec.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <bit>
#include <set>

namespace opcert::sweep {
namespace {

using measure::MeasuredBackend;
using measure::MeasureStatus;
using measure::Segment;
using measure::SweptOp;

constexpr std::int64_t most_bins = 512;
constexpr int most_threads = 64;
constexpr std::size_t most_cleared = 1 << 13;
// How many calls are matched with the known failures before they are made.
constexpr int most_screened_calls = 32;
// How often a worker reports. Its threads run dry each time.
constexpr double report_seconds = 2;
// Narrowing a hang meets many. What it finds is confirmed with the whole timeout.
constexpr double narrowing_timeout = 1;

void merge(Segment& sum, const Segment& next) {
  if (sum.count == 0) {
    sum = next;
    return;
  }
  sum.count += next.count;
  sum.excused += next.excused;
  if (next.error > sum.error) {
    std::tie(sum.error, sum.worst, sum.got, sum.exact) =
        std::tie(next.error, next.worst, next.got, next.exact);
  }
  sum.witnesses.insert(next.witnesses.begin(), next.witnesses.end());
  sum.broken += next.broken;
}

struct Evidence {
  Case test;
  Outcome outcome;
};

// A milder fault must not stand in for the one that was seen.
bool confirms(const Outcome& again, Kind seen) {
  return again.failed() && severity(again.kind) <= severity(seen);
}

// One sweep, on one backend.
class Sweeper {
 public:
  // `cleared` is in order. It is read if it is not empty, and else filled.
  Sweeper(MeasuredBackend& measured, Sweep& sweep, std::vector<Segment>& cleared,
          std::function<void()> on_progress)
      : measured_(measured),
        sweep_(sweep),
        cleared_(cleared),
        clears_(cleared.empty()),
        on_progress_(std::move(on_progress)) {}

  void run(std::optional<CallForm> form) {
    const OpSummary* op = measured_.find_op(sweep_.swept.op);
    if (op == nullptr || !op->domain) {
      return skip(MeasureStatus::unsupported, "the backend has no " + sweep_.swept.op);
    }
    calls_ = {sweep_.swept, *op->domain, {}, measured_.options().seed};
    calls_.domain.ranks &= sweep_.swept.ranks;
    const DType dtype = sweep_.swept.dtype;
    if (!calls_.domain.dtypes.contains(dtype)) return outside(strfmt("dtype {}", name(dtype)));
    if (!calls_.domain.non_finite) {
      const Places finite =
          Patterns(dtype).between(to_double(lowest(dtype)), to_double(highest(dtype)));
      places() = {std::max(places().begin, finite.begin), std::min(places().end, finite.end)};
      if (places().size() <= 0) return outside("NaN or infinity");
    }
    piece_ = calls_.piece_size(places().size());
    if (piece_ == 0) return outside("it has no dense shape");
    bin_ = static_cast<std::int64_t>(
        std::bit_ceil<std::uint64_t>((places().size() + most_bins - 1) / most_bins));

    outside("the call form");
    // In the first, the result is poisoned and read where it lies.
    for (const CallForm one : {CallForm::out, CallForm::inplace, CallForm::fresh}) {
      if (one != form.value_or(one) || std::ranges::count(op->forms, one) == 0) continue;
      if (!calls_.domain.has(one)) continue;
      calls_.form = sweep_.call = one;
      scan();
      if (sweep_.state != MeasureStatus::unsupported || sweep_.total.count > 0) break;
    }
  }

 private:
  Places& places() { return sweep_.places; }
  void outside(const std::string& why) {
    skip(MeasureStatus::unsupported, "outside the domain: " + why);
  }
  void skip(MeasureStatus state, std::string why) {
    if (sweep_.state != MeasureStatus::failed) sweep_.state = state;
    sweep_.reason = std::move(why);
  }

  void scan() {
    const RunOptions& options = measured_.options();
    // One more than the cores, since each waits for the device at times.
    const int threads = options.jobs > 0 ? options.jobs : workers::usable_cores() + 1;
    measure::Scan job{.call = calls_.with({places().begin, places().begin + 1}, piece_),
                      .accuracy = sweep_.accuracy,
                      .begin = places().begin,
                      .end = places().begin,
                      .piece = piece_,
                      .segment = std::min(piece_, bin_),
                      .threads = std::min(threads, most_threads)};
    if (!clears_) job.cleared = cleared_;
    sweep_.state = MeasureStatus::not_run;
    sweep_.reason = "interrupted";
    std::string left_out;
    while (job.begin < places().end) {
      job.seconds = std::min(report_seconds, measured_.seconds_left());
      if (job.seconds <= 0) {
        measured_.mark_out_of_time();
        return skip(MeasureStatus::not_run, "the time was up");
      }
      if (job.begin >= job.end) job.end = end_of_allowed(job.begin, left_out);
      if (job.end == job.begin) {
        if (skips_every_call()) break;
        job.begin = piece_at(job.begin).end;
        continue;
      }
      auto answer = measured_.ask(job);
      if (const auto* death = std::get_if<workers::Death>(&answer)) {
        // The page that names the piece is in reach of a stray write.
        return stop(std::clamp(death->first, job.begin, job.end - 1), death->outcome);
      }
      const auto& scanned = std::get<measure::Scanned>(std::get<measure::Result>(answer));
      for (const Segment& segment : scanned.segments) add(segment);
      on_progress_();
      if (!scanned.stop.passed()) return stop(scanned.stopped_at, scanned.stop);
      job.begin = scanned.end;
    }
    if (!left_out.empty()) return skip(MeasureStatus::not_run, left_out);
    skip(sweep_.total.broken > 0 ? MeasureStatus::known : MeasureStatus::passed, "");
  }

  // The inputs of the call that has this one.
  Places piece_at(std::int64_t place) const {
    const std::int64_t start = place - place % piece_;
    return {std::max(start, sweep_.places.begin), std::min(start + piece_, sweep_.places.end)};
  }

  std::vector<Scope> skipped_scopes() const {
    return measured_.skipped_scopes(sweep_.swept.op, sweep_.swept.dtype);
  }
  bool skips_every_call() const {
    return std::ranges::any_of(skipped_scopes(),
                               [](const Scope& scope) { return scope.conditions.empty(); });
  }

  // How far the calls from `place` on may be made. Sets `why` if a known failure forbids the next.
  std::int64_t end_of_allowed(std::int64_t place, std::string& why) {
    if (skipped_scopes().empty()) return places().end;
    for (int call = 0; call < most_screened_calls && place < places().end; ++call) {
      const Places piece = piece_at(place);
      if (const auto reason = measured_.why_skipped(case_of(piece, piece_))) {
        why = *reason;
        break;
      }
      place = piece.end;
    }
    return place;
  }

  void add(const Segment& segment) {
    merge(sweep_.total, segment);
    if (sweep_.bins.empty() || sweep_.bins.back().first / bin_ != segment.first / bin_) {
      sweep_.bins.emplace_back();
    }
    merge(sweep_.bins.back(), segment);
    if (segment.recalled) sweep_.identical += segment.count;
    for (const auto& [kind, place] : segment.witnesses) witness(kind, place);
    if (segment.broken == 0 && clears_ && cleared_.size() < most_cleared)
      cleared_.push_back(segment);
  }

  // One failure of each kind makes the finding. Known ones may hide others, so then each bin is
  // heard.
  void witness(Kind kind, std::int64_t place) {
    if (found_.contains(kind) || !heard_.emplace(place / bin_, kind).second) return;
    const Outcome seen =
        Outcome::failure(kind, "at the input " + input_text(sweep_.swept.dtype, place));
    Evidence evidence{case_of({place, place + 1}, 1)};
    evidence.outcome = measured_.try_case(evidence.test);
    if (!confirms(evidence.outcome, kind)) evidence = evidence_in_piece(place, seen);
    MeasureStatus state = measured_.record(evidence.test, evidence.outcome);
    // A case shows only its worst fault. That this one is known does not excuse what was seen.
    if (state == MeasureStatus::known && evidence.outcome.kind != kind) {
      state = measured_.record(case_of(piece_at(place), piece_), seen);
    }
    if (state != MeasureStatus::failed) return;
    sweep_.state = state;
    found_.insert(kind);
  }

  Case case_of(Places inputs, std::int64_t room) const {
    const DType dtype = sweep_.swept.dtype;
    Case test = calls_.written_out(inputs, room);
    test.name = strfmt("{}/sweep/{}/{}", test.op, name(dtype), input_text(dtype, inputs.begin));
    if (inputs.size() > 1) test.name += ':' + input_text(dtype, inputs.end - 1);
    return test;
  }

  // Halves the inputs for as long as one half fails as they do. Triage could not: it keeps the
  // start of generated data.
  Places narrowed(Places inputs, Kind kind) {
    const double timeout = std::min(measured_.options().timeout, narrowing_timeout);
    const auto fails = [&](Places half) {
      const Outcome outcome = measured_.try_case(case_of(half, half.size()), timeout);
      return outcome.failed() && outcome.kind == kind;
    };
    while (inputs.size() > 1 && measured_.seconds_left() > 0) {
      const std::int64_t middle = inputs.begin + inputs.size() / 2;
      if (fails({inputs.begin, middle})) {
        inputs.end = middle;
      } else if (fails({middle, inputs.end})) {
        inputs.begin = middle;
      } else {
        break;
      }
    }
    return inputs;
  }

  // The call that had this input, or the least part of it that fails.
  Evidence evidence_in_piece(std::int64_t place, Outcome seen) {
    const Places piece = piece_at(place);
    const Case whole = case_of(piece, piece_);
    const Outcome again = measured_.try_case(whole);
    if (!confirms(again, seen.kind)) {
      seen.message += "; not when the call was made again";
      return {whole, seen};
    }
    const Places least = narrowed(piece, again.kind);
    const Case part = case_of(least, least.size());
    const Outcome of_part = measured_.try_case(part);
    return confirms(of_part, again.kind) ? Evidence{part, of_part} : Evidence{whole, again};
  }

  void stop(std::int64_t place, const Outcome& outcome) {
    if (outcome.status == Status::unsupported)
      return skip(MeasureStatus::unsupported, outcome.message);
    const std::string where =
        strfmt("{} in {} stopped in the call that starts at {}: ", label(sweep_.swept),
               name(sweep_.swept.dtype), input_text(sweep_.swept.dtype, place));
    const std::string why = outcome.failed() ? std::string(name(outcome.kind)) : outcome.message;
    measured_.mark_incomplete(where + why);
    if (!outcome.failed()) return skip(MeasureStatus::not_run, why);
    const Evidence evidence = evidence_in_piece(place, outcome);
    skip(measured_.record(evidence.test, evidence.outcome), why);
  }

  MeasuredBackend& measured_;
  Sweep& sweep_;
  std::vector<Segment>& cleared_;
  bool clears_;
  std::function<void()> on_progress_;
  Calls calls_;
  std::int64_t piece_ = 1;
  std::int64_t bin_ = 1;
  std::set<Kind> found_;
  std::set<std::pair<std::int64_t, Kind>> heard_;
};

std::vector<SweptOp> choose_ops(MeasuredBackend& measured, const Options& options) {
  const RunOptions& run = measured.options();
  const auto answer = measured.ask(measure::FindSweptOps{run.dtypes & swept_dtypes, options.attrs});
  std::vector<SweptOp> swept_ops =
      std::get<measure::SweptOps>(std::get<measure::Result>(answer)).list;
  for (const std::string& op : run.ops) {
    if (!options.ops_are_named || std::ranges::count(swept_ops, op, &SweptOp::op) > 0) continue;
    throw Error(
        strfmt("{} cannot be swept: it does not map each element of one tensor of these "
               "floating dtypes to one result",
               op));
  }
  std::erase_if(swept_ops, [&](const SweptOp& swept) {
    return run.ops.empty() ? !measured.find_op(swept.op)->domain
                           : std::ranges::count(run.ops, swept.op) == 0;
  });
  if (swept_ops.empty()) {
    throw Error(strfmt("backend {} has no unary op to sweep", measured.backend().info.name));
  }
  for (const Attrs::Entry& attr : options.attrs) {
    const auto has_it = [&](const SweptOp& one) { return one.attrs.find(attr.first) != nullptr; };
    if (std::ranges::none_of(swept_ops, has_it)) {
      throw Error(strfmt("--attrs: none of these ops has the attribute \"{}\"", attr.first));
    }
  }
  for (const SweptOp& swept : swept_ops) {
    if (!swept.problem.empty()) throw Error(strfmt("{}: {}", label(swept), swept.problem));
  }
  // In the order asked for, which counts where time is short.
  std::ranges::stable_sort(
      swept_ops, {}, [&](const SweptOp& swept) { return std::ranges::find(run.ops, swept.op); });
  return swept_ops;
}

std::vector<Sweep> plan_sweeps(MeasuredBackend& measured, const Options& options) {
  std::vector<Sweep> sweeps;
  for (const SweptOp& swept : choose_ops(measured, options)) {
    const Patterns patterns(swept.dtype);
    const Places places = options.range
                              ? patterns.between(options.range->first, options.range->second)
                              : Places{0, patterns.size()};
    if (places.size() <= 0) continue;
    sweeps.push_back({.swept = swept,
                      .accuracy = accuracy_of(measured.options(), swept.op),
                      .reason = "interrupted",
                      .places = places});
  }
  if (sweeps.empty()) throw Error("--range: these dtypes have no value in it");
  return sweeps;
}

void run_all(std::deque<MeasuredBackend>& backends, std::vector<std::vector<Sweep>>& sweeps,
             const Options& options) {
  // The 16-bit types take a moment, so they go first.
  std::vector<std::size_t> order;
  Progress progress;
  for (const int size : {2, 4}) {
    for (std::size_t i = 0; i < sweeps[0].size(); ++i) {
      if (size_of(sweeps[0][i].swept.dtype) != size) continue;
      order.push_back(i);
      progress.total += std::ssize(backends) * sweeps[0][i].places.size();
    }
  }
  const std::vector<OpSpec> builtin = builtin_specs();
  for (const std::size_t i : order) {
    std::vector<Segment> cleared;
    for (std::size_t side = 0; side < backends.size(); ++side) {
      Sweep& sweep = sweeps[side][i];
      const std::int64_t planned = sweep.places.size();
      const Clock::time_point began = Clock::now();
      progress.activity = strfmt("{} {}", label(sweep.swept), name(sweep.swept.dtype));
      Sweeper(backends[side], sweep, cleared, [&] {
        Progress now = progress;
        now.done += sweep.total.count;
        now.failed += sweep.total.broken;
        if (const auto& show = backends[0].options().on_progress) show(now);
      }).run(options.call);
      sweep.seconds = seconds_since(began);
      progress.done += planned;
      progress.failed += sweep.total.broken;
      // Two plug-ins may mean different things by one name.
      if (std::ranges::count(builtin, sweep.swept.op, &OpSpec::name) == 0) cleared.clear();
    }
  }
}

}  // namespace

std::string label(const SweptOp& swept) {
  std::vector<std::string> attrs;
  for (const auto& [attr, value] : swept.attrs) attrs.push_back(attr + '=' + to_string(value));
  return attrs.empty() ? swept.op : strfmt("{}({})", swept.op, join(attrs, ", "));
}

std::string input_text(DType dtype, std::int64_t place) {
  return element_text(Patterns(dtype).array({place, place + 1}, 1), 0, /*bits=*/true);
}

std::vector<std::vector<Sweep>> run_sweeps(std::deque<MeasuredBackend>& backends,
                                           const Options& options) {
  std::vector<std::vector<Sweep>> sweeps(backends.size());
  try {
    for (MeasuredBackend& backend : backends) backend.start();
    sweeps.assign(backends.size(), plan_sweeps(backends[0], options));
    if (options.on_plan) options.on_plan(sweeps[0]);
    run_all(backends, sweeps, options);
  } catch (const workers::Cancelled&) {
    for (MeasuredBackend& backend : backends) backend.mark_incomplete("interrupted");
  }
  for (std::size_t side = 0; side < backends.size(); ++side) {
    for (const Sweep& sweep : sweeps[side]) {
      backends[side].count(sweep.swept.op, sweep.swept.dtype, sweep.state, sweep.reason);
    }
  }
  return sweeps;
}

}  // namespace opcert::sweep
