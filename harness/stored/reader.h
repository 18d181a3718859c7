// Reads report.json back into all that it was written from, but for the summaries of its plans. It
// needs no plan and no spec, so a report of an earlier release opens as it was.
#pragma once

#include <opcert/harness/report/text/run_record.h>

#include <filesystem>
#include <string>

namespace opcert {

struct StoredReport {
  std::filesystem::path file;
  std::string text;
  RunRecord record;  // its `out` is the file's folder
};

// `path` is a report.json, or the folder that has one. Throws Error with the file, the place in it
// and the cause. Keys that it does not know are passed over.
StoredReport read_report(const std::filesystem::path& path);

}  // namespace opcert
