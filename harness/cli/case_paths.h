// From the files and folders named after `opcert replay` to their cases.
#pragma once

#include <opcert/harness/records/options.h>
#include <opcert/harness/records/report.h>

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace opcert {

// A folder stands for the *.json files at any depth in it, by name, except reports and hidden ones.
// Links are followed. Throws Error if that leaves none.
std::vector<std::filesystem::path> find_case_files(std::span<const std::string> words);

ReplayWork read_replay(std::span<const std::filesystem::path> files);

// Whether any of the files lies in the folder, at any depth, once links are followed.
bool any_inside(std::span<const std::filesystem::path> files, const std::filesystem::path& folder);

}  // namespace opcert
