// A sweep from start to end: every input of each unary op, on one backend or on two.
#pragma once

#include <opcert/harness/measure/patterns.h>
#include <opcert/harness/run/measured_backend.h>

#include <deque>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace opcert::sweep {

struct Sweep;

struct Options {
  std::optional<std::pair<double, double>> range;  // of values, both ends included
  Attrs attrs;
  std::optional<CallForm> call;
  bool ops_are_named = false;  // by a flag, so that one which cannot be swept is an error
  std::function<void(const std::vector<Sweep>&)> on_plan;  // before the first is run
};

// One op, with one choice of attributes, in one dtype, on one backend.
struct Sweep {
  measure::SweptOp swept;
  Accuracy accuracy = Accuracy::strict;
  CallForm call = CallForm::fresh;
  measure::MeasureStatus state = measure::MeasureStatus::not_run;
  std::string reason;  // why not all of `places` were judged

  Places places;
  measure::Segment total;              // of the inputs that were judged
  std::vector<measure::Segment> bins;  // the same in at most 513 parts, for the plot
  std::int64_t identical = 0;          // inputs in segments with the first backend's very bits
  double seconds = 0;
};

// For each backend, its sweeps; the same ops in the same order. The first backend decides
// which. After a stop, those that are left are not_run. Throws Error.
std::vector<std::vector<Sweep>> run_sweeps(std::deque<measure::MeasuredBackend>& backends,
                                           const Options& options);

// "gelu", or with its attributes: "gelu(approximate='tanh')".
std::string label(const measure::SweptOp& swept);
// "1.5", or "nan:0x7fc00001".
std::string input_text(DType dtype, std::int64_t place);

}  // namespace opcert::sweep
