// What a command does when Slurm or MPI has started it several times at once.
#pragma once

#include <opcert/harness/cli/commands.h>

namespace opcert {

// Gives `run` its shard, and every command that runs cases a folder of its own under --out, and
// says so on stderr. Changes nothing for a process that is alone.
void share_among_ranks(Invocation& invocation);

}  // namespace opcert
