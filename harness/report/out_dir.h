// The folder of --out: the report files, and a case file per finding.
#pragma once

#include <opcert/harness/report/run_record.h>

#include <cstdint>
#include <filesystem>

namespace opcert {

// Throws Error if reports cannot be written there, so that a run need not be made in vain. Leaves
// nothing behind.
void check_out_dir(const std::filesystem::path& folder);

// What becomes of the case files that earlier runs wrote and nobody has changed since.
enum class EarlierFindings : std::uint8_t { remove, keep };

// Writes to record.out, and sets each finding's `file`. If it throws Error, no file has changed.
void write_out_dir(RunRecord& record, EarlierFindings earlier);

}  // namespace opcert
