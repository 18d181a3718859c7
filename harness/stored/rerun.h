// Puts a report's passes to the test: runs some or all of those cases again, on the backend.
#pragma once

#include <opcert/harness/stored/verify.h>

#include <cstdint>
#include <optional>

namespace opcert {

struct Sample {
  std::optional<std::int64_t> size;  // nothing for all
  std::uint64_t seed = 0;
};

struct Rerun : Verification {
  std::int64_t claimed = 0;    // cases that the report says passed
  std::int64_t confirmed = 0;  // cases that were run again, and passed
  std::int64_t too_large = 0;  // cases of the sample that this machine cannot hold
  std::int64_t untried = 0;    // the rest of those that did not run
  std::vector<Finding> findings;
};

// `options` say how to reach the backend; the cases and their accuracy are the record's. Nothing
// that the record names is loaded. Throws Error if the backend does not load.
Rerun rerun(const RunRecord& record, RunOptions options, const Sample& sample);

}  // namespace opcert
