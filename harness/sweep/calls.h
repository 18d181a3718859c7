// The calls that carry a sweep's inputs, inside a backend's domain.
#pragma once

#include <opcert/harness/measure/jobs.h>
#include <opcert/harness/measure/patterns.h>
#include <opcert/specs/domain.h>

#include <optional>

namespace opcert::sweep {

struct Calls {
  measure::SweptOp swept;
  Domain domain;
  CallForm form = CallForm::fresh;
  std::uint64_t seed = 0;

  // A dense shape of at least that many elements, if the domain has one.
  std::optional<Dims> shape_for(std::int64_t count) const;
  // The most inputs for one call: a power of two, or 0 if not even one fits.
  std::int64_t piece_size(std::int64_t inputs) const;
  // These inputs, with the last one repeated to fill the shape for `count`.
  Case with(Places places, std::int64_t count) const;
  // The same with a generator for data where one can stand for it, to be fit for a case file.
  Case written_out(Places places, std::int64_t count) const;
};

}  // namespace opcert::sweep
