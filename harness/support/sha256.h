// The hash by which a certificate names a backend's file.
#pragma once

#include <filesystem>
#include <string>

namespace opcert {

// In hex, as sha256sum prints it. Empty if the file cannot be read.
std::string sha256_of_file(const std::filesystem::path& file);

}  // namespace opcert
