// The known-failures file, format 1: reading it, and drafting entries from findings.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

struct KnownEntry {
  KnownFailure failure;
  Profile profile = Profile::quick;   // a run of a smaller profile may well not meet the failure
  std::optional<std::int64_t> cases;  // how many of that profile it matched when it was written
};

// Throws Error with the file, the line and the cause. Ops and conditions are checked by the run,
// since a plug-in may bring ops of its own.
std::vector<KnownEntry> parse_known(std::string_view toml, const std::string& file_name);
std::vector<KnownEntry> read_known_file(const std::filesystem::path& file);

// An entry for each part of a finding that has a diagnosis. Without one, an entry would hide every
// fault.
std::vector<KnownEntry> draft_known(const Report& report, const RunOptions& options);

struct ExtendedKnown {
  std::string toml;
  int added = 0;
};

// The file's text, which may be empty, followed by those entries that none in it covers.
ExtendedKnown extend_known(std::string_view toml, const std::string& file_name,
                           std::span<const KnownEntry> entries);

}  // namespace opcert
