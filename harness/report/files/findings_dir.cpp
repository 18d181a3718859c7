#include <opcert/harness/report/files/findings_dir.h>

#include <opcert/harness/report/script/script.h>
#include <opcert/specs/files/case_file.h>
#include <opcert/specs/strfmt.h>

#include <cctype>

namespace opcert {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view findings_folder = "findings/";
constexpr std::string_view list_of_files = ".opcert-findings";
constexpr std::string_view list_of_keys = ".opcert-finding-runs";

}  // namespace

std::string file_stem(std::string_view op) {
  std::string stem(op.substr(0, 100));
  for (char& c : stem) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0) c = '_';
  }
  return stem;
}

FindingsDir::FindingsDir(fs::path out)
    : out_(std::move(out)),
      files_(read_manifest(out_ / list_of_files, out_ / findings_folder)),
      keys_(parse_manifest(content_of(out_ / list_of_keys))),
      before_(files_) {
  std::erase_if(keys_, [&](const auto& entry) { return !files_.contains(entry.first); });
}

// A backend's file is the same one from whichever folder it is named.
std::uint64_t FindingsDir::run_key(const RunOptions& options, const std::string& op) const {
  std::string backend = options.backend;
  if (backend.starts_with("python:")) backend.erase(0, backend.find(':') + 1);
  if (std::error_code ignored; fs::is_regular_file(backend, ignored)) {
    backend = fs::absolute(backend).lexically_normal().lexically_proximate(
        fs::absolute(out_).lexically_normal());
  }
  return content_digest(strfmt("{}\n{}\n{}\n{}", backend, join(options.imports, ","),
                               name(accuracy_of(options, op)), options.probe_outside));
}

ReplayWork FindingsDir::saved_for(const RunOptions& options) const {
  ReplayWork saved;
  for (const auto& [file, key] : keys_) {
    const std::string place = std::string(findings_folder) + file;
    try {
      for (Case& test : read_case_file(out_ / place)) {
        if (key != run_key(options, test.op)) continue;
        saved.cases.push_back(std::move(test));
        saved.places.push_back(place);
      }
    } catch (const Error&) {
      continue;  // a later release wrote it, and it stays for that one
    }
  }
  return saved;
}

bool FindingsDir::is_free(const std::string& file) const {
  // One that has just passed is about to go.
  return !files_.contains(file) &&
         (before_.contains(file) || !is_taken(out_ / findings_folder / file));
}

std::string FindingsDir::choose_stem(const std::string& op, const std::string& text,
                                     std::uint64_t key) const {
  const std::uint64_t digest = content_digest(text);
  for (const auto& [file, its_key] : keys_) {
    const std::string stem = fs::path(file).stem();
    const bool has_room = files_.contains(stem + ".py") || is_free(stem + ".py");
    if (its_key == key && files_.at(file) == digest && has_room) return stem;
  }
  for (int number = 1;; ++number) {
    std::string stem = strfmt("{}-{}", file_stem(op), number);
    if (is_free(stem + ".json") && is_free(stem + ".py")) return stem;
  }
}

void FindingsDir::stage(RunRecord& record, std::deque<StagedFile>& staged) {
  for (const std::string& place : record.report.passed_saved) {
    const fs::path file = fs::path(place).filename();
    keys_.erase(file);
    files_.erase(file);
    files_.erase(fs::path(file).replace_extension(".py"));
  }
  const auto add = [&](const std::string& file, const std::string& content) {
    std::string place = std::string(findings_folder) + file;
    staged.emplace_back(out_ / place, content);
    files_[file] = content_digest(content);
    return place;
  };
  for (Finding& finding : record.report.findings) {
    const std::string text = format_cases({&finding.smallest, 1});
    const std::string script = python::format_script(record.options, record.report, finding);
    const std::uint64_t key = run_key(record.options, finding.smallest.op);
    const std::string stem = choose_stem(finding.smallest.op, text, key);
    finding.file = add(stem + ".json", text);
    finding.script = script.empty() ? "" : add(stem + ".py", script);
    keys_[stem + ".json"] = key;
  }
  staged.emplace_back(out_ / list_of_files, format_manifest(files_));
  staged.emplace_back(out_ / list_of_keys, format_manifest(keys_));
}

void FindingsDir::remove_passed() const {
  remove_outdated(out_ / findings_folder, before_, files_);
}

}  // namespace opcert
