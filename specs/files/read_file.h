// Reads a whole file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace opcert {

// It may be a pipe. Throws Error, with the path and the cause, if it cannot be read or is larger.
std::string read_file(const std::filesystem::path& path, std::int64_t most_bytes);

}  // namespace opcert
