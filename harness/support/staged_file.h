// Replaces a file in two steps, so that a failure leaves the old one whole.
#pragma once

#include <deque>
#include <filesystem>
#include <string_view>

namespace opcert {

class StagedFile {
 public:
  // Writes `content` to the disk, beside `target`. Throws Error with the path and the cause.
  StagedFile(const std::filesystem::path& target, std::string_view content);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();  // removes what was not committed

  // Puts it in the target's place, at once.
  void commit();
  // Commits the files in order. If one fails, those before it are put back as they were.
  static void commit_all(std::deque<StagedFile>& files);

 private:
  void keep_earlier();
  void revert();

  std::filesystem::path target_;
  std::filesystem::path staged_;
  std::filesystem::path earlier_;  // a second name of the file that is replaced
  bool replaces_ = false;
};

// Throws Error, in the name of `target`, unless `folder` takes a small file. Leaves nothing behind.
void try_writing_in(const std::filesystem::path& folder, const std::filesystem::path& target);

// Processes that write to one folder take turns, where the file system has locks.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int file_;
};

}  // namespace opcert
