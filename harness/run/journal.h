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

// What came of one batch. Of a failure it has only the mark: a resumed run makes that call again,
// for the evidence that findings are made from.
struct JournalEntry {
  std::string op;
  std::uint64_t digest = 0;  // of the op's plan
  std::vector<std::int64_t> indices;
  std::string marks;
  OpReport tally;  // of all but the failures
};

// All that has to be the same for results to be carried over, by name: "seed" is "1".
using RunIdentity = std::map<std::string, std::string>;

// Until it is opened it takes nothing down. It stops doing so if the disk is full or another run
// has the file, neither of which is a reason to end this run.
class Journal {
 public:
  explicit Journal(std::filesystem::path file) : path_(std::move(file)) {}

  // Begins a new journal, in the place of an earlier one.
  void start(const RunIdentity& identity);
  // Goes on with the one that is there, and returns how many cases it has results of; or begins a
  // new one if there is none. Throws Error if it is another run's, or is in use.
  std::int64_t resume(const RunIdentity& identity);

  std::span<const JournalEntry> entries_of(const std::string& op) const;
  void add(const JournalEntry& entry);

  // Once the run needs no resuming.
  void remove();

 private:
  bool open_alone();
  void append(std::string_view bytes);
  std::size_t read_entries(std::string_view bytes);

  std::filesystem::path path_;
  workers::Descriptor file_;
  bool writable_ = false;
  std::map<std::string, std::vector<JournalEntry>> entries_;  // of the earlier runs
};

}  // namespace opcert::detail
