#include <opcert/harness/cli/backend_files.h>

#include <opcert/harness/stored/libraries.h>
#include <opcert/harness/support/digest.h>
#include <opcert/harness/support/sha256.h>
#include <opcert/specs/strfmt.h>

#include <set>

namespace opcert {
namespace {

// The system's own files may differ between the nodes of a cluster, and are named by their
// versions. So may paths, which therefore do not count.
std::string digest_of_code(const std::vector<std::string>& files) {
  constexpr std::uintmax_t most_read = std::uintmax_t{64} << 20;
  std::set<std::string> hashes;
  for (const std::string& file : files) {
    if (file.starts_with("/lib") || file.starts_with("/usr/lib")) continue;
    std::error_code ignored;
    const std::uintmax_t size = std::filesystem::file_size(file, ignored);
    hashes.insert(size <= most_read ? sha256_of_file(file) : std::to_string(size));
  }
  return strfmt("{:016x}", content_digest(join({hashes.begin(), hashes.end()}, " ")));
}

}  // namespace

void hash_files_of(BackendInfo& backend, const RunOptions& options) {
  backend.sha256 = sha256_of_file(backend.file);
  const auto* plan = std::get_if<PlanWork>(&options.work);
  if (plan != nullptr) backend.library_hashes = hash_libraries(backend, options.backend);
  if (plan != nullptr && plan->shards > 1)
    backend.code_digest = digest_of_code(backend.loaded_files);
}

}  // namespace opcert
