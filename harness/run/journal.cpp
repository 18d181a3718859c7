// The file is a heading in text, then entries as this build encodes them, each after its size and
// a checksum. A kill leaves the last entry cut short; a power cut may leave anything at the end.
#include <opcert/harness/run/journal.h>

#include <opcert/harness/process/wire.h>
#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <set>
#include <sstream>

namespace opcert::detail {
namespace {

constexpr std::string_view signature = "opcert journal\n";
using Frame = std::array<std::uint64_t, 2>;  // size and checksum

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

}  // namespace

bool Journal::open_alone() {
  std::error_code ignored;
  std::filesystem::create_directories(path_.parent_path(), ignored);
  file_ = workers::Descriptor(
      ::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666));
  // Some network file systems have no locks.
  if (file_.is_open() && ::flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    file_ = {};
    errno = EWOULDBLOCK;
  }
  return file_.is_open();
}

void Journal::start(const RunIdentity& identity) {
  if (!file_.is_open() && !open_alone()) return;
  std::string begin(signature.size(), '\0');
  begin.resize(std::max<ssize_t>(::pread(file_.get(), begin.data(), begin.size(), 0), 0));
  writable_ = is_ours(begin) && ::ftruncate(file_.get(), 0) == 0;
  if (!writable_) file_ = {};
  append(heading_of(identity));
}

std::int64_t Journal::resume(const RunIdentity& identity) {
  const auto refuse = [&](const std::string& why) {
    file_ = {};
    return Error(strfmt("cannot resume from {}: {}", path_.string(), why));
  };
  if (!open_alone()) {
    throw refuse(errno == EWOULDBLOCK ? "a run is still writing it"
                                      : std::generic_category().message(errno));
  }
  std::ostringstream content;
  content << std::ifstream(path_, std::ios::binary).rdbuf();
  const std::string bytes = std::move(content).str();
  const std::string heading = heading_of(identity);
  if (heading.starts_with(bytes)) {
    start(identity);
    return 0;
  }
  if (!is_ours(bytes)) throw refuse("it is no journal");
  if (!bytes.starts_with(heading)) {
    throw refuse(first_difference(bytes.substr(0, bytes.find("\n\n")), identity) +
                 "; without --resume the run starts anew");
  }
  const std::size_t whole =
      heading.size() + read_entries(std::string_view(bytes).substr(heading.size()));
  writable_ = ::ftruncate(file_.get(), static_cast<off_t>(whole)) == 0;

  std::int64_t cases = 0;
  for (const auto& of_op : entries_) {
    std::set<std::int64_t> indices;
    for (const JournalEntry& entry : of_op.second) {
      indices.insert(entry.indices.begin(), entry.indices.end());
    }
    cases += std::ssize(indices);
  }
  return cases;
}

// Returns how many of the bytes are whole entries.
std::size_t Journal::read_entries(std::string_view bytes) {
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
    std::vector<JournalEntry>& of_op = entries_[entry.op];
    of_op.push_back(std::move(entry));
    used += sizeof frame + body.size();
  }
  return used;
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
  if (file_.is_open()) std::filesystem::remove(path_, ignored);
  file_ = {};
  writable_ = false;
}

}  // namespace opcert::detail
