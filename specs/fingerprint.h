// Tells cases apart by what they ask of a backend.
#pragma once

#include <opcert/specs/case.h>

#include <cstdint>

namespace opcert {

// A hash of all that bears on the run of a case, which leaves out its name, its seed and `expect`.
std::uint64_t fingerprint(const Case& test);

}  // namespace opcert
