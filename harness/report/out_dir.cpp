#include <opcert/harness/report/out_dir.h>

#include <opcert/harness/python/script.h>
#include <opcert/harness/report/staged_file.h>
#include <opcert/specs/case_file.h>
#include <opcert/specs/strfmt.h>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <deque>
#include <fstream>
#include <iterator>
#include <map>

namespace opcert {
namespace {

namespace fs = std::filesystem;

// Lists the files in findings/ that opcert wrote, each with a digest of what it wrote. A file that
// is not listed, or has changed, is the user's.
constexpr std::string_view manifest_name = ".opcert-findings";
using Manifest = std::map<std::string, std::uint64_t>;

// FNV-1a, which unlike std::hash is the same in every build.
template <class Iterator>
std::uint64_t content_digest(Iterator begin, Iterator end) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (; begin != end; ++begin) hash = (hash ^ static_cast<unsigned char>(*begin)) * 0x100000001b3;
  return hash;
}

std::string file_stem(std::string_view op) {
  std::string stem(op.substr(0, 100));
  for (char& c : stem) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0) c = '_';
  }
  return stem;
}

Manifest read_manifest(const fs::path& folder) {
  Manifest manifest;
  std::ifstream list(folder / manifest_name);
  std::uint64_t digest = 0;
  for (std::string file; list >> std::hex >> digest >> file;) {
    const fs::path path = folder / "findings" / file;
    std::error_code ignored;
    if (file.find('/') != std::string::npos) continue;
    if (!fs::is_regular_file(fs::symlink_status(path, ignored))) continue;
    std::ifstream content(path, std::ios::binary);
    if (content_digest<std::istreambuf_iterator<char>>(content, {}) == digest) {
      manifest[file] = digest;
    }
  }
  return manifest;
}

std::string format_manifest(const Manifest& manifest) {
  std::string text;
  for (const auto& [file, digest] : manifest) text += strfmt("{:016x} {}\n", digest, file);
  return text;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Error(strfmt("cannot make the folder {}: {}", folder.string(), error.message()));
}

// Runs that share a folder take turns, where the file system has locks.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder)
      : file_(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    ::flock(file_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { ::close(file_); }

 private:
  int file_;
};

void replace_files(RunRecord& record, EarlierFindings earlier) {
  const fs::path findings = record.out / "findings";
  make_folder(findings);
  const FolderLock lock(record.out);
  const Manifest before = read_manifest(record.out);
  Manifest after;
  std::deque<StagedFile> staged;

  for (Finding& finding : record.report.findings) {
    const std::string text = format_cases({&finding.smallest, 1});
    const std::uint64_t digest = content_digest(text.begin(), text.end());
    const auto is_free = [&](const std::string& file) {
      if (after.contains(file)) return false;
      const auto own = before.find(file);
      if (own != before.end()) return earlier == EarlierFindings::remove || own->second == digest;
      std::error_code ignored;
      return !fs::exists(fs::symlink_status(findings / file, ignored));
    };
    std::string file;
    for (int number = 1; file.empty() || !is_free(file); ++number) {
      file = strfmt("{}-{}.json", file_stem(finding.smallest.op), number);
    }
    staged.emplace_back(findings / file, text);
    after[file] = digest;
    finding.file = "findings/" + file;

    const std::string script = python::format_script(record.options, record.report, finding);
    const std::string script_file = fs::path(file).replace_extension(".py").string();
    if (std::error_code ignored;
        script.empty() || (!before.contains(script_file) &&
                           fs::exists(fs::symlink_status(findings / script_file, ignored)))) {
      continue;
    }
    staged.emplace_back(findings / script_file, script);
    after[script_file] = content_digest(script.begin(), script.end());
    finding.script = "findings/" + script_file;
  }
  if (earlier == EarlierFindings::keep) after.insert(before.begin(), before.end());

  staged.emplace_back(record.out / manifest_name, format_manifest(after));
  staged.emplace_back(record.out / "junit.xml", format_junit(record));
  staged.emplace_back(record.out / "report.html", format_html(record));
  // Last, so that whoever sees the new report.json finds all that it names.
  staged.emplace_back(record.out / "report.json", format_json(record));
  for (StagedFile& file : staged) file.commit();

  for (const auto& entry : before) {
    std::error_code ignored;
    if (!after.contains(entry.first)) fs::remove(findings / entry.first, ignored);
  }
}

}  // namespace

void check_out_dir(const fs::path& folder) {
  // Where a folder is yet to be made, the nearest one that exists has to take a file.
  const auto probe = [](const fs::path& file) {
    fs::path existing = file;
    std::error_code ignored;
    while (existing.has_relative_path() && existing.has_parent_path() &&
           !fs::exists(fs::symlink_status(existing.parent_path(), ignored))) {
      existing = existing.parent_path();
    }
    // Too much for a file system to keep in the inode.
    const StagedFile trial(existing, std::string(4096, ' '));
  };
  for (const char* file : {"report.json", "report.html", "junit.xml", "findings/.opcert"}) {
    probe(folder / file);
  }
}

void write_out_dir(RunRecord& record, EarlierFindings earlier) {
  try {
    replace_files(record, earlier);
  } catch (const Error&) {
    for (Finding& finding : record.report.findings) finding.file = finding.script = "";
    throw;
  }
}

}  // namespace opcert
