// A command's hold on the folder of --out, in which no result is lost: to another run that uses it
// at the same time, or to a report that takes the place of a certificate.
#pragma once

#include <opcert/harness/cli/commands.h>
#include <opcert/harness/process/channel.h>
#include <opcert/harness/report/files/out_dir.h>

namespace opcert {

class OutFolder {
 public:
  // Throws Error if reports cannot be written there, or another run is using it. If nothing is
  // written, nothing is left behind.
  explicit OutFolder(std::filesystem::path folder);
  OutFolder(const OutFolder&) = delete;
  OutFolder& operator=(const OutFolder&) = delete;
  ~OutFolder();

  // As write_out_dir. Returns lines for the user on what was kept apart.
  std::string write(RunRecord& record, const Section& section = {},
                    const std::vector<OutFile>& files = {}) const;

 private:
  std::string keep_earlier(const RunRecord& next) const;

  std::filesystem::path folder_;
  std::filesystem::path first_made_;  // the outermost of the folders that were made for it
  workers::Descriptor lock_;
};

// Calls `command`, which may change `out`. If it throws, and `out` has the report of an earlier
// run, the files there are made to say that this one failed.
int with_failure_reported(const Invocation& invocation, const std::filesystem::path& out,
                          const std::function<int()>& command);

}  // namespace opcert
