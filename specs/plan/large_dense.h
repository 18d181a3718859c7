// The parts of a plan for plain tensors so large that a kernel shares them out, among threads or
// among more blocks than it launches.
#pragma once

#include <opcert/specs/plan/requests.h>

namespace opcert {

// Past 2^20 elements. `few` gives the op's plainest use in each call form, and else come each dtype
// and each variant.
CaseRequests million_elements(const CaseSpace& space, bool few);

// Past the sizes below which libraries keep to one thread, on each of these numbers of threads.
CaseRequests thread_counts(const CaseSpace& space, std::initializer_list<int> counts);

}  // namespace opcert
