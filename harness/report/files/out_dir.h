// The folder of --out: the report files, and a case file per finding.
#pragma once

#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/report/text/section.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// Throws Error if reports cannot be written there, so that a run need not be made in vain. Leaves
// nothing behind.
void check_out_dir(const std::filesystem::path& folder);

// Throws Error if the section's page or one of these files is there, and is not as the earlier
// section with that id left it.
void check_section_files(const std::filesystem::path& folder, const std::string& id,
                         std::vector<std::string> files);

// The caller keeps other runs out of the folder.
//
// Writes to record.out, and sets each finding's `file`. If it throws Error, no file has changed.
// Returns a line for the user on each file of theirs that was in the way, and has a new name.
std::string write_out_dir(RunRecord& record);

struct OutFile {
  std::string path;  // relative to the folder, without spaces
  std::string content;
};

// The same, with these files and with the section as ID.html, in place of those of the earlier
// section with that id. It is in report.html too, and in later ones of the same backend. It
// refuses what check_section_files does.
std::string write_out_dir(RunRecord& record, const Section& section,
                          const std::vector<OutFile>& files);

}  // namespace opcert
