#include <opcert/kernels/host/checks/source_line.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <map>
#include <sstream>
#include <vector>

namespace opcert::host {
namespace {

std::string output_of(std::vector<std::string> command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const bool started =
      posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::string text;
  std::array<char, 4096> buffer{};
  while (true) {
    const auto count = TEMP_FAILURE_RETRY(read(ends[0], buffer.data(), buffer.size()));
    if (count <= 0) break;
    text.append(buffer.data(), count);
  }
  close(ends[0]);
  if (started) waitpid(child, nullptr, 0);
  return text;
}

bool is_library_code(const std::string& line) {
  return line.find("/opcert/kernels/host/") != std::string::npos ||
         line.find("/opcert/harness/plugin/") != std::string::npos ||
         line.find("/include/c++/") != std::string::npos;
}

std::string look_up(Site site) {
  const std::intptr_t call = reinterpret_cast<std::intptr_t>(&source_line) + site - 1;
  Dl_info info;
  link_map* module = nullptr;
  if (dladdr1(reinterpret_cast<void*>(call), &info, reinterpret_cast<void**>(&module),
              RTLD_DL_LINKMAP) == 0) {
    return "an unknown place";
  }
  const bool is_program = *module->l_name == '\0';
  const std::string file =
      is_program ? "/proc/" + std::to_string(getpid()) + "/exe" : module->l_name;
  std::ostringstream address;
  address << "0x" << std::hex << call - module->l_addr;

  // A line for each function that the place is inlined into, the innermost first.
  std::istringstream lines(output_of({"addr2line", "--inlines", "--exe", file, address.str()}));
  std::string found = info.dli_fname + ('+' + address.str());
  for (std::string line; std::getline(lines, line);) {
    line = line.substr(0, line.find(" (discriminator"));
    if (line.ends_with(":?") || line.ends_with(":0")) continue;
    found = line;
    if (!is_library_code(line)) break;
  }
  return found;
}

}  // namespace

std::string source_line(Site site) {
  thread_local std::map<Site, std::string> known;
  const auto [entry, is_new] = known.try_emplace(site);
  if (is_new) entry->second = look_up(site);
  return entry->second;
}

}  // namespace opcert::host
