// Pairs the answers that `opcert check` is given with their problems.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace opcert {

struct Answer {
  std::filesystem::path file;
  std::filesystem::path problem;  // empty if it has none
  std::string name;               // its path within the folder of answers
  std::string why_no_problem;
};

struct Answers {
  std::vector<Answer> list;
  std::vector<std::filesystem::path> unanswered;  // problems
};

// Each of the two is a file or a folder. Nothing under `out` is looked at. Throws Error if one is
// missing, or if there is no answer.
Answers find_answers(const std::filesystem::path& problems, const std::filesystem::path& answers,
                     const std::filesystem::path& out);

}  // namespace opcert
