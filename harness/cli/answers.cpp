#include <opcert/harness/cli/answers.h>

#include <opcert/harness/report/files/manifest.h>
#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdio>
#include <map>

namespace opcert {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> sources_under(const fs::path& place, const fs::path& out) {
  if (!fs::is_directory(place)) return {place};
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(place), end; entry != end; ++entry) {
    const fs::path& path = entry->path();
    std::error_code ignored;
    if (path.filename().string().starts_with('.') || fs::equivalent(path, out, ignored)) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory() &&
               (path.extension() == ".py" || path.extension() == ".json")) {
      files.push_back(path);
    }
  }
  std::ranges::sort(files);
  return files;
}

// Discarded if it is no JSON.
nlohmann::ordered_json json_in(const fs::path& file) {
  return nlohmann::ordered_json::parse(content_of(file), nullptr, /*allow_exceptions=*/false);
}

std::string text_at(const nlohmann::ordered_json& json, const char* key) {
  return json.contains(key) && json[key].is_string() ? json[key].get<std::string>() : "";
}

// How many parts two paths have in common at their ends, and then at their starts.
std::pair<std::ptrdiff_t, std::ptrdiff_t> likeness(const fs::path& first, const fs::path& second) {
  const fs::path own = fs::absolute(first).lexically_normal();
  const fs::path other = fs::absolute(second).lexically_normal();
  const std::vector<fs::path> a(own.begin(), own.end());
  const std::vector<fs::path> b(other.begin(), other.end());
  return {std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first - a.rbegin(),
          std::ranges::mismatch(a, b).in1 - a.begin()};
}

class Problems {
 public:
  explicit Problems(const std::vector<fs::path>& files) {
    for (const fs::path& file : files) {
      if (file.extension() == ".py") {
        if (content_of(file).find("get_init_inputs") != std::string::npos) names_[file] = "";
      } else if (const auto json = json_in(file); json.contains("reference")) {
        names_[file] = text_at(json, "name");
      }
    }
  }

  std::vector<fs::path> defining(const std::string& name) const {
    return those([&](const fs::path& file) { return !name.empty() && names_.at(file) == name; });
  }

  // By the same name, or by that which KernelBench's scripts give an answer.
  std::vector<fs::path> of_python(const fs::path& answer) const {
    int level = 0;
    int number = 0;
    const std::string name = answer.filename();
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the widths keep them small
    const int found = std::sscanf(name.c_str(), "level_%4d_problem_%6d_", &level, &number);
    return those([&](const fs::path& file) {
      if (std::error_code ignored; fs::equivalent(file, answer, ignored)) return false;
      if (file.filename() == answer.filename()) return true;
      const std::string folder = fs::absolute(file).parent_path().filename();
      return found == 2 && file.filename().string().starts_with(strfmt("{}_", number)) &&
             (!folder.starts_with("level") || folder == strfmt("level{}", level));
    });
  }

  template <class Wanted>
  std::vector<fs::path> those(Wanted wanted) const {
    std::vector<fs::path> files;
    for (const auto& entry : names_) {
      if (wanted(entry.first)) files.push_back(entry.first);
    }
    return files;
  }

 private:
  std::map<fs::path, std::string> names_;  // that solutions know definitions by
};

void choose(Answer& answer, std::vector<fs::path> candidates) {
  const auto nearness = [&](const fs::path& file) { return likeness(file, answer.file); };
  std::ranges::stable_sort(candidates, std::greater(), nearness);
  if (candidates.empty()) {
    answer.why_no_problem = "no problem goes with it";
  } else if (candidates.size() > 1 && nearness(candidates[0]) == nearness(candidates[1])) {
    answer.why_no_problem =
        strfmt("both {} and {} go with it", candidates[0].string(), candidates[1].string());
  } else {
    answer.problem = candidates[0];
  }
}

// False for a file that is no answer, such as a module that answers import.
bool pair_up(Answer& answer, const Problems& problems) {
  if (answer.file.extension() == ".py") {
    const std::vector<fs::path> candidates = problems.of_python(answer.file);
    choose(answer, candidates);
    return !candidates.empty() || content_of(answer.file).find("ModelNew") != std::string::npos;
  }
  const auto json = json_in(answer.file);
  choose(answer, problems.defining(text_at(json, "definition")));
  if (json.is_discarded()) answer.why_no_problem = "it is not JSON";
  return json.is_discarded() || json.contains("sources") || json.contains("spec");
}

}  // namespace

Answers find_answers(const fs::path& problems, const fs::path& answers, const fs::path& out) {
  for (const fs::path& place : {problems, answers}) {
    if (!fs::exists(place)) throw Error(place.string() + ": no such file or folder");
  }
  const bool has_many = fs::is_directory(answers);
  if (!has_many && !fs::is_directory(problems)) return {{{answers, problems, answers.filename()}}};

  const Problems known(sources_under(problems, out));
  Answers found;
  for (const fs::path& file : sources_under(answers, out)) {
    Answer answer{.file = file,
                  .name = has_many ? file.lexically_relative(answers) : file.filename()};
    if (!pair_up(answer, known) && has_many) continue;
    // All answers in a folder are to a problem that is named alone.
    if (!fs::is_directory(problems)) answer = {file, problems, answer.name};
    found.list.push_back(std::move(answer));
  }
  if (found.list.empty()) {
    throw Error(answers.string() +
                " has no answer: no file with ModelNew, and no solution in JSON");
  }
  found.unanswered = known.those([&](const fs::path& problem) {
    return has_many && std::ranges::count(found.list, problem, &Answer::problem) == 0;
  });
  return found;
}

}  // namespace opcert
