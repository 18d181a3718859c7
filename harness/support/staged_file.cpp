#include <opcert/harness/support/staged_file.h>

#include <opcert/harness/support/entropy.h>
#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <optional>

namespace opcert {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const fs::path& path, int error) {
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

fs::path spare_name(const fs::path& folder) {
  return folder / strfmt(".opcert-{:08x}.tmp", fresh_bits());
}

void write_new(const fs::path& path, std::string_view content, std::optional<mode_t> mode,
               const fs::path& target) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) fail_to_write(target, errno);
  if (mode) ::fchmod(file, *mode);
  if (const int error = write_and_close(file, content); error != 0) {
    ::unlink(path.c_str());
    fail_to_write(target, error);
  }
}

}  // namespace

StagedFile::StagedFile(const fs::path& target, std::string_view content)
    : target_(target), staged_(spare_name(target.parent_path())) {
  struct stat old{};
  std::optional<mode_t> mode;
  if (::stat(target.c_str(), &old) == 0) {
    if (!S_ISREG(old.st_mode)) {
      throw Error(strfmt("cannot write {}: it exists and is not a plain file", target.string()));
    }
    mode = old.st_mode & 0777;
  }
  write_new(staged_, content, mode, target);
}

StagedFile::~StagedFile() {
  if (!staged_.empty()) ::unlink(staged_.c_str());
  if (!earlier_.empty()) ::unlink(earlier_.c_str());
}

void StagedFile::commit() {
  if (std::rename(staged_.c_str(), target_.c_str()) != 0) fail_to_write(target_, errno);
  staged_.clear();
}

void StagedFile::keep_earlier() {
  const fs::path spare = spare_name(target_.parent_path());
  const int error = ::link(target_.c_str(), spare.c_str()) == 0 ? 0 : errno;
  replaces_ = error != ENOENT;
  if (error == 0) earlier_ = spare;
  // Other errors say that there are no hard links here, which should not stop the report.
  if (error == ENOSPC || error == EDQUOT || error == EIO) fail_to_write(target_, error);
}

void StagedFile::revert() {
  if (!replaces_) ::unlink(target_.c_str());
  // Should this fail too, the earlier file stays under its second name.
  if (!earlier_.empty()) std::rename(earlier_.c_str(), target_.c_str());
  earlier_.clear();
}

void StagedFile::commit_all(std::deque<StagedFile>& files) {
  for (StagedFile& file : files) file.keep_earlier();
  std::size_t done = 0;
  try {
    for (; done < files.size(); ++done) files[done].commit();
  } catch (const Error&) {
    while (done > 0) files[--done].revert();
    throw;
  }
}

void try_writing_in(const fs::path& folder, const fs::path& target) {
  const fs::path trial = spare_name(folder);
  // Too much for a file system to keep in the inode.
  write_new(trial, std::string(4096, ' '), std::nullopt, target);
  ::unlink(trial.c_str());
}

FolderLock::FolderLock(const fs::path& folder)
    : file_(::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  while (::flock(file_, LOCK_EX) != 0 && errno == EINTR) continue;
}

FolderLock::~FolderLock() { ::close(file_); }

}  // namespace opcert
