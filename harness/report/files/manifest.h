// Lists of the files that opcert wrote, each with a digest of what it wrote. A file that is not
// listed, or has changed, is the user's.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include <opcert/harness/support/digest.h>

namespace opcert {

// By path, relative to a folder.
using Manifest = std::map<std::string, std::uint64_t>;

// Empty if it cannot be read, or is no plain file.
std::string content_of(const std::filesystem::path& file);

Manifest parse_manifest(const std::string& text);
// Those files of the list that are in `folder`, unchanged.
Manifest read_manifest(const std::filesystem::path& list, const std::filesystem::path& folder);
std::string format_manifest(const Manifest& manifest);

// Removes the files that only `before` has.
void remove_outdated(const std::filesystem::path& folder, const Manifest& before,
                     const Manifest& after);

// Whether there is anything of that name. A link counts, wherever it leads.
bool is_taken(const std::filesystem::path& path);

}  // namespace opcert
