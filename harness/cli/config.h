// Which opcert.toml a command reads.
#pragma once

#include <opcert/harness/cli/arguments.h>

#include <filesystem>

namespace opcert {

// The nearest one, in the current folder or above it; empty if there is none.
std::filesystem::path nearest_config();

// That, unless the flags say otherwise. Throws Error for one that someone else may have planted.
std::filesystem::path config_file(const Arguments& arguments);

}  // namespace opcert
