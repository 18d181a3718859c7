// Compares what a backend gave with what the reference allows.
#pragma once

#include <opcert/harness/judge/outcome.h>
#include <opcert/reference/reference.h>

#include <functional>
#include <span>

namespace opcert {

namespace detail {
class ThreadPool;
}

// One result as the backend left it, of the right dtype and shape.
struct Observed {
  // Row-major elements [begin, begin + count). A range may be read more than once.
  std::function<Array(std::int64_t begin, std::int64_t count)> read;
  // The one element that its memory was filled with; empty where that is not known, as in place.
  Array poison;
};

// What makes judging quicker, and changes no outcome.
struct JudgeAids {
  std::span<const Expected> expected;  // empty, or for all of each result
  detail::ThreadPool* pool = nullptr;  // the reference and `read` must then be safe on any thread
  bool short_ranges = false;           // a short range costs the reference no more than its share
  double operations = 0;  // the call's arithmetic, if that is what costs the reference most
};

// Passed, or failed as wrong_value, unwritten_output, inaccurate or wrong_zero_sign: the worst that
// any element shows. Works a range at a time, so its memory does not grow with the result.
Outcome judge(const Reference& reference, const Call& call, std::span<const Observed> results,
              const JudgeAids& aids = {});

// Passed, or failed as reference_mismatch if the op's rule does not admit the claim. `call` is
// unused for an invalid call.
Outcome check_claim(const Claim& claim, const Inference& inference, const Reference& reference,
                    const Call& call);

}  // namespace opcert
