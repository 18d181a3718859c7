#include <opcert/harness/report/staged_file.h>

#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <random>

namespace opcert {
namespace {

[[noreturn]] void fail_to_write(const std::filesystem::path& path, int error) {
  throw Error(strfmt("cannot write {}: {}", path.string(), std::strerror(error)));
}

// Returns 0 or an errno. Some file systems tell of a full disk only at fsync or close.
int write_and_close(int file, std::string_view content) {
  int error = 0;
  while (!content.empty() && error == 0) {
    const ssize_t written = ::write(file, content.data(), content.size());
    if (written >= 0) content.remove_prefix(written);
    if (written < 0 && errno != EINTR) error = errno;
  }
  if (error == 0 && ::fsync(file) != 0 && errno != EINVAL) error = errno;
  if (::close(file) != 0 && error == 0) error = errno;
  return error;
}

}  // namespace

StagedFile::StagedFile(const std::filesystem::path& target, std::string_view content)
    : target_(target),
      staged_(target.parent_path() / strfmt(".opcert-{:08x}.tmp", std::random_device{}())) {
  struct stat old{};
  const bool replaces = ::stat(target.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    throw Error(strfmt("cannot write {}: it exists and is not a plain file", target.string()));
  }
  const int file = ::open(staged_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) fail_to_write(target, errno);
  if (replaces) ::fchmod(file, old.st_mode & 0777);
  if (const int error = write_and_close(file, content); error != 0) {
    ::unlink(staged_.c_str());
    fail_to_write(target, error);
  }
}

StagedFile::~StagedFile() {
  if (!staged_.empty()) ::unlink(staged_.c_str());
}

void StagedFile::commit() {
  if (std::rename(staged_.c_str(), target_.c_str()) != 0) fail_to_write(target_, errno);
  staged_.clear();
}

}  // namespace opcert
