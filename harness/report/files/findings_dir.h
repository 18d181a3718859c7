// The case files of findings, in the folder of --out. Each stays until its case passes on the
// backend that it was found on. A file that opcert did not write, or that was edited, is never
// touched.
#pragma once

#include <opcert/harness/report/files/manifest.h>
#include <opcert/harness/report/text/run_record.h>
#include <opcert/harness/support/staged_file.h>

#include <deque>

namespace opcert {

class FindingsDir {
 public:
  explicit FindingsDir(std::filesystem::path out);

  // Those that runs of this backend have left, at the accuracy that their op has now.
  ReplayWork saved_for(const RunOptions& options) const;

  // Adds the record's findings, and sets their `file` and `script`.
  void stage(RunRecord& record, std::deque<StagedFile>& staged);
  // Once those are committed: removes the files whose cases passed in that run.
  void remove_passed() const;

 private:
  std::uint64_t run_key(const RunOptions& options, const std::string& op) const;
  bool is_free(const std::string& file) const;
  std::string choose_stem(const std::string& op, const std::string& text, std::uint64_t key) const;

  std::filesystem::path out_;
  Manifest files_;
  Manifest keys_;  // for each case file, in place of a digest: the run_key of its run
  Manifest before_;
};

// An op's name as part of a file's: short, and only letters, digits and "_".
std::string file_stem(std::string_view op);

}  // namespace opcert
