// Replaces a file in two steps, so that a failure leaves the old one whole.
#pragma once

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

 private:
  std::filesystem::path target_;
  std::filesystem::path staged_;
};

}  // namespace opcert
