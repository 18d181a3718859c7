// The custom-data launch: writes dense values to strided addresses, for a whole batch at once.
#pragma once

#include <opcert/specs/dims.h>
#include <opcert/specs/dtype.h>

#include <cstdint>

namespace opcert {

// Logical elements [begin, begin + count) of one view. Pointers are in the device's memory.
struct DataJob {
  void* target;        // element [0, ..., 0] of the view
  const void* source;  // `count` dense values, or one if `repeat` is set
  std::int64_t begin;
  std::int64_t count;
  std::int64_t shape[max_rank];
  std::int64_t strides[max_rank];
  std::int32_t rank;
  DType target_dtype;
  DType source_dtype;  // the same dtype keeps every bit; another is cast, unless one is packed
  bool repeat;         // fills the view with one value, as poison needs
};

// A batch: `jobs` is in the device's memory too. Jobs run in no order, so those that write the same
// address must agree on its value.
struct DataLaunch {
  const DataJob* jobs;
  std::int64_t job_count;
  std::int64_t largest_count;  // of any job: it sizes the grid
  void* stream;
};

}  // namespace opcert
