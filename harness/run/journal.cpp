// The file is a heading in text, then entries as this build encodes them, each after its size and
// a checksum. A kill leaves the last entry cut short; a power cut may leave anything at the end.
#include <opcert/harness/run/journal.h>

#include <opcert/harness/process/wire.h>
#include <opcert/specs/error.h>
#include <opcert/specs/files/read_file.h>
#include <opcert/specs/strfmt.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

namespace opcert::detail {
namespace {

constexpr std::string_view signature = "opcert journal\n";
using Frame = std::array<std::uint64_t, 2>;  // size and checksum

constexpr std::int64_t most_journal_bytes = std::int64_t{4} << 30;
constexpr int most_set_aside = 8;

std::uint64_t checksum(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

std::string one_line(std::string text) {
  std::ranges::replace(text, '\n', ' ');
  return text;
}

std::string heading_of(const RunIdentity& identity) {
  std::string text(signature);
  for (const auto& [key, value] : identity) text += strfmt("{}: {}\n", key, one_line(value));
  return text + '\n';
}

std::string first_difference(const std::string& heading, const RunIdentity& identity) {
  for (const auto& [key, value] : identity) {
    const std::string start = strfmt("\n{}: ", key);
    const std::size_t at = heading.find(start);
    if (at == std::string::npos) break;
    const std::size_t begin = at + start.size();
    const std::string theirs = heading.substr(begin, heading.find('\n', begin) - begin);
    if (theirs != one_line(value)) {
      return strfmt(R"(its {} is "{}", and this run's is "{}")", key, theirs, value);
    }
  }
  return "it is damaged, or from another version of opcert";
}

// A run may have been killed before it had written a word.
bool is_ours(std::string_view bytes) {
  return bytes.starts_with(signature) || signature.starts_with(bytes);
}

// Returns how many of the bytes are whole entries.
std::size_t read_entries(std::string_view bytes, std::vector<JournalEntry>& entries) {
  std::size_t used = 0;
  while (bytes.size() - used >= sizeof(Frame)) {
    Frame frame{};
    std::memcpy(frame.data(), bytes.data() + used, sizeof frame);
    const std::string_view body = bytes.substr(used + sizeof frame, frame[0]);
    if (body.size() != frame[0] || checksum(body) != frame[1]) break;
    JournalEntry entry;
    try {
      wire::Reader reader(body);
      reader(entry);
    } catch (const wire::Garbled&) {
      break;
    }
    if (entry.marks.size() != entry.indices.size()) break;
    entries.push_back(std::move(entry));
    used += sizeof frame + body.size();
  }
  return used;
}

struct Earlier {
  std::filesystem::path file;
  std::string why_not;  // it cannot be resumed
  std::vector<JournalEntry> entries;
  std::size_t whole_bytes = 0;
  std::int64_t cases = 0;
};

std::string journal_bytes(const std::filesystem::path& file) {
  std::error_code ignored;
  return std::filesystem::exists(file, ignored) ? read_file(file, most_journal_bytes) : "";
}

// A file that is gone was most likely compiled for that one run.
std::string first_change(std::span<const JournalEntry> entries) {
  std::set<std::pair<std::string, std::string>> stamps;
  for (const JournalEntry& entry : entries) stamps.insert(entry.files.begin(), entry.files.end());
  for (const auto& [file, stamp] : stamps) {
    const FileStamps now = stamps_of({&file, 1});
    if (!now.empty() && now.begin()->second != stamp) return file + " has changed";
  }
  return "";
}

Earlier read_earlier(const std::filesystem::path& file, const RunIdentity& identity) {
  const std::string bytes = journal_bytes(file);
  const std::string heading = heading_of(identity);
  if (heading.starts_with(bytes)) return {file};
  if (!is_ours(bytes)) return {file, "it is no journal"};
  if (!bytes.starts_with(heading)) {
    return {file, first_difference(bytes.substr(0, bytes.find("\n\n")), identity)};
  }
  Earlier earlier{file};
  earlier.whole_bytes =
      heading.size() +
      read_entries(std::string_view(bytes).substr(heading.size()), earlier.entries);
  earlier.why_not = first_change(earlier.entries);
  std::map<std::string, std::set<std::int64_t>> indices;
  for (const JournalEntry& entry : earlier.entries) {
    indices[entry.op].insert(entry.indices.begin(), entry.indices.end());
  }
  for (const auto& of_op : indices) earlier.cases += std::ssize(of_op.second);
  return earlier;
}

}  // namespace

// Its content, which is the same on every machine, unless reading that would hold up each run.
FileStamps stamps_of(std::span<const std::string> files) {
  constexpr std::int64_t most_read = std::int64_t{16} << 20;
  FileStamps stamps;
  for (const std::string& file : files) {
    struct stat status{};
    if (::stat(file.c_str(), &status) != 0) continue;
    try {
      stamps[file] =
          status.st_size <= most_read
              ? std::to_string(checksum(read_file(file, most_read)))
              : strfmt("{} {}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    } catch (const Error&) {
      continue;
    }
  }
  return stamps;
}

std::vector<std::filesystem::path> Journal::set_aside() const {
  std::vector<std::filesystem::path> files;
  for (int age = 1; age <= most_set_aside; ++age)
    files.emplace_back(strfmt("{}.{}", path_.string(), age));
  return files;
}

void Journal::set_last_aside() const {
  const std::vector<std::filesystem::path> files = set_aside();
  std::error_code ignored;
  std::size_t room = 0;
  while (room + 1 < files.size() && std::filesystem::exists(files[room], ignored)) ++room;
  for (; room > 0; --room) std::filesystem::rename(files[room - 1], files[room], ignored);
  std::filesystem::rename(path_, files.front(), ignored);
}

void Journal::open(std::size_t kept_bytes) {
  file_ = workers::Descriptor(
      ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666));
  writable_ = ::ftruncate(file_.get(), static_cast<off_t>(kept_bytes)) == 0;
}

void Journal::start(const RunIdentity& identity, std::span<const std::string> files) {
  heading_ = heading_of(identity);
  const std::string earlier = journal_bytes(path_);
  if (!is_ours(earlier)) return;
  if (!heading_.starts_with(earlier)) set_last_aside();
  open(0);
  append(heading_);
  add({.files = stamps_of(files)});
}

std::int64_t Journal::resume(const RunIdentity& identity, std::span<const std::string> files) {
  Earlier best = read_earlier(path_, identity);
  for (const std::filesystem::path& file : set_aside()) {
    Earlier other = read_earlier(file, identity);
    const std::int64_t to_beat = best.why_not.empty() ? best.cases : 0;
    if (other.why_not.empty() && other.cases > to_beat) best = std::move(other);
  }
  if (!best.why_not.empty()) {
    throw Error(strfmt("cannot resume from {}: {}; without --resume the run starts anew",
                       path_.string(), best.why_not));
  }
  if (best.whole_bytes == 0) {
    start(identity, files);
    return 0;
  }
  heading_ = heading_of(identity);
  if (best.file != path_) {
    // The two change places.
    const std::string spare = path_.string() + ".0";
    std::error_code absent;
    std::filesystem::rename(path_, spare, absent);
    std::filesystem::rename(best.file, path_);
    std::filesystem::rename(spare, best.file, absent);
  }
  open(best.whole_bytes);
  for (JournalEntry& entry : best.entries) {
    std::vector<JournalEntry>& of_op = entries_[entry.op];
    of_op.push_back(std::move(entry));
  }
  return best.cases;
}

std::span<const JournalEntry> Journal::entries_of(const std::string& op) const {
  const auto found = entries_.find(op);
  if (found == entries_.end()) return {};
  return found->second;
}

void Journal::add(const JournalEntry& entry) {
  if (!writable_) return;
  wire::Writer writer;
  writer(entry);
  const std::string body = writer.take();
  const Frame frame{body.size(), checksum(body)};
  std::string bytes(sizeof frame, '\0');
  std::memcpy(bytes.data(), frame.data(), sizeof frame);
  append(bytes + body);
}

void Journal::append(std::string_view bytes) {
  writable_ = writable_ && ::write(file_.get(), bytes.data(), bytes.size()) == std::ssize(bytes);
}

void Journal::remove() {
  std::error_code ignored;
  if (!file_.is_open()) return;
  std::filesystem::remove(path_, ignored);
  for (const std::filesystem::path& file : set_aside()) {
    if (journal_bytes(file).starts_with(heading_)) std::filesystem::remove(file, ignored);
  }
  file_ = {};
  writable_ = false;
}

}  // namespace opcert::detail
