#include <opcert/harness/cli/case_paths.h>

#include <opcert/specs/files/case_file.h>
#include <opcert/specs/files/json_tree.h>
#include <opcert/specs/files/read_file.h>
#include <opcert/specs/strfmt.h>

#include <algorithm>
#include <cctype>
#include <set>

namespace opcert {
namespace {

namespace fs = std::filesystem;

bool is_json(const fs::path& file) {
  std::string ending = file.extension().string();
  for (char& c : ending) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return ending == ".json";
}

// Told by content, since a case file may have any name.
bool is_report(const fs::path& file) {
  constexpr std::int64_t most_bytes = std::int64_t{256} << 20;
  try {
    const std::string text = read_file(file, most_bytes);
    const JsonTree tree(text, "", case_limits::nesting);
    const JsonValue root = tree.root();
    return !root.find("cases") &&
           (root.find("benchmarks") || (root.find("version") && root.find("backend")));
  } catch (const Error&) {
    return false;  // reading it as a case file says what is wrong
  }
}

// `seen` has the real paths of folders, since links may lead in a circle.
void add_case_files(const fs::path& folder, std::set<fs::path>& seen,
                    std::vector<fs::path>& files) {
  std::error_code error;
  if (!seen.insert(fs::canonical(folder, error)).second) return;
  std::set<fs::path> entries;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with('.')) entries.insert(entry->path());
  }
  if (error) {
    throw Error(strfmt("{}: cannot read the folder: {}", folder.string(), error.message()));
  }
  for (const fs::path& entry : entries) {
    if (fs::is_directory(entry, error)) {
      add_case_files(entry, seen, files);
    } else if (is_json(entry) && !is_report(entry)) {
      files.push_back(entry);
    } else if (!fs::exists(entry, error) && !entry.has_extension()) {
      throw Error(strfmt("{}: the link leads nowhere", entry.string()));
    }
  }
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
    std::set<fs::path> seen;
    add_case_files(word, seen, files);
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
    const fs::path real_file = fs::weakly_canonical(fs::absolute(file), ignored);
    return std::ranges::mismatch(real_folder, real_file).in1 == real_folder.end();
  });
}

}  // namespace opcert
