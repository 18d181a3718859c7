#include <opcert/harness/cli/config.h>

#include <opcert/specs/error.h>
#include <opcert/specs/strfmt.h>

#include <sys/stat.h>
#include <unistd.h>

namespace opcert {
namespace {

namespace fs = std::filesystem;

// The file can name code to load, and anyone can put one into /tmp.
bool may_be_planted(const fs::path& file) {
  struct stat own{};
  struct stat folder{};
  return ::lstat(file.c_str(), &own) == 0 && ::stat(file.parent_path().c_str(), &folder) == 0 &&
         (folder.st_mode & S_IWOTH) != 0 && own.st_uid != ::geteuid() && own.st_uid != 0;
}

}  // namespace

fs::path nearest_config() {
  std::error_code ignored;
  fs::path way_up;
  for (fs::path folder = fs::current_path(ignored);;
       folder = folder.parent_path(), way_up /= "..") {
    if (fs::exists(way_up / "opcert.toml", ignored)) return way_up / "opcert.toml";
    if (!folder.has_relative_path()) return "";
  }
}

fs::path config_file(const Arguments& arguments) {
  if (arguments.command == "report") return "";  // a report has its own options
  if (arguments.has("config")) {
    if (arguments.has("no-config")) throw Error("--config and --no-config contradict each other");
    if (arguments.flags.at("config").empty()) throw Error("--config: the value is empty");
    return arguments.flags.at("config");
  }
  fs::path found = arguments.has("no-config") ? "" : nearest_config();
  if (found.has_parent_path() && may_be_planted(found)) {
    throw Error(strfmt(
        "{} is another user's, in a folder that anyone can write to; give --config or --no-config",
        found.string()));
  }
  return found;
}

}  // namespace opcert
