// opcert-hostcc COMPILER ARGUMENT...: a compiler launcher that lets a C++ compiler take CUDA
// source.
//
// A source named *.cu.cpp is preprocessed, rewritten and then compiled, so launches in headers and
// macros are found too. Any other command runs as it is.
#include <opcert/harness/host_compiler/rewrite.h>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

namespace {

using Command = std::vector<std::string>;

int complain(const std::string& what) {
  std::fprintf(stderr, "opcert-hostcc: %s\n", what.c_str());
  return 2;
}

int run_compiler(Command command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ)) {
    return complain(command[0] + ": " + std::strerror(error));
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child || !WIFEXITED(status)) {
    return complain(command[0] + " was killed");
  }
  return WEXITSTATUS(status);
}

// Gives what went wrong, or nothing.
std::string rewrite_file(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  if (const std::string header = opcert::toolkit_header(text.view()); !header.empty()) {
    return "error: the host runtime lacks the header " + header;
  }
  std::ofstream file(path);
  file << opcert::rewrite_cuda_syntax(text.view()) << std::flush;
  return text && file ? "" : "cannot rewrite " + path;
}

bool asks_for_sanitizer(const std::string& word) {
  const auto has = [&](const char* name) { return word.find(name) != std::string::npos; };
  return word.starts_with("-fsanitize=") && (has("address") || has("memory") || has("leak"));
}

// The first step has written the dependency file, and has read the forced includes.
Command second_step(const Command& command, const std::string& preprocessed) {
  Command words;
  for (std::size_t i = 0; i < command.size(); ++i) {
    const std::string& word = command[i];
    if (word == "-MT" || word == "-MF" || word == "-MQ" || word == "-include") {
      ++i;
    } else if (word != "-MD" && word != "-MMD") {
      words.push_back(word.ends_with(".cu.cpp") ? preprocessed : word);
    }
  }
  return words;
}

}  // namespace

int main(int argc, char** argv) {
  const Command command(argv + 1, argv + argc);
  if (command.empty()) return complain("usage: opcert-hostcc COMPILER ARGUMENT...");
  const auto is_cuda = [](const std::string& word) { return word.ends_with(".cu.cpp"); };
  const auto output = std::ranges::find(command, "-o") - command.begin() + 1;
  if (std::ranges::none_of(command, is_cuda) || output >= std::ssize(command)) {
    return run_compiler(command);
  }

  const std::string preprocessed = command[output] + ".ii";
  Command first_step = command;
  first_step[output] = preprocessed;
  std::ranges::replace(first_step, std::string("-c"), std::string("-E"));
  // Headers that saw the flag would call more of the sanitiser than the host runtime stands in for.
  std::erase(first_step, "-fsanitize=thread");
  first_step.emplace_back("-DOPCERT_HOSTCC");
  if (const int status = run_compiler(first_step)) return status;
  if (const std::string error = rewrite_file(preprocessed); !error.empty()) return complain(error);
  Command last_step = second_step(command, preprocessed);
  // Accesses are checked by the thread sanitiser's instrumentation, which rules out the others'.
  if (std::ranges::any_of(command, asks_for_sanitizer)) std::erase(last_step, "-fsanitize=thread");
  const int status = run_compiler(last_step);
  std::remove(preprocessed.c_str());
  return status;
}
