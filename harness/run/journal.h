// A file that takes down results as they come, so that a run which was killed can be resumed.
#pragma once

#include <opcert/harness/process/channel.h>
#include <opcert/harness/records/report.h>

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace opcert::detail {

// By path: what tells whether a file has changed. Files that cannot be read are left out.
using FileStamps = std::map<std::string, std::string>;
FileStamps stamps_of(std::span<const std::string> files);

// What came of one batch. Of a failure it has only the mark: a resumed run makes that call again,
// for the evidence that findings are made from.
struct JournalEntry {
  std::string op;
  std::uint64_t digest = 0;  // of the op's plan
  std::vector<std::int64_t> indices;
  std::string marks;
  OpReport tally;    // of all but the failures
  FileStamps files;  // of code that the backend had loaded by then, and no earlier entry names
};

// All that has to be the same for results to be carried over, by name: "seed" is "1".
using RunIdentity = std::map<std::string, std::string>;

// Until it is opened it takes nothing down, and it stops doing so if the disk is full, which is no
// reason to end the run. The caller keeps other runs out of its folder.
class Journal {
 public:
  explicit Journal(std::filesystem::path file) : path_(std::move(file)) {}

  // Begins a new journal. An earlier one with results is set aside, and can still be resumed.
  // `files` are those that the backend was loaded from.
  void start(const RunIdentity& identity, std::span<const std::string> files);
  // Goes on with the journal of this run that got furthest, and returns how many cases it has
  // results of; or begins a new one if there is none at all. Throws Error if the last is another
  // run's, or if a file of the backend has changed since.
  std::int64_t resume(const RunIdentity& identity, std::span<const std::string> files);

  std::span<const JournalEntry> entries_of(const std::string& op) const;
  void add(const JournalEntry& entry);

  // Once the run needs no resuming.
  void remove();

 private:
  std::vector<std::filesystem::path> set_aside() const;  // the newest first
  void set_last_aside() const;
  void open(std::size_t kept_bytes);
  void append(std::string_view bytes);

  std::filesystem::path path_;
  workers::Descriptor file_;
  std::string heading_;
  bool writable_ = false;
  std::map<std::string, std::vector<JournalEntry>> entries_;  // of the earlier runs
};

}  // namespace opcert::detail
