#include <opcert/harness/stored/libraries.h>

#include <opcert/harness/records/options.h>
#include <opcert/harness/support/sha256.h>

#include <algorithm>
#include <array>
#include <filesystem>

namespace opcert {

std::map<std::string, std::string> hash_libraries(const BackendInfo& backend,
                                                  const std::string& argument) {
  std::map<std::string, std::string> hashes;
  if (is_python(argument) || backend.file != argument) return hashes;
  for (const std::filesystem::path file : backend.loaded_files) {
    std::error_code ignored;
    if (std::filesystem::equivalent(file, backend.file, ignored)) continue;
    hashes[file.filename()] = sha256_of_file(file);
  }
  return hashes;
}

bool belongs_to_system(std::string_view library) {
  constexpr auto prefixes = std::to_array<std::string_view>(
      {"ld-linux", "libc.", "libm.", "libdl.", "librt.", "libpthread.", "libgcc_s.", "libstdc++.",
       "libcuda.", "libnvidia-"});
  return std::ranges::any_of(prefixes, [&](auto prefix) { return library.starts_with(prefix); });
}

}  // namespace opcert
