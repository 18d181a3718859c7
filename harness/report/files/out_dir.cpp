#include <opcert/harness/report/files/out_dir.h>

#include <opcert/harness/report/files/findings_dir.h>
#include <opcert/harness/report/files/manifest.h>
#include <opcert/harness/report/files/markdown.h>
#include <opcert/harness/report/html/page.h>
#include <opcert/harness/support/staged_file.h>
#include <opcert/specs/strfmt.h>

#include <array>
#include <deque>

namespace opcert {
namespace {

namespace fs = std::filesystem;

using StagedFiles = std::deque<StagedFile>;

// Each with words that all such files of opcert's have.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> report_files{
    {{"report.json", "\"incomplete_reason\""},
     {"report.html", " - opcert</title>"},
     {"junit.xml", "<testsuites name=\"opcert "}}};

fs::path manifest_of(const fs::path& out, std::string_view what) {
  return out / strfmt(".opcert-{}", what);
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Error(strfmt("cannot make the folder {}: {}", folder.string(), error.message()));
}

void require_own(const fs::path& out, const std::string& file, const Manifest& own) {
  if (own.contains(file) || !is_taken(out / file)) return;
  throw Error(
      strfmt("{} would be overwritten, and opcert did not write it or it has changed since: move "
             "it, or choose another --out",
             (out / file).string()));
}

Manifest stage_files(const fs::path& out, const std::vector<OutFile>& files, const Manifest& before,
                     StagedFiles& staged) {
  for (const OutFile& file : files) require_own(out, file.path, before);
  Manifest written;
  for (const OutFile& file : files) {
    make_folder((out / file.path).parent_path());
    staged.emplace_back(out / file.path, file.content);
    written[file.path] = content_digest(file.content);
  }
  return written;
}

void copy_earlier_sections(const fs::path& out, std::string& html) {
  for (const std::string_view id : section_ids) {
    const std::string page = strfmt("{}.html", id);
    if (read_manifest(manifest_of(out, id), out).contains(page)) {
      copy_section(id, content_of(out / page), html);
    }
  }
}

// Unlike the other reports' names, this is one that a file of the user's may well have.
fs::path summary_file(const fs::path& out) {
  const fs::path usual = out / "summary.md";
  const bool is_free = !is_taken(usual) || content_of(usual).starts_with(markdown_start);
  return is_free ? usual : out / "opcert-summary.md";
}

// The reports' names are fixed, so another program's file of such a name is kept under a new one.
std::string stage_foreign_copies(const fs::path& out, StagedFiles& staged) {
  std::string notice;
  for (const auto& [file, sign] : report_files) {
    const std::string content = content_of(out / file);
    if (content.empty() || content.find(sign) != std::string::npos) continue;
    std::string copy;
    for (int number = 1; copy.empty() || is_taken(out / copy); ++number) {
      copy = strfmt("{}.{}", file, number);
    }
    staged.emplace_back(out / copy, content);
    notice += strfmt("{} was not opcert's, and is kept as {}\n", file, copy);
  }
  return notice;
}

std::string replace_files(RunRecord& record, const Section& section, std::vector<OutFile> files) {
  const fs::path& out = record.out;
  make_folder(out / "findings");

  StagedFiles staged;
  std::string notice = stage_foreign_copies(out, staged);
  FindingsDir findings(out);
  findings.stage(record, staged);

  std::string html = format_html(record);
  copy_earlier_sections(out, html);
  Manifest old_files;
  Manifest new_files;
  if (!section.id.empty()) {
    files.push_back({section.id + ".html", format_section_page(record.report.backend, section)});
    copy_section(section.id, files.back().content, html);
    old_files = read_manifest(manifest_of(out, section.id), out);
    new_files = stage_files(out, files, old_files, staged);
    staged.emplace_back(manifest_of(out, section.id), format_manifest(new_files));
  }

  staged.emplace_back(out / "junit.xml", format_junit(record));
  staged.emplace_back(summary_file(out), format_markdown(record));
  staged.emplace_back(out / "report.html", html);
  // Last, so that whoever sees the new report.json finds all that it names.
  staged.emplace_back(out / "report.json", format_json(record));
  StagedFile::commit_all(staged);
  findings.remove_passed();
  remove_outdated(out, old_files, new_files);
  return notice;
}

}  // namespace

void check_out_dir(const fs::path& folder) {
  for (const auto& [file, sign] : report_files) {
    // It refuses what cannot be replaced.
    if (is_taken(folder / file)) const StagedFile trial(folder / file, "");
  }
  for (const fs::path& target : {folder, folder / "findings"}) {
    // Where a folder is yet to be made, the nearest one that exists has to take a file.
    fs::path existing = target;
    while (existing.has_relative_path() && !is_taken(existing)) existing = existing.parent_path();
    try_writing_in(existing, target / "");
  }
}

void check_section_files(const fs::path& folder, const std::string& id,
                         std::vector<std::string> files) {
  const Manifest own = read_manifest(manifest_of(folder, id), folder);
  files.push_back(id + ".html");
  for (const std::string& file : files) require_own(folder, file, own);
}

std::string write_out_dir(RunRecord& record) { return write_out_dir(record, {}, {}); }

std::string write_out_dir(RunRecord& record, const Section& section,
                          const std::vector<OutFile>& files) {
  try {
    return replace_files(record, section, files);
  } catch (const Error&) {
    for (Finding& finding : record.report.findings) finding.file = finding.script = "";
    throw;
  }
}

}  // namespace opcert
