#include <opcert/harness/report/files/manifest.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace opcert {

namespace fs = std::filesystem;

std::string content_of(const fs::path& file) {
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return "";
  std::ostringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  return content.str();
}

Manifest parse_manifest(const std::string& text) {
  Manifest manifest;
  std::istringstream entries(text);
  std::uint64_t digest = 0;
  for (std::string file; entries >> std::hex >> digest >> file;) manifest[file] = digest;
  return manifest;
}

Manifest read_manifest(const fs::path& list, const fs::path& folder) {
  Manifest manifest = parse_manifest(content_of(list));
  std::erase_if(manifest, [&](const auto& entry) {
    const fs::path relative = entry.first;
    std::error_code ignored;
    return relative.is_absolute() || std::ranges::count(relative, fs::path("..")) > 0 ||
           !fs::is_regular_file(fs::symlink_status(folder / relative, ignored)) ||
           content_digest(content_of(folder / relative)) != entry.second;
  });
  return manifest;
}

std::string format_manifest(const Manifest& manifest) {
  std::string text;
  for (const auto& [file, digest] : manifest) text += strfmt("{:016x} {}\n", digest, file);
  return text;
}

void remove_outdated(const fs::path& folder, const Manifest& before, const Manifest& after) {
  for (const auto& entry : before) {
    std::error_code ignored;
    if (!after.contains(entry.first)) fs::remove(folder / entry.first, ignored);
  }
}

bool is_taken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace opcert
