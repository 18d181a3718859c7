#include <opcert/harness/cli/case_paths.h>

#include <opcert/specs/files/case_file.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <set>

namespace opcert {
namespace {

namespace fs = std::filesystem;

bool is_report(const std::string& file) {
  return file == "report.json" || file == "sweep.json" || file == "bench.json" ||
         file == "benchmark.json";
}

std::set<fs::path> case_files_in(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string file = entry->path().filename().string();
    if (file.starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (file.ends_with(".json") && !is_report(file) && !entry->is_directory()) {
      files.insert(entry->path());
    }
  }
  if (error)
    throw Error(strfmt("{}: cannot read the folder: {}", folder.string(), error.message()));
  return files;
}

}  // namespace

std::vector<fs::path> find_case_files(std::span<const std::string> words) {
  if (words.empty()) throw Error("replay needs case files, or folders of them");
  std::vector<fs::path> files;
  for (const std::string& word : words) {
    if (std::error_code ignored; !fs::is_directory(word, ignored)) {
      files.emplace_back(word);
      continue;
    }
    for (const fs::path& file : case_files_in(word)) files.push_back(file);
  }
  if (files.empty()) {
    throw Error("no case file (*.json) in " + join({words.begin(), words.end()}, ", "));
  }
  return files;
}

ReplayWork read_replay(std::span<const fs::path> files) {
  ReplayWork work;
  for (const fs::path& file : files) {
    int index = 0;
    for (Case& test : read_case_file(file)) {
      work.cases.push_back(std::move(test));
      work.places.push_back(strfmt("{}: cases[{}]", file.string(), index++));
    }
  }
  return work;
}

bool any_inside(std::span<const fs::path> files, const fs::path& folder) {
  std::error_code ignored;
  const fs::path real_folder = fs::canonical(folder, ignored);
  return !real_folder.empty() && std::ranges::any_of(files, [&](const fs::path& file) {
    const fs::path real_file = fs::canonical(file, ignored);
    return std::ranges::mismatch(real_folder, real_file).in1 == real_folder.end();
  });
}

}  // namespace opcert
