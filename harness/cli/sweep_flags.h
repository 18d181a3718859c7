// The flags that only `opcert sweep` has.
#pragma once

#include <opcert/harness/cli/commands.h>
#include <opcert/harness/sweep/sweep.h>

namespace opcert {

// Throws Error, with the flag and the cause.
sweep::Options sweep_options(const Invocation& invocation);

}  // namespace opcert
