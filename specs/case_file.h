// Cases as JSON: the case file, format 1.
#pragma once

#include <opcert/specs/case.h>

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// These throw Error with the file, the place in it and the cause. Every case has passed
// validate(); whether it suits its op is for infer() to say.
std::vector<Case> read_case_file(const std::filesystem::path& path);
std::vector<Case> parse_cases(std::string_view json, std::string_view file_name);

// Loses nothing: parsing the text gives the same cases, bit for bit.
std::string format_cases(std::span<const Case> cases);

}  // namespace opcert
