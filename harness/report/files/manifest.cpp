#include <opcert/harness/report/files/manifest.h>

#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace opcert {

namespace fs = std::filesystem;

// FNV-1a, which unlike std::hash is the same in every build.
std::uint64_t content_digest(std::string_view content) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : content) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

std::string content_of(const fs::path& file) {
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return "";
  std::ostringstream content;
  content << std::ifstream(file, std::ios::binary).rdbuf();
  return content.str();
}

Manifest read_manifest(const fs::path& list, const fs::path& folder) {
  Manifest manifest;
  std::istringstream entries(content_of(list));
  std::uint64_t digest = 0;
  for (std::string file; entries >> std::hex >> digest >> file;) {
    const fs::path relative = file;
    if (relative.is_absolute() || std::ranges::count(relative, fs::path("..")) > 0) continue;
    std::error_code ignored;
    if (!fs::is_regular_file(fs::symlink_status(folder / file, ignored))) continue;
    if (content_digest(content_of(folder / file)) == digest) manifest[file] = digest;
  }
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

}  // namespace opcert
