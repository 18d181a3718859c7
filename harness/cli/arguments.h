// The command line, split into a command, its flags and the other words.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opcert {

struct Arguments {
  std::string program;
  std::string command;
  std::vector<std::string> words;
  std::map<std::string, std::string> flags;  // those given, without their dashes

  bool has(const std::string& flag) const { return flags.contains(flag); }
};

// Nothing if it has answered --help or --version. Throws Error for bad usage.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

}  // namespace opcert
