// Joins the reports of a run's shards into the report that one run would have given.
#pragma once

#include <opcert/harness/stored/reader.h>

#include <span>

namespace opcert {

// The cases of a missing shard count as not run, and leave the report without verdicts. Throws
// Error if two shards overlap, or are not of one run on one backend.
RunRecord merge_reports(std::span<const StoredReport> shards);

}  // namespace opcert
