// The parent's hold on one backend during a sweep or a benchmark: its worker, and the ordinary
// report that its failures go into.
#pragma once

#include <opcert/harness/measure/jobs.h>
#include <opcert/harness/run/failure_book.h>
#include <opcert/harness/run/inheritance.h>
#include <opcert/harness/run/op_queue.h>
#include <opcert/harness/support/clock.h>

#include <string>
#include <variant>
#include <vector>

namespace opcert::measure {

// What came of one sweep or one workload.
enum class MeasureStatus : std::uint8_t { passed, failed, known, unsupported, not_run };
std::string_view name(MeasureStatus state);

// Functions throw Error and workers::Cancelled.
class MeasuredBackend {
 public:
  explicit MeasuredBackend(RunOptions options);
  MeasuredBackend(const MeasuredBackend&) = delete;
  MeasuredBackend& operator=(const MeasuredBackend&) = delete;

  // Loads the backend, and checks the options against its catalogue.
  void start();

  const RunOptions& options() const { return options_; }
  const BackendSummary& backend() const { return backend_; }
  const OpSummary* find_op(const std::string& op) const;
  workers::Worker& worker() { return worker_; }
  // What is left of --seconds.
  double seconds_left() const;

  std::variant<Result, workers::Death> ask(const Job& job);
  // What `opcert run` makes of a case.
  Outcome try_case(const Case& test, std::optional<double> timeout = {});

  // Those of the known failures whose cases are not to be run.
  std::vector<Scope> skipped_scopes(const std::string& op, DType dtype) const;
  // Nothing if the case may be run.
  std::optional<std::string> why_skipped(const Case& test);

  // Takes down the failure of a case that may be run, and says whether it is a known one or not.
  MeasureStatus record(const Case& test, const Outcome& outcome);
  void count(const std::string& op, DType dtype, MeasureStatus state, const std::string& why);
  void mark_incomplete(const std::string& why);
  void mark_out_of_time();

  // Shrinks and diagnoses the failures, unless a stop was asked for.
  Report finish();

 private:
  int op_number(const std::string& op) const { return detail::find_op(backend_, op); }
  // What a worker makes of the case with this outcome, which runs nothing.
  workers::Results describe(const Case& test, const Outcome& outcome, std::int64_t index);

  RunOptions options_;
  Clock::time_point began_ = Clock::now();
  workers::WorkerHandle worker_;
  detail::Inheritance inheritance_{options_, worker_};
  BackendSummary backend_;
  Report report_;
  detail::FailureBook book_{options_};
  std::int64_t failures_ = 0;
  std::string output_;  // of the last job, or the last case that failed
};

}  // namespace opcert::measure
