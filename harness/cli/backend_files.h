// The hashes by which a report names the code of its backend.
#pragma once

#include <opcert/harness/records/options.h>

namespace opcert {

// Fills in `sha256`, `library_hashes` and, for a shard, `code_digest`. Call it as soon as the
// backend has loaded, since its files may be built anew before the run ends.
void hash_files_of(BackendInfo& backend, const RunOptions& options);

}  // namespace opcert
