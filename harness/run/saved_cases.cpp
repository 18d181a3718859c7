#include <opcert/harness/run/saved_cases.h>

#include <opcert/harness/run/inheritance.h>
#include <opcert/specs/files/case_file.h>

#include <algorithm>

namespace opcert::detail {
namespace {

// Of a run with a time limit.
constexpr double saved_share = 0.3;

bool has_finding_like(const Report& report, const Failure& failure) {
  return std::ranges::any_of(report.findings, [&](const Finding& finding) {
    const Kind kind = failure.outcome.kind;
    return finding.smallest.op == failure.test.op &&
           (finding.outcome.kind == kind || finding.case_kinds.contains(kind));
  });
}

}  // namespace

SavedCases::SavedCases(const RunOptions& options, std::span<const OpQueue> queues,
                       Clock::time_point began)
    : options_(options), began_(began) {
  for (const OpQueue& queue : queues) ops_[queue.name] = queue.op;
}

std::optional<double> SavedCases::seconds_left() const {
  if (!options_.seconds) return std::nullopt;
  return *options_.seconds - seconds_since(began_);
}

std::optional<BatchResult> SavedCases::try_case(workers::Worker& worker, const Case& test) const {
  const auto op = ops_.find(test.op);
  if (op == ops_.end() || !options_.dtypes.contains(main_dtype(test))) return std::nullopt;
  try {
    worker.require(workers::Check{{}, {test}, {""}});
  } catch (const workers::LoadError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
  return BatchRunner(worker, options_.timeout).run(op->second, {test});
}

void SavedCases::try_findings(workers::Worker& worker, Report& report) {
  const ReplayWork& saved = options_.saved;
  const Clock::time_point began = Clock::now();
  Inheritance inheritance(options_, worker);
  for (std::size_t i = 0; i < saved.cases.size(); ++i) {
    if (options_.seconds && seconds_since(began) > saved_share * *options_.seconds) break;
    Case test = saved.cases[i];
    test.name = saved.places.at(i);
    if (options_.on_progress) options_.on_progress({.activity = "trying " + test.name});
    // A fault may need a process that has run nothing. That is slow to get, so only a pass asks.
    const bool was_fresh = worker.is_fresh();
    std::optional<BatchResult> result = try_case(worker, test);
    if (result && result->tally.counts.passed > 0 && !was_fresh) {
      worker.refresh();
      result = try_case(worker, test);
    }
    if (!result) continue;
    if (result->tally.counts.passed > 0) report.passed_saved.push_back(test.name);
    inheritance.look_up(result->failures);
    for (ObservedFailure& observed : result->failures) {
      if (severity(observed.failure.outcome.kind) == Severity::memory) worker.refresh();
      observed.failure.index = static_cast<std::int64_t>(i);
      failures_.push_back(std::move(observed));
    }
  }
  worker.refresh();
}

void SavedCases::try_known(workers::Worker& worker, Report& report) const {
  const auto* plan = std::get_if<PlanWork>(&options_.work);
  if (plan == nullptr || !plan->addresses.empty() || !report.complete) return;
  for (std::size_t i = 0; i < options_.known.size(); ++i) {
    const KnownFailure& known = options_.known[i];
    if (report.known_hits[i] > 0 || known.saved_case.empty() || known.flaky) continue;
    if (known.is_skipped() || is_inherited(known, options_)) continue;
    for (const Case& test : parse_cases(known.saved_case, known.place)) {
      worker.refresh();
      const std::optional<BatchResult> result = try_case(worker, test);
      if (result && !result->failures.empty()) report.known_by_saved_case.insert(i);
    }
  }
}

void SavedCases::conclude(workers::Worker& worker, Report& report) {
  FailureBook book(options_);
  for (ObservedFailure& observed : failures_) {
    if (book.count_if_known(observed) || has_finding_like(report, observed.failure)) continue;
    book.unknown.add(std::move(observed));
  }
  for (std::size_t i = 0; i < options_.known.size(); ++i) {
    if (book.known_hits()[i] > 0) report.known_by_saved_case.insert(i);
  }
  std::exception_ptr error;
  try {
    book.triage_all(worker, [this] { return seconds_left(); });
    try_known(worker, report);
  } catch (...) {
    error = std::current_exception();  // the findings stand, shrunk or not
  }
  for (Finding& finding : std::move(book.unknown).findings()) {
    finding.saved = true;
    finding.count = finding.first_index = 0;
    report.findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(report.findings, {},
                           [](const Finding& one) { return one.outcome.kind; });
  if (error) std::rethrow_exception(error);
}

}  // namespace opcert::detail
