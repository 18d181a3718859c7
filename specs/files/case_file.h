// Cases as JSON: the case file, format 1.
#pragma once

#include <opcert/specs/case.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace opcert {

// What a case file may ask for. The rank is limited by max_rank.
namespace case_limits {
inline constexpr std::int64_t file_bytes = std::int64_t{64} << 20;
inline constexpr int nesting = 32;
inline constexpr int operands = 1 << 16;  // inputs of one case, and outs
// Of one case: the bytes of all its elements, and the addresses that its storages span.
inline constexpr std::int64_t element_bytes = std::int64_t{512} << 30;
inline constexpr std::int64_t storage_bytes = std::int64_t{16} << 40;
// Of one file: elements that generators make for `expect`, which are held whole.
inline constexpr std::int64_t generated_claims = std::int64_t{1} << 22;
}  // namespace case_limits

// These throw Error with the file, the place in it and the cause. Every case has passed
// validate(); whether it suits its op is for infer() to say.
std::vector<Case> read_case_file(const std::filesystem::path& path);
std::vector<Case> parse_cases(std::string_view json, std::string_view file_name);

// Loses nothing: parsing the text gives the same cases, bit for bit. Members without a meaning,
// such as the data of an `out`, come back as their defaults.
std::string format_cases(std::span<const Case> cases);

}  // namespace opcert
